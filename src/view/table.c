/* The flat tables of report --by. */
#include "report.h"

#include <inttypes.h>

static const char *const headings[] = {
	[PROFILE_BY_LIBRARY] = "LIBRARY", [PROFILE_BY_FUNCTION] = "FUNCTION",
	[PROFILE_BY_LINE] = "LINE",	  [PROFILE_BY_ADDRESS] = "ADDRESS",
	[PROFILE_BY_THREAD] = "THREAD",	  [PROFILE_BY_PROCESS] = "PROCESS",
	[PROFILE_BY_WAIT] = "WAIT",	  [PROFILE_BY_COST] = "LIBRARY",
};

struct table {
	const struct profile *profile;
	const struct view_options *options;
	struct profile_tally *tally;
	size_t shown;
};

static bool by_thread(enum profile_by by)
{
	return by == PROFILE_BY_THREAD || by == PROFILE_BY_PROCESS;
}

static bool by_library(enum profile_by by)
{
	return by == PROFILE_BY_LIBRARY || by == PROFILE_BY_COST;
}

static int by_weight(gconstpointer a, gconstpointer b, gpointer data)
{
	const struct view_options *options = data;
	const struct profile_row *left = a, *right = b;
	bool self = options->order == VIEW_BY_SELF;
	uint64_t left_ns = profile_clock_ns(self ? &left->self : &left->total, options->clock);
	uint64_t right_ns = profile_clock_ns(self ? &right->self : &right->total, options->clock);

	return (left_ns < right_ns) - (left_ns > right_ns);
}

/* ---- JSON and CSV ---- */

static void set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new_nocheck(object, key, text ? json_string_nocheck(text) : json_null());
}

static void set_number(json_t *object, const char *key, json_int_t number, json_int_t none)
{
	json_object_set_new_nocheck(object, key,
				    number == none ? json_null() : json_integer(number));
}

static void add_place(json_t *object, const struct profile *profile, enum profile_by by,
		      const struct profile_row *row)
{
	const struct profile_frame *frame = &profile->frames[row->frame];

	json_object_set_new_nocheck(object, "inlined", json_boolean(row->inlined));
	set_text(object, "file",
		 frame->file == PROFILE_NONE ? NULL : profile->files[frame->file].path);
	if (by == PROFILE_BY_FUNCTION)
		return;
	set_number(object, "line", frame->line, 0);
	set_text(object, "function", profile->functions[row->function].name);
	if (by == PROFILE_BY_ADDRESS) {
		g_autofree char *address = g_strdup_printf("0x%" PRIx64, frame->address);

		set_text(object, "address", address);
	}
}

static void add_wait(json_t *object, const struct profile *profile, const struct profile_row *row)
{
	const struct profile_wait *wait =
		row->wait == PROFILE_NONE ? NULL : &profile->waits[row->wait];

	set_text(object, "call", wait ? wait->call : NULL);
	set_number(object, "peer_id", wait && !row->several_peers ? wait->peer_id : 0, 0);
	set_text(object, "peer_name", wait && *wait->peer_name ? wait->peer_name : NULL);
	json_object_set_new(object, "idle", json_boolean(row->kind == PROFILE_ROW_IDLE));
}

static void add_process(json_t *object, const struct profile *profile,
			const struct profile_row *row)
{
	const struct profile_process *process = &profile->processes[row->process];

	if (row->thread != PROFILE_NONE) {
		set_number(object, "tid", profile->threads[row->thread].tid, 0);
		set_text(object, "process", process->name);
	} else {
		set_text(object, "command", process->command);
		set_number(object, "parent_pid", process->parent_pid, 0);
	}
	set_number(object, "pid", process->pid, 0);
	set_text(object, "host", process->host);
	set_number(object, "rank", process->rank, -1);
}

