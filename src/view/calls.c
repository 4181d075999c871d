/* Counted calls as text: the table of `calls`, and the counts that `report` shows. */
#include "calls.h"

#include <math.h>

#define MAX_THREADS 8
#define BAR_WIDTH 30
#define MAX_FINE_BANDS 9

/* With fewer of a function's calls timed, it is listed as incomplete. */
#define WELL_TIMED_SHARE 0.99

/* A narrower terminal gets the table in two parts. */
#define WHOLE_TABLE_WIDTH 108

enum {
	PART_DURATIONS = 1,
	PART_PERIODS = 2,
};

/* Shorter calls drown in the cost of the breakpoints. */
#define FIRST_BAND_NS 1000

const struct doubt_text doubt_texts[] = {
	{ PROFILE_DOUBT_ROTATED, "rotated",
	  "the functions outnumber the breakpoints, so they took turns and the count is scaled up" },
	{ PROFILE_DOUBT_LATE, "late",
	  "a thread or library came up during the run, a moment before its breakpoints" },
	{ PROFILE_DOUBT_SPAWNED, "new_threads",
	  "threads started during the run, and the briefest may never have been watched" },
	{ PROFILE_DOUBT_LOST, "lost", "events came faster than they could be read" },
	{ PROFILE_DOUBT_HOT, "dropped", "it was dropped to keep the overhead budget" },
	{ PROFILE_DOUBT_REFUSED, "refused", "a thread got no breakpoint" },
	{ PROFILE_DOUBT_LOOPS, "loops",
	  "a loop starts at its first instruction, and some turns may have counted as calls" },
	{ PROFILE_DOUBT_CLIPPED, "clipped", "counts are stored by the second, and scaled to fit" },
	{ 0 },
};

static double next_fine_edge_ns(double ns)
{
	return ns * (round(ns / pow(10, floor(log10(ns) + 0.01))) == 2 ? 2.5 : 2);
}

static double next_coarse_edge_ns(double ns)
{
	return 10 * ns;
}

static void fill_bands(GArray *bands, const GArray *bins, double (*next_edge_ns)(double))
{
	struct band band = { 0, FIRST_BAND_NS, 0 };

	g_array_set_size(bands, 0);
	for (guint i = 0; i < bins->len;
	     band = (struct band){ band.to_ns, next_edge_ns(band.to_ns), 0 }) {
		for (; i < bins->len && g_array_index(bins, struct profile_bin, i).ns < band.to_ns;
		     i++)
			band.count += g_array_index(bins, struct profile_bin, i).count;
		if (band.count || bands->len)
			g_array_append_val(bands, band);
	}
}

GArray *calls_bands(const struct profile_calls *calls)
{
	g_autoptr(GArray) bins = profile_calls_histogram(calls);
	GArray *bands = g_array_new(FALSE, FALSE, sizeof(struct band));

	fill_bands(bands, bins, next_fine_edge_ns);
	if (bands->len > MAX_FINE_BANDS)
		fill_bands(bands, bins, next_coarse_edge_ns);
	return bands;
}

static const struct profile_call_row *row_at(const GArray *rows, guint index)
{
	return &g_array_index(rows, struct profile_call_row, index);
}

const struct profile_call_row *calls_of(const GArray *rows, uint32_t function)
{
	for (guint i = 0; i < rows->len; i++)
		if (row_at(rows, i)->function == function)
			return row_at(rows, i);
	return NULL;
}

static void count_cell(struct view_grid *grid, enum view_style style, uint64_t count,
		       unsigned doubts)
{
	const char *mark = doubts & PROFILE_DOUBTS_BOTH_WAYS ? "~" : doubts ? ">=" : "";

	view_grid_cell(grid, style, "%s%s", mark, view_count(count).text);
}

static void name_cells(struct view_grid *grid, const struct profile *profile, uint32_t function)
{
	view_grid_cell(grid, VIEW_CYAN, "%s", profile->functions[function].name);
	view_grid_cell(grid, VIEW_PLAIN, "%s", function_home(profile, function));
}

/* ---- Beside the samples ---- */

void calls_columns(struct view_grid *grid)
{
	view_grid_column(grid, "CALLS", VIEW_RIGHT);
	view_grid_column(grid, "MS/CALL", VIEW_RIGHT);
}

void calls_cells(struct view_grid *grid, const struct profile_call_row *row)
{
	if (row)
		count_cell(grid, VIEW_PLAIN, row->count, row->calls.doubts);
	else
		view_grid_cell(grid, VIEW_PLAIN, "%s", "");
	if (row && row->calls.durations.count)
		view_grid_cell(grid, VIEW_PLAIN, "%.3f",
			       profile_mean_ns(&row->calls.durations) / 1e6);
	else
		view_grid_cell(grid, VIEW_PLAIN, "%s", "");
}

