/* stacktally export */
#include "commands.h"
#include "options.h"
#include "reading.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stacktally/analysis/select.h>
#include <stacktally/base/background_stream.h>
#include <stacktally/base/patterns.h>
#include <stacktally/export/formats.h>
#include <stacktally/recording/inert.h>
#include <stacktally/view/page/page.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	FORMAT_PAGE,
	FORMAT_TALLY,
};

static const struct format {
	const char *name;
	void (*write)(FILE *file, const struct profile *profile, enum profile_clock clock);
	enum profile_detail detail;
	const char *file_names[3]; /* patterns */
	bool knows_idle;	   /* it tells idle time from work */
} formats[] = {
	[FORMAT_PAGE] = { "html", NULL, PROFILE_HISTORY, .file_names = { "*.html", "*.htm" },
			  .knows_idle = true },
	[FORMAT_TALLY] = { "tally", NULL, PROFILE_HISTORY, .file_names = { "*.tally" } },
	{ "svg", export_svg, PROFILE_CELLS, .file_names = { "*.svg" }, .knows_idle = true },
	{ "folded", export_folded, PROFILE_CELLS, .file_names = { "*.folded", "*.collapsed" } },
	{ "pprof", export_pprof, PROFILE_CELLS, .file_names = { "*.pprof", "*.pb.gz" } },
	{ "speedscope", export_speedscope, PROFILE_HISTORY,
	  .file_names = { "*speedscope.json", "*.speedscope" } },
	{ "firefox", export_firefox, PROFILE_HISTORY,
	  .file_names = { "*firefox.json", "*.firefox" } },
	{ "callgrind", export_callgrind, PROFILE_CELLS,
	  .file_names = { "*.callgrind", "callgrind.out*" } },
};

struct job {
	const struct format *format;
	const struct profile *profile;
	const struct profile_filter *filter;
	struct view_page_options page;
};

static const struct format *format_named(const char *name)
{
	const char *names[G_N_ELEMENTS(formats) + 1] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		names[i] = formats[i].name;
	return &formats[cli_choice("--format", name, names)];
}

static const struct format *format_implied(const char *path)
{
	g_autofree char *base = g_path_get_basename(path);
	g_autofree char *name = g_ascii_strdown(base, -1);
	g_autoptr(GString) endings = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		for (const char *const *pattern = formats[i].file_names; *pattern; pattern++)
			if (pattern_matches(*pattern, name))
				return &formats[i];
		g_string_append_printf(endings, " %s", formats[i].file_names[0] + 1);
	}
	cli_exit(CLI_EXIT_USAGE,
		 "which format?\n  Give --format, or -o with a name that ends in one of:%s",
		 endings->str);
}

static bool same_file(const char *path, const char *other)
{
	struct stat a, b;

	return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static void protect_recordings(const char *output, char **files, int count)
{
	bool recording = same_file(output, CLI_DEFAULT_RECORDING) ||
			 (g_str_has_suffix(output, ".tally") && access(output, F_OK) == 0);

	for (int i = 0; i < count; i++)
		recording |= same_file(output, files[i]);
	if (recording)
		cli_exit(CLI_EXIT_USAGE,
			 "%s is a recording, which the export would replace\n"
			 "  Give -o another name.",
			 output);
}

/* The filters as they were given, for the page's reader; or NULL. Free it. */
static char *filter_words(const struct cli_reading *reading)
{
	const struct {
		const char *option;
		char *const *values;
	} filters[] = {
		{ "library", reading->filter.libraries },
		{ "function", reading->filter.functions },
		{ "thread", reading->filter.threads },
		{ "process", reading->filter.processes },
		{ "since", (char *[]){ reading->since, NULL } },
		{ "until", (char *[]){ reading->until, NULL } },
	};
	g_autoptr(GString) words = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(filters); i++)
		for (char *const *value = filters[i].values; value && *value; value++)
			g_string_append_printf(words, " --%s %s", filters[i].option, *value);
	return words->len ? profile_inert(words->str + 1) : NULL;
}

