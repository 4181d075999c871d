/* What the commands share. Only this folder prints errors or exits. */
#pragma once

#include <glib.h>
#include <stacktally/profile.h>
#include <stdbool.h>
#include <stdint.h>

#define CLI_EXIT_FAILURE 1
#define CLI_EXIT_USAGE 2

/* ---- options.c ---- */

/* Prints "stacktally: MESSAGE" with control characters made harmless, and exits with `status`. */
G_NORETURN void cli_exit(int status, const char *format, ...) G_GNUC_PRINTF(2, 3);
void cli_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A parser whose --help shows `usage`, `summary` and `examples`. */
GOptionContext *cli_context(const char *usage, const char *summary, const char *examples);

/* Parses, frees `context`, and leaves the operands in argv[1..]. Exits on a bad option. */
void cli_parse(GOptionContext *context, int *argc, char ***argv);

/* The index of `value` in the NULL-terminated `choices`. Exits if it is not there. */
int cli_choice(const char *option, const char *value, const char *const *choices);

/* "10ms", "1.5s", "2m", "1h", or seconds without a unit. Exits on anything else. */
uint64_t cli_duration_ns(const char *option, const char *value);

/* ---- reading.c ---- */

#define CLI_DEFAULT_RECORDING "stacktally.tally"

/* The options of every command that reads a profile. Start from all zero. */
struct cli_reading {
	struct profile_filter filter;
	struct image_search search;
	char *since, *until;
};

/* Adds --library, --function, --thread and --process. */
void cli_add_filter_options(GOptionContext *context, struct profile_filter *filter);

/* Adds --debug-dir and --debuginfod. */
void cli_add_search_options(GOptionContext *context, struct image_search *search);

/* Adds both of the above, --since and --until. */
void cli_add_reading_options(GOptionContext *context, struct cli_reading *reading);

/* Loads, merges and filters the `count` `files`, or the default recording if there are none. Warns
 * of a cut recording and of filters that leave nothing, and exits on an error. */
struct profile *cli_read(const struct cli_reading *reading, char **files, int count,
			 enum profile_detail detail);
void cli_reading_clear(struct cli_reading *reading);

int cli_report(int argc, char **argv);

int cli_export(int argc, char **argv);