void print_call_counts(const struct view_output *out, const struct profile *profile)
{
	g_autoptr(GArray) rows = profile_call_rows(profile);

	if (!rows->len)
		return;

	struct view_grid *grid = view_grid_new();

	view_grid_column(grid, "COUNTED", VIEW_LEFT);
	view_grid_column(grid, "LIBRARY", VIEW_LEFT);
	calls_columns(grid);
	for (guint i = 0; i < rows->len; i++) {
		name_cells(grid, profile, row_at(rows, i)->function);
		calls_cells(grid, row_at(rows, i));
	}
	fputc('\n', out->file);
	view_grid_print(grid, out);
	print_slow_calls(out, profile, rows);
}

/* ---- The full table ---- */

static void duration_cell(struct view_grid *grid, enum view_style style,
			  const struct profile_extent *known, double ns)
{
	view_grid_cell(grid, style, "%s", known->count ? view_duration(ns).text : "-");
}

struct layout {
	struct view_grid *grid;
	const struct profile *profile;
	unsigned parts;
};

static void figure_cells(const struct layout *layout, enum view_style style,
			 const struct profile_calls *calls, uint64_t count, unsigned doubts)
{
	const struct profile_extent *durations = &calls->durations, *periods = &calls->periods;
	struct view_grid *grid = layout->grid;

	if (layout->parts & PART_DURATIONS) {
		count_cell(grid, style, count, doubts);
		duration_cell(grid, style, durations, profile_mean_ns(durations));
		duration_cell(grid, style, durations, profile_calls_quantile_ns(calls, 0.5));
		duration_cell(grid, style, durations, profile_calls_quantile_ns(calls, 0.99));
		duration_cell(grid, style, durations, (double)durations->max_ns);
	}
	if (layout->parts & PART_PERIODS) {
		duration_cell(grid, style, durations, profile_calls_mean_cpu_ns(calls));
		duration_cell(grid, style, periods, profile_mean_ns(periods));
		duration_cell(grid, style, periods, profile_calls_jitter_ns(calls));
		view_grid_cell(grid, calls->slow ? VIEW_RED : style, "%s",
			       layout->profile->counting.slow_ns ? view_count(calls->slow).text
								 : "");
	}
}

static void add_threads(const struct layout *layout, const struct profile_call_row *row)
{
	for (guint i = 0; i < MIN(row->counters->len, MAX_THREADS); i++) {
		const struct profile_counter *counter = row->counters->pdata[i];
		const struct profile_thread *thread = &layout->profile->threads[counter->thread];

		view_grid_cell(layout->grid, VIEW_DIM, "  %d", thread->tid);
		view_grid_cell(layout->grid, VIEW_DIM, "%s", thread->name);
		figure_cells(layout, VIEW_DIM, &counter->calls,
			     profile_calls_estimate(&counter->calls), own_doubts(&counter->calls));
	}
}

static void print_table(const struct view_output *out, const struct profile *profile,
			const GArray *rows, unsigned parts)
{
	static const char *const durations[] = { "CALLS", "MEAN", "MEDIAN", "P99", "MAX" };
	static const char *const periods[] = { "ON CPU", "PERIOD", "JITTER", "SLOW" };
	const struct layout layout = { view_grid_new(), profile, parts };
	bool crowded = false;

	view_grid_column(layout.grid, "FUNCTION", VIEW_LEFT);
	view_grid_column(layout.grid, "LIBRARY", VIEW_LEFT);
	for (size_t i = 0; i < G_N_ELEMENTS(durations) && parts & PART_DURATIONS; i++)
		view_grid_column(layout.grid, durations[i], VIEW_RIGHT);
	for (size_t i = 0; i < G_N_ELEMENTS(periods) && parts & PART_PERIODS; i++)
		view_grid_column(layout.grid, periods[i], VIEW_RIGHT);
	for (guint i = 0; i < rows->len; i++) {
		const struct profile_call_row *row = row_at(rows, i);

		name_cells(layout.grid, profile, row->function);
		figure_cells(&layout, VIEW_PLAIN, &row->calls, row->count, row->calls.doubts);
		if (row->counters->len > 1)
			add_threads(&layout, row);
		crowded |= row->counters->len > MAX_THREADS;
	}
	fputc('\n', out->file);
	view_grid_print(layout.grid, out);
	if (crowded)
		view_paragraph(out, VIEW_DIM,
			       "At most %d threads a function: --format json has all.",
			       MAX_THREADS);
}

static void add_doubts(struct view_grid *grid, const struct profile *profile,
		       const struct profile_call_row *row)
{
	const struct profile_calls *calls = &row->calls;
	g_autofree char *label = function_label(profile, row->function);
	g_autoptr(GString) verdict = g_string_new("exact");

	if (calls->doubts)
		g_string_assign(verdict, calls->doubts & PROFILE_DOUBTS_BOTH_WAYS ? "estimate:"
										  : "lower bound:");
	for (const struct doubt_text *doubt = doubt_texts; doubt->doubt; doubt++)
		if (calls->doubts & doubt->doubt)
			g_string_append_printf(verdict, " %s", doubt->name);
	view_grid_cell(grid, VIEW_CYAN, "%s", label);
	view_grid_cell(grid, VIEW_PLAIN, "%s", view_percent(profile_calls_coverage(calls), 1).text);
	view_grid_cell(grid, VIEW_PLAIN, "%s", view_count(calls->seen).text);
	view_grid_cell(grid, VIEW_PLAIN, "%s", view_count(calls->durations.count).text);
	view_grid_cell(grid, calls->doubts ? VIEW_YELLOW : VIEW_PLAIN, "%s", verdict->str);
}