/* What a filtered profile has in place of the recording's tables. */
struct withheld {
	GArray *notes, *waits, *processes;
};

/* A wait names its peer, and a wait for a child its command. */
static void withhold_peers(struct profile *profile, const struct withheld *kept)
{
	g_autoptr(GHashTable) shown = ids_new();

	for (size_t i = 0; i < profile->process_count; i++) {
		struct profile_process process = profile->processes[i];

		process.command = "";
		table_add(kept->processes, &process);
	}
	for (size_t i = 0; i < profile->thread_count; i++) {
		const struct profile_thread *thread = &profile->threads[i];
		uint64_t tid = thread->tid;
		bool has_cells = profile->selected_threads[i].cell_count;

		if (has_cells)
			g_array_index(kept->processes, struct profile_process, thread->process) =
				profile->processes[thread->process];
		ids_add(shown, tid, has_cells || ids_find(shown, tid) == true);
	}
	for (size_t i = 0; i < profile->wait_count; i++) {
		struct thread_wait wait = profile->waits[i];

		if (ids_find(shown, (uint64_t)wait.peer_id) == false)
			wait.peer_name = "";
		table_add(kept->waits, &wait);
	}
	profile->processes = (struct profile_process *)kept->processes->data;
	profile->waits = (struct thread_wait *)kept->waits->data;
}

/* The command line, the notes and the waits can name what a filter left out. */
static void withhold(struct profile *profile, const struct withheld *kept)
{
	GArray *notes = kept->notes;

	withhold_peers(profile, kept);
	for (size_t i = 0; i < profile->note_count; i++)
		if (profile->notes[i].kind == NOTE_RATE || profile->notes[i].kind == NOTE_CUT)
			table_add(notes, &profile->notes[i]);
	profile->notes = (struct profile_note *)notes->data;
	profile->note_count = notes->len;
	profile->run.command =
		profile->cell_count
			? profile->processes[profile->threads[profile->cells->thread].process].name
			: "nothing";
}

static int write_all(void *fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(
			write(GPOINTER_TO_INT(fd), (const char *)bytes + done, size - done));

		if (count < 0)
			return errno;
		done += count;
	}
	return 0;
}

/* Returns 0 or an errno. */
static int write_job(int fd, const struct job *job)
{
	if (job->format == &formats[FORMAT_TALLY])
		return export_tally(fd, job->profile, job->filter);

	FILE *file = background_stream_open(write_all, GINT_TO_POINTER(fd));

	if (job->format == &formats[FORMAT_PAGE])
		view_page(file, job->profile, &job->page);
	else
		job->format->write(file, job->profile, job->page.clock);
	return fclose(file) == 0 ? 0 : errno;
}

/* Closes `fd`, which is negative if it could not be opened. Returns 0 or an errno. */
static int write_to(int fd, const struct job *job)
{
	if (fd < 0)
		return errno;

	int error = write_job(fd, job);

	return close(fd) != 0 && !error ? errno : error;
}

/* Writes beside `path`, and takes its place only with all of the export. Returns 0 or an errno. */
static int replace(const char *path, const struct stat *old, const struct job *job)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP };
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *draft = g_build_filename(folder, ".stacktally-XXXXXX", NULL);
	sigset_t held, before, pending;

	/* These signals wait until the draft has been removed. */
	sigemptyset(&held);
	for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
		struct sigaction action;

		if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&held, endings[i]);
	}
	sigprocmask(SIG_BLOCK, &held, &before);
	signal(SIGXFSZ, SIG_IGN);

	int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, old ? old->st_mode & 0777 : 0666);
	int error = write_to(fd, job);

	sigpending(&pending);
	sigandset(&pending, &pending, &held);
	if (!error && !sigisemptyset(&pending))
		error = EINTR;
	if (!error && rename(draft, path) != 0)
		error = errno;
	if (error && fd >= 0)
		unlink(draft);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return error;
}