static json_t *row_json(const struct table *table, const struct profile_row *row)
{
	const struct profile *profile = table->profile;
	const struct profile_library *library =
		row->library == PROFILE_NONE ? NULL : &profile->libraries[row->library];
	enum profile_by by = table->options->by;
	json_t *object = json_object();

	set_text(object, "name", row->name);
	set_text(object, "library", library ? library->name : "");
	json_add_times(object, &row->self, &row->total);
	json_object_set_new(object, "cpu_self_margin_s", json_seconds(row->self_margin.cpu_ns));
	json_object_set_new(object, "cpu_total_margin_s", json_seconds(row->total_margin.cpu_ns));
	json_object_set_new(object, "wall_self_margin_s", json_seconds(row->self_margin.wall_ns));
	json_object_set_new(object, "wall_total_margin_s", json_seconds(row->total_margin.wall_ns));
	set_number(object, "samples", (json_int_t)row->samples, -1);
	if (by_thread(by)) {
		add_process(object, profile, row);
		return object;
	}
	set_text(object, "path", library ? library->path : NULL);
	if (by_library(by))
		set_text(object, "build_id", library ? library->build_id : NULL);
	else
		add_place(object, profile, by, row);
	if (by == PROFILE_BY_WAIT)
		add_wait(object, profile, row);
	return object;
}

static void print_rows_as_data(FILE *file, const struct table *table)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < table->shown; i++)
		json_array_append_new(rows, row_json(table, &table->tally->rows[i]));
	print_data(file, table->options->format, view_summary_json(table->profile), rows);
}

/* ---- Text ---- */

static void fill_threads(struct view_grid *grid, const struct table *table)
{
	static const char *const figures[] = { "WALL", "CPU",  "RUNNABLE", "BLOCKED",
					       "BUSY", "RANK", "PID",	   "TID" };
	const struct profile *profile = table->profile;

	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
		view_grid_column(grid, figures[i], VIEW_RIGHT);
	view_grid_column(grid, headings[table->options->by], VIEW_LEFT);
	view_grid_column(grid, "COMMAND", VIEW_LEFT);
	for (size_t i = 0; i < table->shown; i++) {
		const struct profile_row *row = &table->tally->rows[i];
		const struct profile_process *process = &profile->processes[row->process];
		bool thread = row->thread != PROFILE_NONE;
		uint64_t wall_ns = profile_wall_ns(&row->total);

		time_cell(grid, wall_ns);
		time_cell(grid, row->total.cpu_ns);
		time_cell(grid, row->total.runnable_ns);
		time_cell(grid, row->total.blocked_ns);
		view_grid_cell(grid, VIEW_PLAIN, "%s",
			       view_percent((double)row->total.cpu_ns, (double)wall_ns).text);
		view_grid_cell(grid, VIEW_PLAIN, process->rank < 0 ? "%.0d" : "%d",
			       MAX(process->rank, 0));
		view_grid_cell(grid, VIEW_PLAIN, "%d", process->pid);
		view_grid_cell(grid, VIEW_PLAIN, "%.0d",
			       thread ? profile->threads[row->thread].tid : 0);
		view_grid_cell(grid, VIEW_CYAN, "%s", row->name);
		view_grid_cell(grid, VIEW_PLAIN, "%s", thread ? "" : process->command);
	}
}

static void fill_waits(struct view_grid *grid, const struct table *table)
{
	const struct profile *profile = table->profile;
	double basis_ns = (double)profile_wall_ns(&table->tally->basis);

	share_columns(grid, "WALL");
	view_grid_column(grid, "TIME", VIEW_RIGHT);
	view_grid_column(grid, "CALLER", VIEW_LEFT);
	view_grid_column(grid, "LIBRARY", VIEW_LEFT);
	view_grid_column(grid, "WAIT", VIEW_LEFT);
	for (size_t i = 0; i < table->shown; i++) {
		const struct profile_row *row = &table->tally->rows[i];

		share_cells(grid, VIEW_PLAIN, (double)profile_wall_ns(&row->total),
			    row->total_margin.wall_ns, basis_ns);
		time_cell(grid, profile_wall_ns(&row->total));
		view_grid_cell(grid, VIEW_CYAN, "%s", profile->functions[row->function].name);
		view_grid_cell(grid, VIEW_PLAIN, "%s", function_home(profile, row->function));
		view_grid_cell(grid, VIEW_PLAIN, "%s%s",
			       row->kind == PROFILE_ROW_IDLE ? "[idle] " : "", row->name);
	}
}

