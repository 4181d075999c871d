/* How the text reports name things. */
#include "report.h"

const char *library_label(const struct profile *profile, uint32_t library)
{
	const struct profile_library *wanted = &profile->libraries[library];

	return wanted->has_namesake ? wanted->path : wanted->name;
}

const char *function_home(const struct profile *profile, uint32_t function)
{
	uint32_t library = profile->functions[function].library;
	bool told =
		!profile->functions[function].named && !profile->libraries[library].has_namesake;

	if (told || profile->libraries[library].role == PROFILE_ROLE_MARKER)
		return "";
	return library_label(profile, library);
}

const char *id_label(const struct profile *profile, enum profile_by by, uint32_t id)
{
	return by == PROFILE_BY_FUNCTION ? profile->functions[id].name : library_label(profile, id);
}

const char *id_home(const struct profile *profile, enum profile_by by, uint32_t id)
{
	return by == PROFILE_BY_FUNCTION ? function_home(profile, id) : "";
}

char *function_label(const struct profile *profile, uint32_t function)
{
	const char *home = function_home(profile, function);

	return g_strconcat(profile->functions[function].name, *home ? " in " : "", home, NULL);
}

char *frame_line(const struct profile *profile, uint32_t frame)
{
	if (frame == PROFILE_NONE || profile->frames[frame].file == PROFILE_NONE)
		return g_strdup("");

	g_autofree char *file =
		g_path_get_basename(profile->files[profile->frames[frame].file].path);

	return g_strdup_printf("%s:%u", file, profile->frames[frame].line);
}

void share_columns(struct view_grid *grid, const char *heading)
{
	view_grid_column(grid, heading, VIEW_RIGHT);
	view_grid_column(grid, "", VIEW_SUFFIX);
}

void share_cells(struct view_grid *grid, enum view_style style, double ns, double margin_ns,
		 double basis_ns)
{
	view_grid_cell(grid, style, "%s", view_percent(ns, basis_ns).text);
	view_grid_cell(grid, VIEW_DIM, "%s",
		       ns > 0 ? view_margin(MIN(margin_ns, basis_ns), basis_ns).text : "");
}

void time_cell(struct view_grid *grid, double ns)
{
	view_grid_cell(grid, VIEW_PLAIN, "%s", ns > 0 ? view_duration(ns).text : "-");
}
