/* A profile as text, JSON and CSV. */
#pragma once

#include <stacktally/profile.h>

#include <jansson.h>
#include <stdio.h>

/* ---- Text (text.c) ---- */

enum view_format {
	VIEW_TEXT,
	VIEW_JSON,
	VIEW_CSV,
};

/* Where text goes. */
struct view_output {
	FILE *file;
	size_t width; /* the terminal's columns; SIZE_MAX for anything else */
	bool colour;  /* a terminal, and neither NO_COLOR nor TERM=dumb */
};

struct view_output view_output(FILE *file);

enum view_style {
	VIEW_PLAIN,
	VIEW_BOLD,
	VIEW_DIM,
	VIEW_RED,
	VIEW_GREEN,
	VIEW_YELLOW,
	VIEW_CYAN,
};

/* Prints in `style`, if the output has colour. */
void view_print(const struct view_output *out, enum view_style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* The same with a newline, broken at spaces to fit. Leading spaces indent every line. */
void view_paragraph(const struct view_output *out, enum view_style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* The columns that the UTF-8 `text` takes. */
size_t view_width(const char *text);

/* `text` cut to `width` columns, with ".." where it was cut. Free it. */
char *view_fit(const char *text, size_t width);

/* A short text, returned by value so that it can be an argument: view_duration(ns).text */
struct view_figure {
	char text[32];
};

struct view_figure view_duration(double ns);		     /* "850 us", "12.3 ms", "10.0 s" */
struct view_figure view_count(uint64_t count);		     /* "1,412" */
struct view_figure view_percent(double part, double whole);  /* "11.7%", "<0.1%", or "-" for none */
struct view_figure view_margin(double margin, double whole); /* in points; empty if it is 0 */

/* Prints `value` and a newline, and drops the reference. */
void view_print_json(FILE *file, json_t *value);

/* ---- Columns (grid.c) ---- */

enum view_align {
	VIEW_LEFT, /* text, which is cut if the terminal is too narrow */
	VIEW_RIGHT,
	VIEW_SUFFIX, /* close behind the column before it, and never cut */
};

/* A table of text. Add its columns, then its cells row by row. Columns without text are left out.
 */
struct view_grid;

struct view_grid *view_grid_new(void);
void view_grid_column(struct view_grid *grid, const char *heading, enum view_align align);
void view_grid_cell(struct view_grid *grid, enum view_style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* Prints the grid and frees it. */
void view_grid_print(struct view_grid *grid, const struct view_output *out);

/* ---- Snapshots (census.c) ---- */

struct census_rounds {
	unsigned first; /* earlier ones are ignored */
	unsigned count;
	uint64_t interval_ns;
};

/* The threads that the last round of a CAPTURE_CENSUS found. */
struct census;

/* `profile` is a selected timeline, and outlives the census. */
struct census *census_new(const struct profile *profile, const struct census_rounds *rounds);
void census_free(struct census *census);
bool census_is_empty(const struct census *census);

/* The processes, as pid_t, whose threads seem to wait for each other in a cycle. */
GArray *census_suspects(const struct census *census);

/* Keeps the cycles in which no thread has moved during `later`, a census of two rounds. */
void census_confirm(struct census *census, const struct census *later);
void census_print(FILE *file, const struct census *census, enum view_format format);

/* ---- The live view (top.c) ---- */

struct top;

/* Whether standard input and output are a terminal that it can drive. */
bool top_has_terminal(void);

/* Takes over that terminal until top_free(). The arguments outlive it. */
struct top *top_new(struct profile *live, const struct profile_filter *filter, enum profile_by by);
void top_free(struct top *top);

/* Shows what the profile has gained, unless the view is paused. */
void top_update(struct top *top);

/* Handles the keys typed so far and a new window size. False once the user has quit. */
bool top_read_keys(struct top *top);

/* ---- Reports ---- */

enum view_order {
	VIEW_BY_SELF,
	VIEW_BY_TOTAL,
};

/* The default report of a selected profile: what `record` ends with. */
void view_summary(FILE *file, const struct profile *profile);

struct view_options {
	enum view_format format;
	enum profile_by by;
	enum profile_clock clock; /* what orders the rows */
	enum view_order order;
	enum profile_scope scope;
	enum profile_across across; /* the spread that text shows, if there is one */
	size_t limit;		    /* of rows */
};

void view_table(FILE *file, const struct profile *profile, const struct view_options *options);

/* Leaves out the branches below `min_share` of the tree's time. */
void view_tree(FILE *file, const struct profile *profile, const struct view_options *options,
	       enum profile_direction direction, double min_share);

/* The callers and callees of what matches the filter entry `name`. Fails if nothing does. */
bool view_callers(FILE *file, const struct profile *profile, const struct view_options *options,
		  const char *name, GError **error);

/* The stays of at least `min_ns`. The profile needs PROFILE_STAYS. */
void view_slow(FILE *file, const struct profile *profile, const struct view_options *options,
	       uint64_t min_ns);

enum view_scale {
	VIEW_PER_SECOND, /* of the recording */
	VIEW_ABSOLUTE,
};

struct view_diff_options {
	enum view_format format;
	enum profile_clock clock;
	enum view_scale scale;
	size_t limit;	   /* of rows in each table */
	double fail_above; /* a relative growth; INFINITY for none */
};

/* Returns how many rows grew by more than `fail_above`, beyond the noise. */
size_t view_diff(FILE *file, const struct profile *before, const struct profile *after,
		 const struct view_diff_options *options);

/* The counted calls and the slow ones among them, as text or JSON. */
void view_calls(FILE *file, const struct profile *profile, enum view_format format);

/* The "summary" object of the JSON reports. */
json_t *view_summary_json(const struct profile *profile);

/* ---- Names and colours (legend.c) ---- */

/* The command that was recorded. */
const char *view_title(const struct profile *profile);
const char *view_clock_name(enum profile_clock clock);

/* The mean time between samples that was asked for. At least 1. */
uint64_t view_period_ns(const struct profile *profile);

/* By library: 0 for the costliest and so on, or PROFILE_NONE for a runtime or a marker. Free it. */
uint32_t *view_library_ranks(const struct profile *profile);

#define VIEW_NO_CODE_COLOUR "#a4acb9"

/* By library: "#rrggbb". The costliest differ most, and runtimes are muted. Free the array. */
const char **view_library_colours(const struct profile *profile);

/* ---- Stacks and spans (stacks.c) ---- */

struct view_weight {
	struct profile_time time;
	uint64_t samples;
};

static inline void view_weight_add(struct view_weight *sum, const struct view_weight *weight)
{
	profile_time_add(&sum->time, &weight->time);
	sum->samples += weight->samples;
}

/* The selected cells, summed on the profile's nodes. */
struct view_stacks {
	uint32_t *order; /* the nodes of the selected stacks, depth first */
	uint32_t count;
	uint32_t *sizes;		  /* by node: how many of those its subtree holds */
	struct view_weight *self, *total; /* by node */
	struct view_weight sum;
};

struct view_stacks *view_stacks_new(const struct profile *profile);
void view_stacks_free(struct view_stacks *stacks);

typedef struct view_stacks view_stacks;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(view_stacks, view_stacks_free)

/* The stack's frames as uint32_t, the outermost first. */
GArray *view_stack_path(const struct profile *profile, uint32_t stack);

/* One thread's selected spans, in order. */
struct view_lane {
	const struct profile_span **spans;
	size_t count;
	struct profile_time time;
};

/* By thread. One g_free() frees all of it. */
struct view_lane *view_lanes(const struct profile *profile);

/* ---- Source files (source.c) ---- */

struct view_source_options {
	char **dirs;	/* where moved sources are sought; NULL or NULL-terminated */
	gboolean trust; /* give the lines of a file that seems to have changed */
};

struct view_source {
	char *path;	     /* where it was found, or else where it was built */
	const char *problem; /* NULL, or what follows "the source", such as "was not found" */
	char *contents;	     /* NULL if it was not found */
	bool vouched; /* by its digest or by the user, and not by a path in the recording alone */
	GPtrArray *lines; /* empty if they are not to be shown */
};

/* Reads each of a profile's source files at most once. */
struct view_sources;

struct view_sources *view_sources_new(const struct profile *profile,
				      const struct view_source_options *options);
void view_sources_free(struct view_sources *sources);

/* A file that `library` was built from. Owned by `sources`. */
const struct view_source *view_source(struct view_sources *sources, uint32_t file,
				      uint32_t library);

/* A line, counted from 1, as inert UTF-8 without tabs; or NULL. Free it. */
char *view_source_line(const struct view_source *source, uint32_t line);

/* ---- The HTML page (page.c) ---- */

struct view_page_options {
	enum profile_clock clock;     /* the one that it opens with */
	struct view_sources *sources; /* NULL: leave source text out */
	const char *filters;	      /* inert words for the filters in force, or NULL */
};

/* `profile` has spans. */
void view_page(FILE *file, const struct profile *profile, const struct view_page_options *options);

/* ---- Annotated code (annotate.c) ---- */

struct view_annotate_options {
	enum view_format format;
	struct view_sources *sources;
	const struct image_search *search;
	bool instructions; /* code without lines gets them anyway */
	uint32_t context;  /* lines or instructions around each that has time */
};

/* The functions in the selected stacks that `name` matches, as uint32_t, the costliest first. It is
 * a filter's entry, or "lib.so+0x1180" with any address in a function. */
GArray *view_find_functions(const struct profile *profile, const char *name);

void view_annotate(FILE *file, const struct profile *profile, const GArray *functions,
		   const struct view_annotate_options *options);
