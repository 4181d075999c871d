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
	GArray *calls; /* NULL unless the rows are functions, and some were counted */
};

static bool by_thread(enum profile_by by)
{
	return by == PROFILE_BY_THREAD || by == PROFILE_BY_PROCESS;
}

static bool by_library(enum profile_by by)
{
	return by == PROFILE_BY_LIBRARY || by == PROFILE_BY_COST;
}

struct sorting {
	enum view_order order;
	enum profile_clock clock;
};

static int by_weight(gconstpointer a, gconstpointer b, gpointer data)
{
	const struct sorting *sorting = data;
	const struct profile_row *left = a, *right = b;
	bool self = sorting->order == VIEW_BY_SELF;
	uint64_t left_ns = profile_clock_ns(self ? &left->self : &left->total, sorting->clock);
	uint64_t right_ns = profile_clock_ns(self ? &right->self : &right->total, sorting->clock);

	return (left_ns < right_ns) - (left_ns > right_ns);
}

void sort_rows(struct profile_tally *tally, enum view_order order, enum profile_clock clock)
{
	g_qsort_with_data(tally->rows, (gint)tally->count, sizeof(struct profile_row), by_weight,
			  &(struct sorting){ order, clock });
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
	if (!by_thread(by))
		json_add_spreads(object, table->tally, row);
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
	if (table->calls)
		json_add_calls(object, calls_of(table->calls, row->function));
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

static bool has_spread(const struct table *table)
{
	return table->tally->members[table->options->across] > 0;
}

static void add_spread(struct view_grid *grid, const struct table *table,
		       const struct profile_row *row)
{
	enum profile_across across = table->options->across;
	bool self = table->options->order == VIEW_BY_SELF;

	if (has_spread(table))
		spread_cells(grid, across,
			     self ? &row->self_spread[across] : &row->total_spread[across]);
}

static void fill_waits(struct view_grid *grid, const struct table *table)
{
	const struct profile *profile = table->profile;
	double basis_ns = (double)profile_wall_ns(&table->tally->basis);

	share_columns(grid, "WALL");
	view_grid_column(grid, "TIME", VIEW_RIGHT);
	if (has_spread(table))
		spread_columns(grid);
	view_grid_column(grid, "CALLER", VIEW_LEFT);
	view_grid_column(grid, "LIBRARY", VIEW_LEFT);
	view_grid_column(grid, "WAIT", VIEW_LEFT);
	for (size_t i = 0; i < table->shown; i++) {
		const struct profile_row *row = &table->tally->rows[i];

		share_cells(grid, VIEW_PLAIN, (double)profile_wall_ns(&row->total),
			    row->total_margin.wall_ns, basis_ns);
		time_cell(grid, profile_wall_ns(&row->total));
		add_spread(grid, table, row);
		view_grid_cell(grid, VIEW_CYAN, "%s", profile->functions[row->function].name);
		view_grid_cell(grid, VIEW_PLAIN, "%s", function_home(profile, row->function));
		view_grid_cell(grid, VIEW_PLAIN, "%s%s",
			       row->kind == PROFILE_ROW_IDLE ? "[idle] " : "", row->name);
	}
}

/* Beside a spread there is room only for the time that it is of. */
static bool shows(const struct table *table, enum view_order part)
{
	return !has_spread(table) || table->options->order == part;
}

static void add_figures(struct view_grid *grid, const struct table *table,
			const struct profile_time *time, const struct profile_margin *margin)
{
	enum profile_clock clock = table->options->clock;
	double basis_ns = (double)profile_clock_ns(&table->tally->basis, clock);

	share_cells(grid, VIEW_PLAIN, (double)profile_clock_ns(time, clock),
		    clock == PROFILE_CLOCK_CPU ? margin->cpu_ns : margin->wall_ns, basis_ns);
	time_cell(grid, time->cpu_ns);
}

static void add_names(struct view_grid *grid, const struct table *table,
		      const struct profile_row *row)
{
	const struct profile *profile = table->profile;

	if (by_library(table->options->by)) {
		view_grid_cell(grid, VIEW_CYAN, "%s",
			       row->library == PROFILE_NONE ? row->name
							    : library_label(profile, row->library));
		return;
	}

	const char *mark = row->inlined ? " (inlined)" : "";
	const char *function = profile->functions[row->function].name;
	bool apart = function != row->name;
	g_autofree char *place = table->options->by == PROFILE_BY_ADDRESS
					 ? frame_line(profile, row->frame)
					 : g_strdup(function_home(profile, row->function));

	view_grid_cell(grid, VIEW_CYAN, "%s%s", row->name, apart ? "" : mark);
	view_grid_cell(grid, VIEW_PLAIN, "%s%s", apart ? function : "", apart ? mark : "");
	view_grid_cell(grid, VIEW_PLAIN, "%s", place);
}

static void fill_code(struct view_grid *grid, const struct table *table)
{
	enum profile_by by = table->options->by;

	for (int part = VIEW_BY_SELF; part <= VIEW_BY_TOTAL; part++) {
		if (shows(table, part)) {
			share_columns(grid, part == VIEW_BY_SELF ? "SELF" : "TOTAL");
			view_grid_column(grid, "ON CPU", VIEW_RIGHT);
		}
	}
	if (has_spread(table))
		spread_columns(grid);
	if (table->calls)
		calls_columns(grid);
	view_grid_column(grid, headings[by], VIEW_LEFT);
	if (!by_library(by)) {
		view_grid_column(grid, "FUNCTION", VIEW_LEFT);
		view_grid_column(grid, by == PROFILE_BY_ADDRESS ? "LINE" : "LIBRARY", VIEW_LEFT);
	}
	for (size_t i = 0; i < table->shown; i++) {
		const struct profile_row *row = &table->tally->rows[i];

		if (shows(table, VIEW_BY_SELF))
			add_figures(grid, table, &row->self, &row->self_margin);
		if (shows(table, VIEW_BY_TOTAL))
			add_figures(grid, table, &row->total, &row->total_margin);
		add_spread(grid, table, row);
		if (table->calls)
			calls_cells(grid, calls_of(table->calls, row->function));
		add_names(grid, table, row);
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
	bool counted = options->by == PROFILE_BY_FUNCTION && profile->counter_count;
	g_autoptr(GArray) calls = counted ? profile_call_rows(profile) : NULL;
	struct table table = { profile, options, profile_tally_new(profile, options->by, scope), 0,
			       calls };

	sort_rows(table.tally, options->order, options->clock);
	table.shown = MIN(table.tally->count, options->limit);
	if (options->format == VIEW_TEXT)
		print_rows_as_text(file, &table, scope);
	else
		print_rows_as_data(file, &table);
	profile_tally_free(table.tally);
}