static void code_figures(struct view_grid *grid, const struct table *table,
			 const struct profile_time *time, const struct profile_margin *margin)
{
	enum profile_clock clock = table->options->clock;
	double basis_ns = (double)profile_clock_ns(&table->tally->basis, clock);

	share_cells(grid, VIEW_PLAIN, (double)profile_clock_ns(time, clock),
		    clock == PROFILE_CLOCK_CPU ? margin->cpu_ns : margin->wall_ns, basis_ns);
	time_cell(grid, time->cpu_ns);
}

static void fill_code(struct view_grid *grid, const struct table *table)
{
	const struct profile *profile = table->profile;
	enum profile_by by = table->options->by;

	share_columns(grid, "SELF");
	view_grid_column(grid, "CPU", VIEW_RIGHT);
	share_columns(grid, "TOTAL");
	view_grid_column(grid, "CPU", VIEW_RIGHT);
	view_grid_column(grid, headings[by], VIEW_LEFT);
	view_grid_column(grid, "FUNCTION", VIEW_LEFT);
	view_grid_column(grid, by == PROFILE_BY_ADDRESS ? "LINE" : "LIBRARY", VIEW_LEFT);
	for (size_t i = 0; i < table->shown; i++) {
		const struct profile_row *row = &table->tally->rows[i];
		const char *mark = row->inlined ? " (inlined)" : "";
		const char *function = by_library(by) ? "" : profile->functions[row->function].name;
		bool apart = *function && function != row->name;
		bool labelled = by_library(by) && row->library != PROFILE_NONE;
		g_autofree char *place = by == PROFILE_BY_ADDRESS ? frame_line(profile, row->frame)
					 : by_library(by)
						 ? g_strdup("")
						 : g_strdup(function_home(profile, row->function));

		code_figures(grid, table, &row->self, &row->self_margin);
		code_figures(grid, table, &row->total, &row->total_margin);
		view_grid_cell(grid, VIEW_CYAN, "%s%s",
			       labelled ? library_label(profile, row->library) : row->name,
			       apart ? "" : mark);
		view_grid_cell(grid, VIEW_PLAIN, "%s%s", apart ? function : "", apart ? mark : "");
		view_grid_cell(grid, VIEW_PLAIN, "%s", place);
	}
}

static void print_rows_as_text(FILE *file, const struct table *table, enum profile_scope scope)
{
	const struct view_options *options = table->options;
	struct view_output out = view_output(file);
	struct view_grid *grid = view_grid_new();

	print_overview(&out, table->profile);
	if (by_thread(options->by)) {
		fputc('\n', file);
		fill_threads(grid, table);
	} else if (options->by == PROFILE_BY_WAIT) {
		print_basis(&out, table->profile, scope, PROFILE_CLOCK_WALL);
		fill_waits(grid, table);
	} else {
		print_basis(&out, table->profile, scope, options->clock);
		fill_code(grid, table);
	}
	view_grid_print(grid, &out);
	print_omissions(&out, table->profile, scope, table->tally->count - table->shown);
	print_caveats(&out, table->profile);
}

void view_table(FILE *file, const struct profile *profile, const struct view_options *options)
{
	enum profile_scope scope = by_thread(options->by) ? PROFILE_ALL_THREADS : options->scope;
	struct table table = { profile, options, profile_tally_new(profile, options->by, scope),
			       0 };

	g_qsort_with_data(table.tally->rows, (gint)table.tally->count, sizeof(struct profile_row),
			  by_weight, (gpointer)options);
	table.shown = MIN(table.tally->count, options->limit);
	if (options->format == VIEW_TEXT)
		print_rows_as_text(file, &table, scope);
	else
		print_rows_as_data(file, &table);
	profile_tally_free(table.tally);
}