static void print_doubts(const struct view_output *out, const struct profile *profile,
			 const GArray *rows)
{
	struct view_grid *grid = view_grid_new();
	uint64_t lost_hits = 0, untimed = 0;
	unsigned doubts = 0;

	view_grid_column(grid, "INCOMPLETE", VIEW_LEFT);
	view_grid_column(grid, "COVERAGE", VIEW_RIGHT);
	view_grid_column(grid, "SEEN", VIEW_RIGHT);
	view_grid_column(grid, "TIMED", VIEW_RIGHT);
	view_grid_column(grid, "COUNT", VIEW_LEFT);
	for (guint i = 0; i < rows->len; i++) {
		const struct profile_calls *calls = &row_at(rows, i)->calls;

		if (calls->doubts ||
		    (double)calls->durations.count < WELL_TIMED_SHARE * (double)calls->seen)
			add_doubts(grid, profile, row_at(rows, i));
		untimed += calls->seen - MIN(calls->durations.count, calls->seen);
		doubts |= calls->doubts;
		lost_hits += calls->lost_hits;
	}
	if (doubts || untimed)
		fputc('\n', out->file);
	view_grid_print(grid, out);
	for (const struct doubt_text *doubt = doubt_texts; doubt->doubt; doubt++)
		if (doubts & doubt->doubt)
			view_paragraph(out, VIEW_DIM, "  %s: %s.", doubt->name, doubt->reason);
	if (lost_hits)
		view_paragraph(out, VIEW_YELLOW, "  %s events were lost.",
			       view_count(lost_hits).text);
	if (untimed)
		view_paragraph(
			out, VIEW_DIM,
			"Counted but not timed: %s. The return had no breakpoint yet, or never came.",
			view_count(untimed).text);
}

static void add_histogram(struct view_grid *grid, const struct profile *profile,
			  const struct profile_call_row *row)
{
	g_autoptr(GArray) bands = calls_bands(&row->calls);
	g_autofree char *label = function_label(profile, row->function);

	for (guint i = 0; i < bands->len; i++) {
		const struct band *band = &g_array_index(bands, struct band, i);
		double share = (double)band->count / (double)row->calls.durations.count;
		g_autofree char *bar = g_strnfill((size_t)ceil(BAR_WIDTH * MIN(share, 1)), '#');

		view_grid_cell(grid, VIEW_CYAN, "%s", i == 0 ? label : "");
		view_grid_cell(grid, VIEW_PLAIN, "%s", view_duration(band->to_ns).text);
		view_grid_cell(grid, VIEW_PLAIN, "%s",
			       band->count ? view_count(band->count).text : "-");
		view_grid_cell(grid, VIEW_PLAIN, "%s", bar);
	}
}

static void print_histograms(const struct view_output *out, const struct profile *profile,
			     const GArray *rows)
{
	struct view_grid *grid = view_grid_new();

	view_grid_column(grid, "TIME PER CALL", VIEW_LEFT);
	view_grid_column(grid, "UNDER", VIEW_RIGHT);
	view_grid_column(grid, "CALLS", VIEW_RIGHT);
	view_grid_column(grid, "", VIEW_LEFT);
	for (guint i = 0; i < rows->len; i++)
		add_histogram(grid, profile, row_at(rows, i));
	if (rows->len && row_at(rows, 0)->calls.durations.count)
		fputc('\n', out->file);
	view_grid_print(grid, out);
}

void view_calls(FILE *file, const struct profile *profile, enum view_format format)
{
	g_autoptr(GArray) rows = profile_call_rows(profile);
	struct view_output out = view_output(file);

	if (format == VIEW_JSON) {
		print_calls_json(file, profile, rows);
		return;
	}
	print_overview(&out, profile);
	view_paragraph(&out, VIEW_PLAIN,
		       "Counting adds %s to a call; the times below leave that out.",
		       view_duration(2 * (double)profile->counting.hit_ns).text);
	if (out.width < WHOLE_TABLE_WIDTH) {
		print_table(&out, profile, rows, PART_DURATIONS);
		print_table(&out, profile, rows, PART_PERIODS);
	} else {
		print_table(&out, profile, rows, PART_DURATIONS | PART_PERIODS);
	}
	print_doubts(&out, profile, rows);
	print_histograms(&out, profile, rows);
	print_slow_calls(&out, profile, rows);
	print_caveats(&out, profile);
}
