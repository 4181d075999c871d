#include "recorder.h"
#include "kept_parts.h"
#include "options.h"
#include "session.h"

#include <stacktally/analysis/select.h>
#include <stacktally/base/time.h>
#include <stdio.h>
#include <unistd.h>

#define LEAST_PART_NS (100 * MS)

uint64_t recorder_part_ns(const struct recorder *recorder, const char *rotate_every,
			  const char *pattern)
{
	uint64_t part_ns = rotate_every ? cli_duration_ns("--rotate", rotate_every) : 0;

	if (rotate_every && (part_ns < LEAST_PART_NS || g_strcmp0(pattern, "-") == 0))
		cli_exit(CLI_EXIT_USAGE, "--rotate needs at least 100ms, and files to write to");
	if (recorder->keep < 0 || (recorder->keep && !rotate_every))
		cli_exit(CLI_EXIT_USAGE,
			 "--keep needs a count, or 0 for all, and goes with --rotate");
	return part_ns;
}

char *recorder_part_path(const struct recorder *recorder, unsigned part)
{
	const char *path = recorder->path;
	size_t stem = strlen(path) - (g_str_has_suffix(path, EXTENSION) ? strlen(EXTENSION) : 0);

	if (!recorder->options.capture.part_ns)
		return g_strdup(path);
	return g_strdup_printf("%.*s.%04u%s", (int)stem, path, part, path + stem);
}

char **recorder_kept_paths(const struct recorder *recorder)
{
	const GArray *kept = recorder->kept;
	char **paths = g_new0(char *, kept->len + 2);

	for (guint i = 0; i < kept->len; i++)
		paths[i] = recorder_part_path(recorder,
					      g_array_index(kept, struct kept_part, i).number);
	paths[kept->len] = recorder_part_path(recorder, recorder->parts);
	return paths;
}

static bool open_part(struct recorder *recorder, GError **error)
{
	g_autofree char *path =
		recorder->path ? recorder_part_path(recorder, recorder->parts + 1) : NULL;

	if (path && !cli_output_open(&recorder->output, path, error))
		return false;
	recorder->parts++;
	profile_free(recorder->live);
	recorder->live = profile_new(&(struct profile_options){ .detail = PROFILE_RECENT });
	recorder->options.live = recorder->live->recording;
	recorder->options.fd = recorder->output.fd;
	return true;
}

static bool rotate(struct recorder *recorder, GError **error)
{
	unsigned recent = recorder->keep ? (unsigned)recorder->keep - 1 : UINT_MAX;
	unsigned unwanted =
		kept_parts_add(recorder->kept, recent, recorder->parts, recorder->live->recording);

	if (recorder->whole_run)
		run_costs_add(recorder->whole_run, recorder->live);
	if (!cli_output_close(&recorder->output, error) || !open_part(recorder, error) ||
	    !cli_output_commit(&recorder->output, error))
		return false;
	if (unwanted) {
		g_autofree char *path = recorder_part_path(recorder, unwanted);

		unlink(path);
	}
	pipeline_continue(recorder->pipeline, recorder->options.fd, recorder->options.live);
	return true;
}

void recorder_open(struct recorder *recorder)
{
	recorder->output.fd = -1;
	recorder->kept = table_new(struct kept_part);
	if (!open_part(recorder, &recorder->error))
		cli_exit(CLI_EXIT_FAILURE, "%s", recorder->error->message);
}

void recorder_start(struct recorder *recorder)
{
	recorder->pipeline = pipeline_start(&recorder->options, &recorder->error);
	if (!recorder->pipeline) {
		cli_output_close(&recorder->output, NULL);
		cli_exit_unstarted(recorder->error);
	}
	cli_catch_signals();
	cli_output_commit(&recorder->output, &recorder->error);

	/* A launched command has the terminal to itself. */
	recorder->shows_progress = isatty(STDERR_FILENO) && !recorder->options.capture.command;
}

static guint count_refusals(const struct recorder *recorder)
{
	return recorder->options.calls ? recorder->options.calls->refusals->len : 0;
}

bool recorder_step(struct recorder *recorder)
{
	const guint refusals = count_refusals(recorder);

	while (!recorder->error) {
		enum pipeline_state state = cli_step(recorder->pipeline, -1, &recorder->error);

		if (state == PIPELINE_PART)
			rotate(recorder, &recorder->error);
		else if (state != PIPELINE_RUNNING)
			return state == PIPELINE_FLUSHED;
		else if (count_refusals(recorder) > refusals)
			return true;
	}
	return false;
}

bool recorder_finish(struct recorder *recorder, const char *activity)
{
	if (recorder->shows_progress)
		fputs("\r\033[K", stderr);
	cli_output_close(&recorder->output, recorder->error ? NULL : &recorder->error);
	if (recorder->error)
		cli_warn("%s ended early, and its last second is lost: %s", activity,
			 recorder->error->message);
	return !recorder->error;
}

void recorder_clear(struct recorder *recorder)
{
	profile_free(recorder->live);
	g_clear_pointer(&recorder->kept, g_array_unref);
	g_clear_error(&recorder->error);
	g_strfreev(recorder->options.search.debug_dirs);
	g_free(recorder->path);
}
