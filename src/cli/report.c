/* stacktally report */
#include "cli.h"

#include <stacktally/view.h>

#define TEXT_ROWS 40

static const char *const groupings[] = { "library", "function", "line", "address", "thread",
					 "process", "wait",	"cost", NULL };

int cli_report(int argc, char **argv)
{
	g_autofree char *by = NULL, *format = NULL;
	struct cli_reading reading = { 0 };
	const GOptionEntry entries[] = {
		{ "by", 0, 0, G_OPTION_ARG_STRING, &by,
		  "library, function, line, address, thread, process, wait or cost", "WHAT" },
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format, "text, json or csv", "FORMAT" },
		{ 0 },
	};
	GOptionContext *context =
		cli_context("[FILE...]", "Shows where the time of a recording went.",
			    "  stacktally report --by function\n");

	g_option_context_add_main_entries(context, entries, NULL);
	cli_add_reading_options(context, &reading);
	cli_parse(context, &argc, &argv);

	struct view_options options = {
		.by = cli_choice("--by", by ?: "library", groupings),
		.format = cli_choice("--format", format ?: "text",
				     (const char *[]){ "text", "json", "csv", NULL }),
		.clock = PROFILE_CLOCK_WALL,
	};
	struct profile *profile = cli_read(&reading, argv + 1, argc - 1, PROFILE_CELLS);

	options.order = options.by == PROFILE_BY_LIBRARY ? VIEW_BY_TOTAL : VIEW_BY_SELF;
	options.scope = options.format == VIEW_TEXT ? PROFILE_ACTIVE_THREADS : PROFILE_ALL_THREADS;
	options.limit = options.format == VIEW_TEXT ? TEXT_ROWS : SIZE_MAX;
	if (!by && options.format == VIEW_TEXT)
		view_summary(stdout, profile);
	else
		view_table(stdout, profile, &options);
	profile_free(profile);
	cli_reading_clear(&reading);
	return 0;
}
