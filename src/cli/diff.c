/* stacktally diff */
#include "cli.h"

#include <math.h>

#define TEXT_ROWS 15

/* Apart from the status of an error, so that a script can tell them. */
#define EXIT_SLOWER 3

static struct profile *read_side(const struct cli_reading *reading, char *operand)
{
	bool pattern = strpbrk(operand, "*?[") && !g_file_test(operand, G_FILE_TEST_EXISTS);
	g_auto(GStrv) files = pattern ? cli_glob(operand) : NULL;
	struct profile *profile =
		files ? cli_read(reading, files, (int)g_strv_length(files), PROFILE_CELLS)
		      : cli_read(reading, &operand, 1, PROFILE_CELLS);

	/* Everything would seem to have got faster. */
	if (profile_wall_ns(&profile->totals.all_threads) == 0)
		cli_exit(CLI_EXIT_FAILURE, "%s has no time to compare", operand);
	return profile;
}

int cli_diff(int argc, char **argv)
{
	g_autofree char *format = NULL, *clock = NULL, *limit = NULL, *fail_above = NULL;
	gboolean absolute = FALSE;
	struct cli_reading reading = { 0 };
	const GOptionEntry entries[] = {
		{ "fail-above", 0, 0, G_OPTION_ARG_STRING, &fail_above,
		  "Exit with status 3 if a row grew by more than this", "PERCENT" },
		{ "absolute", 0, 0, G_OPTION_ARG_NONE, &absolute,
		  "Compare the times in all, not per second of recording", NULL },
		{ "clock", 0, 0, G_OPTION_ARG_STRING, &clock, "wall (the default) or cpu",
		  "CLOCK" },
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format, "text, json or csv", "FORMAT" },
		{ "limit", 0, 0, G_OPTION_ARG_STRING, &limit, "Rows in each table; 0 for all",
		  "N" },
		{ 0 },
	};
	GOptionContext *context = cli_context(
		"BEFORE AFTER", "Compares what each library and function costs in two recordings.",
		"  stacktally diff old.tally new.tally\n"
		"  stacktally diff --absolute --fail-above 10 main.tally branch.tally\n"
		"  stacktally diff 'old.*.tally' 'new.*.tally'\n");

	g_option_context_add_main_entries(context, entries, NULL);
	cli_add_reading_options(context, &reading);
	cli_parse(context, &argc, &argv);
	if (argc != 3)
		cli_exit(CLI_EXIT_USAGE, "diff needs two recordings, BEFORE and AFTER\n"
					 "  Quote a pattern to give several files as one of them.");

	struct view_diff_options options = {
		.format = cli_format(format),
		.clock = cli_clock(clock),
		.scale = absolute ? VIEW_ABSOLUTE : VIEW_PER_SECOND,
		.limit = cli_limit(limit, cli_format(format) == VIEW_TEXT ? TEXT_ROWS : SIZE_MAX),
		.fail_above = fail_above ? cli_share("--fail-above", fail_above) : INFINITY,
	};
	struct profile *before = read_side(&reading, argv[1]);
	struct profile *after = read_side(&reading, argv[2]);

	if (!before->cell_count && !after->cell_count)
		cli_exit(CLI_EXIT_FAILURE, "the filters leave nothing to compare");
	if (fail_above && absolute && (before->cut_recordings || after->cut_recordings))
		cli_exit(CLI_EXIT_FAILURE, "a job's times cannot be judged from a part of it");

	size_t failures = view_diff(stdout, before, after, &options);

	profile_free(before);
	profile_free(after);
	cli_reading_clear(&reading);
	if (failures == 0)
		return 0;
	fflush(stdout);
	cli_warn("%zu row%s grew by more than %g%%", failures, failures == 1 ? "" : "s",
		 100 * options.fail_above);
	return EXIT_SLOWER;
}