static void save(const char *output, const struct job *job)
{
	g_autofree char *target = realpath(output, NULL); /* a link stays a link */
	struct stat old;
	int error;

	if (stat(output, &old) != 0)
		error = replace(output, NULL, job);
	else if (access(output, W_OK) != 0)
		error = errno;
	else if (S_ISREG(old.st_mode) && target)
		error = replace(target, &old, job);
	else
		error = write_to(open(output, O_WRONLY | O_CLOEXEC), job);
	if (error)
		cli_exit(CLI_EXIT_FAILURE, "cannot write %s: %s", output, g_strerror(error));
}

int cli_export(int argc, char **argv)
{
	g_autofree char *format = NULL, *clock = NULL, *output = NULL;
	struct cli_reading reading = { 0 };
	struct source_options sources = { 0 };
	gboolean no_source = false;
	const GOptionEntry entries[] = {
		{ "output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
		  "Write to this file, whose name implies the format", "OUT" },
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format,
		  "html, svg, folded, pprof, speedscope, firefox, callgrind or tally", "FORMAT" },
		{ "clock", 0, 0, G_OPTION_ARG_STRING, &clock, "cpu or wall (the default)",
		  "CLOCK" },
		{ "no-source", 0, 0, G_OPTION_ARG_NONE, &no_source,
		  "Leave the text of source lines out of the page", NULL },
		{ 0 },
	};
	GOptionContext *context =
		cli_context("[FILE...]",
			    "Writes a recording as a web page, a flame graph, or for another tool.",
			    "  stacktally export -o profile.html\n"
			    "  stacktally export -o nav.html --library libnav --no-source\n"
			    "  stacktally export -o nav.tally --library libnav\n"
			    "  stacktally export -o flame.svg --clock cpu run.tally\n"
			    "  stacktally export -o run.callgrind && kcachegrind run.callgrind\n"
			    "  stacktally export --format folded | flamegraph.pl > flame.svg\n");

	g_option_context_add_main_entries(context, entries, NULL);
	cli_add_source_options(context, &sources);
	cli_add_reading_options(context, &reading);
	cli_parse(context, &argc, &argv);

	bool to_stdout = !output || g_str_equal(output, "-");
	g_autofree char *filters = filter_words(&reading);
	struct job job = {
		.format = format ? format_named(format) : format_implied(output ?: ""),
		.filter = &reading.filter,
		.page.clock = cli_clock(clock),
		.page.filters = filters,
		.page.some_code = reading.filter.libraries || reading.filter.functions,
	};

	bool tally = job.format == &formats[FORMAT_TALLY];

	reading.filter.ignores_idle = !job.format->knows_idle;
	if (!to_stdout)
		protect_recordings(output, argv + 1, argc - 1);
	else if ((tally || job.format->write == export_pprof) && isatty(STDOUT_FILENO))
		cli_exit(CLI_EXIT_USAGE, "%s is not text\n  Give -o, or redirect the output.",
			 job.format->name);
	if (tally && !reading.filter.libraries)
		cli_exit(CLI_EXIT_USAGE, "a recording is exported for the owner of a library\n"
					 "  Name it with --library.");

	struct profile *profile = cli_read(&reading, argv + 1, argc - 1, job.format->detail);
	struct source_texts *files = cli_sources(profile, &sources);
	g_autoptr(GArray) notes = table_new(struct profile_note);
	g_autoptr(GArray) waits = table_new(struct thread_wait);
	g_autoptr(GArray) processes = table_new(struct profile_process);

	if (filters)
		withhold(profile, &(struct withheld){ notes, waits, processes });
	job.profile = profile;
	job.page.sources = no_source ? NULL : files;
	if (!to_stdout)
		save(output, &job);
	else if ((errno = write_job(STDOUT_FILENO, &job)))
		cli_exit(CLI_EXIT_FAILURE, "cannot write the output: %s", g_strerror(errno));

	source_texts_free(files);
	profile_free(profile);
	g_strfreev(sources.dirs);
	cli_reading_clear(&reading);
	return 0;
}
