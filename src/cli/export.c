/* stacktally export */
#include "cli.h"

#include <stacktally/export.h>

int cli_export(int argc, char **argv)
{
	g_autofree char *format = NULL, *clock = NULL;
	struct cli_reading reading = { 0 };
	const GOptionEntry entries[] = {
		{ "format", 0, 0, G_OPTION_ARG_STRING, &format, "folded", "FORMAT" },
		{ "clock", 0, 0, G_OPTION_ARG_STRING, &clock, "cpu or wall (the default)",
		  "CLOCK" },
		{ 0 },
	};
	GOptionContext *context = cli_context("[FILE...]", "Writes a recording in another format.",
					      "  stacktally export --format folded\n");

	g_option_context_add_main_entries(context, entries, NULL);
	cli_add_reading_options(context, &reading);
	cli_parse(context, &argc, &argv);
	cli_choice("--format", format ?: "folded", (const char *[]){ "folded", NULL });

	int chosen =
		cli_choice("--clock", clock ?: "wall", (const char *[]){ "cpu", "wall", NULL });
	struct profile *profile = cli_read(&reading, argv + 1, argc - 1, PROFILE_CELLS);

	export_folded(stdout, profile, chosen);
	profile_free(profile);
	cli_reading_clear(&reading);
	return 0;
}
