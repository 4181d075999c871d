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

/* ---- Reports ---- */

enum view_order {
	VIEW_BY_TOTAL,
	VIEW_BY_SELF,
};

/* The default report of a selected profile: what `record` ends with. */
void view_summary(FILE *file, const struct profile *profile);

struct view_options {
	enum view_format format;
	enum profile_by by;
	enum profile_clock clock; /* what orders the rows */
	enum view_order order;
	enum profile_scope scope;
	size_t limit; /* of rows */
};

void view_table(FILE *file, const struct profile *profile, const struct view_options *options);

/* The "summary" object of the JSON reports. */
json_t *view_summary_json(const struct profile *profile);
