/* Terminals, widths and figures. */
#include <stacktally/view.h>

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_WIDTH 80

struct view_output view_output(FILE *file)
{
	struct view_output out = { file, SIZE_MAX, false };
	struct winsize size;

	if (!isatty(fileno(file)))
		return out;

	const char *no_colour = g_getenv("NO_COLOR");
	bool sized = ioctl(fileno(file), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;

	out.width = sized ? size.ws_col : DEFAULT_WIDTH;
	out.colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
	return out;
}

void view_print(const struct view_output *out, enum view_style style, const char *format, ...)
{
	static const char *const codes[] = {
		[VIEW_BOLD] = "1",   [VIEW_DIM] = "2",	   [VIEW_RED] = "31",
		[VIEW_GREEN] = "32", [VIEW_YELLOW] = "33", [VIEW_CYAN] = "36"
	};
	bool styled = out->colour && style != VIEW_PLAIN;
	va_list args;

	if (styled)
		fprintf(out->file, "\033[%sm", codes[style]);
	va_start(args, format);
	vfprintf(out->file, format, args);
	va_end(args);
	if (styled)
		fputs("\033[0m", out->file);
}

static size_t char_width(const char *p)
{
	if ((guchar)*p < 0x80)
		return 1;

	gunichar c = g_utf8_get_char(p);

	return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

size_t view_width(const char *text)
{
	size_t width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += char_width(text);
	return width;
}

/* The end of the longest start of `text` that takes no more than `width` columns. */
static const char *advance(const char *text, size_t width)
{
	for (; *text && char_width(text) <= width; text = g_utf8_next_char(text))
		width -= char_width(text);
	return text;
}

char *view_fit(const char *text, size_t width)
{
	if (!*advance(text, width))
		return g_strdup(text);

	int dots = MIN(width, 2);

	return g_strdup_printf("%.*s%.*s", (int)(advance(text, width - dots) - text), text, dots,
			       "..");
}

void view_paragraph(const struct view_output *out, enum view_style style, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *whole = g_strdup_vprintf(format, args);
	va_end(args);

	int indent = (int)strspn(whole, " ");
	size_t room = MAX(out->width, (size_t)indent + 2) - indent;

	for (const char *line = whole + indent; *line; line += strspn(line, " ")) {
		const char *end = advance(line, room);

		if (*end && *end != ' ')
			end = memrchr(line, ' ', end - line) ?: end;
		view_print(out, style, "%*s%.*s", indent, "", (int)(end - line), line);
		fputc('\n', out->file);
		line = end;
	}
}

G_GNUC_PRINTF(1, 2) static struct view_figure figure(const char *format, ...)
{
	struct view_figure result;
	va_list args;

	va_start(args, format);
	vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	return result;
}

struct view_figure view_duration(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;

	if (ns == 0)
		return figure("0 s");
	for (; ns >= 999.5 && unit < G_N_ELEMENTS(units) - 1; unit++)
		ns /= 1000;

	int decimals = ns < 9.995 ? 2 : ns < 99.95 ? 1 : 0;

	return figure("%.*f %s", unit == 0 ? 0 : decimals, ns, units[unit]);
}

struct view_figure view_count(uint64_t count)
{
	struct view_figure digits = figure("%" PRIu64, count), result = { "" };
	size_t length = strlen(digits.text);
	char *next = result.text;

	for (size_t i = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			*next++ = ',';
		*next++ = digits.text[i];
	}
	return result;
}

struct view_figure view_percent(double part, double whole)
{
	if (part == 0 || whole == 0)
		return figure("-");

	double percent = 100 * part / whole;

	if (percent < 0.05)
		return figure("<0.1%%");

	/* Nearly all must not read as all. */
	return figure("%.1f%%", part < whole ? MIN(percent, 99.9) : percent);
}

struct view_figure view_margin(double margin, double whole)
{
	if (margin == 0 || whole == 0)
		return figure("%s", "");
	return figure("%s%.1f", g_get_charset(NULL) ? "\u00b1" : "+-",
		      MAX(100 * margin / whole, 0.1));
}

void view_print_json(FILE *file, json_t *value)
{
	json_dumpf(value, file, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
	fputc('\n', file);
	json_decref(value);
}
