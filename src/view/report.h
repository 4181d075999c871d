/* What the reports share. */
#pragma once

#include <stacktally/view.h>

/* ---- header.c ---- */

/* The length, the threads, what sampling cost, and how many stacks are complete. */
void print_overview(const struct view_output *out, const struct profile *profile);

/* What the percentages are of, and an empty line. */
void print_basis(const struct view_output *out, const struct profile *profile,
		 enum profile_scope scope, enum profile_clock clock);

/* Says that `rows` rows were left out, and the idle threads if they were. */
void print_omissions(const struct view_output *out, const struct profile *profile,
		     enum profile_scope scope, size_t rows);

void print_notes(const struct view_output *out, const struct profile *profile);

/* The causes of unsampled time with their remedies, and the recording's notes. */
void print_caveats(const struct view_output *out, const struct profile *profile);

/* ---- labels.c ---- */

/* The base name, or the path if another library has that name too. */
const char *library_label(const struct profile *profile, uint32_t library);

/* The library of a function whose name does not tell it; otherwise empty. */
const char *function_home(const struct profile *profile, uint32_t function);

/* A library's label or a function's name, and the function's home. */
const char *id_label(const struct profile *profile, enum profile_by by, uint32_t id);
const char *id_home(const struct profile *profile, enum profile_by by, uint32_t id);

/* "model_step in libnav.so". Free it. */
char *function_label(const struct profile *profile, uint32_t function);

/* "nav.cc:10", or empty. Free it. */
char *frame_line(const struct profile *profile, uint32_t frame);

/* Adds the two columns or cells of a percentage and its margin. */
void share_columns(struct view_grid *grid, const char *heading);
void share_cells(struct view_grid *grid, enum view_style style, double ns, double margin_ns,
		 double basis_ns);
void time_cell(struct view_grid *grid, double ns);

/* ---- table.c ---- */

/* The largest first. Equal rows keep their order. */
void sort_rows(struct profile_tally *tally, enum view_order order, enum profile_clock clock);

/* ---- balance.c ---- */

/* Adds the four columns or cells of a spread. */
void spread_columns(struct view_grid *grid);
void spread_cells(struct view_grid *grid, enum profile_across across,
		  const struct profile_spread *spread);
void json_add_spreads(json_t *object, const struct profile_tally *tally,
		      const struct profile_row *row);

/* How evenly the ranks and a team's threads are loaded, if there are any. */
void print_balance(const struct view_output *out, const struct profile *profile);

/* ---- summary.c ---- */

/* The hottest place of a row by cost, and where else its time goes. Free it. */
char *row_hottest(const struct profile *profile, const struct profile_row *row);

/* ---- calls.c, calls_json.c ---- */

/* The function's row among those of profile_call_rows(), or NULL. */
const struct profile_call_row *calls_of(const GArray *rows, uint32_t function);

/* Adds the two columns or cells of the calls and the time per call. `row` may be NULL. */
void calls_columns(struct view_grid *grid);
void calls_cells(struct view_grid *grid, const struct profile_call_row *row);
void json_add_calls(json_t *object, const struct profile_call_row *row);

/* The counted functions and their slow calls, if the recording has any. */
void print_call_counts(const struct view_output *out, const struct profile *profile);

/* ---- data.c ---- */

json_t *json_seconds(double ns);
void json_add_times(json_t *object, const struct profile_time *self,
		    const struct profile_time *total);

/* Sets "name" and "library" from a library's or a function's id. */
void json_add_name(json_t *object, const struct profile *profile, enum profile_by by, uint32_t id);

/* Prints `rows`, flat objects with equal keys, as JSON with `summary` or as CSV. Drops both. */
void print_data(FILE *file, enum view_format format, json_t *summary, json_t *rows);
