/* Where in a function its time goes: the sums by line and by address. */
#include "annotate.h"

/* Callees with less of the function's time get no row. */
#define LEAST_CALLEE_SHARE 0.005
#define MAX_CALLEES 5

/* ---- Finding functions ---- */

/* Marks the functions that hold the address that `name` gives, if it gives one. */
static void match_address(const struct profile *profile, const char *name, bool *matches)
{
	const char *plus = g_strrstr(name, "+0x");
	uint64_t address;

	if (!plus || !g_ascii_string_to_unsigned(plus + 3, 16, 0, UINT64_MAX, &address, NULL))
		return;

	g_autofree char *library = g_strndup(name, plus - name);

	for (size_t i = 0; i < profile->frame_count; i++) {
		const struct profile_frame *frame = &profile->frames[i];

		if (!frame->inlined && address >= frame->start && address < frame->end &&
		    profile_library_matches(profile, profile->functions[frame->function].library,
					    library))
			matches[frame->function] = true;
	}
}

GArray *view_find_functions(const struct profile *profile, const char *name)
{
	struct profile_tally *tally =
		profile_tally_new(profile, PROFILE_BY_FUNCTION, PROFILE_ALL_THREADS);
	g_autofree bool *holds_address = g_new0(bool, profile->function_count);
	GArray *functions = g_array_new(false, false, sizeof(uint32_t));

	match_address(profile, name, holds_address);
	for (const struct profile_row *row = tally->rows; row < tally->rows + tally->count; row++)
		if (profile->libraries[row->library].role != PROFILE_ROLE_MARKER &&
		    (holds_address[row->function] ||
		     profile_function_matches(profile, row->function, name)))
			g_array_append_val(functions, row->function);
	profile_tally_free(tally);
	return functions;
}

/* ---- Counting ---- */

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int by_line(const void *left, const void *right)
{
	const struct profile_frame *a = left, *b = right;

	return compare(a->function, b->function) ?: compare(a->file, b->file) ?: compare(a->line, b->line);
}

static int by_address(const void *left, const void *right)
{
	const struct profile_frame *a = left, *b = right;

	return compare(a->address, b->address);
}

static int by_wall_time(const void *left, const void *right)
{
	const struct callee *a = left, *b = right;

	return compare(profile_wall_ns(&b->total), profile_wall_ns(&a->total));
}

/* One stack, which counts once in each spot and callee however deeply it recurses. */
struct visit {
	uint32_t stack;
	const struct profile_time *time;
};

static void count_once(struct profile_time *sum, uint32_t *counted, const struct visit *visit)
{
	if (*counted != visit->stack)
		profile_time_add(sum, visit->time);
	*counted = visit->stack;
}

static struct callee *callee_of(struct spot *spot, const struct profile_frame *frame)
{
	struct callee added = { frame->function, frame->inlined, { 0 }, PROFILE_NONE };

	for (size_t i = 0; i < spot->callees->len; i++)
		if (g_array_index(spot->callees, struct callee, i).function == frame->function)
			return &g_array_index(spot->callees, struct callee, i);
	g_array_append_val(spot->callees, added);
	return &g_array_index(spot->callees, struct callee, spot->callees->len - 1);
}

/* `callee` is NULL where the stack ends. */
static void count_spot(GTree *spots, const struct profile_frame *frame,
		       const struct profile_frame *callee, const struct visit *visit)
{
	struct spot *spot = g_tree_lookup(spots, frame);

	if (!spot) {
		spot = g_new0(struct spot, 1);
		spot->frame = frame;
		spot->counted = PROFILE_NONE;
		spot->callees = g_array_new(false, false, sizeof(struct callee));
		g_tree_insert(spots, (void *)frame, spot);
	}
	count_once(&spot->total, &spot->counted, visit);
	if (callee) {
		struct callee *sum = callee_of(spot, callee);

		count_once(&sum->total, &sum->counted, visit);
	} else {
		profile_time_add(&spot->self, visit->time);
	}
}

/* Counts each occurrence of the function, and the frames that are inlined into it. */
static void count_stack(const struct annotation *annotation, GTree *lines, GTree *addresses,
			const struct visit *visit)
{
	const struct profile *profile = annotation->profile;
	g_autoptr(GArray) path = view_stack_path(profile, visit->stack);
	bool inside = false;

	for (size_t i = 0; i < path->len; i++) {
		const uint32_t *ids = &g_array_index(path, uint32_t, i);
		const struct profile_frame *frame = &profile->frames[ids[0]];
		const struct profile_frame *next =
			i + 1 < path->len ? &profile->frames[ids[1]] : NULL;

		inside = frame->function == annotation->function || (inside && frame->inlined);
		if (!inside)
			continue;
		count_spot(lines, frame, next, visit);
		if (!next || !next->inlined)
			count_spot(addresses, frame, next, visit);
	}
}

static void free_spot(void *data)
{
	struct spot *spot = data;

	g_array_unref(spot->callees);
	g_free(spot);
}

static GPtrArray *list_spots(GTree *spots)
{
	GPtrArray *list = g_ptr_array_new_with_free_func(free_spot);

	for (GTreeNode *node = g_tree_node_first(spots); node; node = g_tree_node_next(node))
		g_ptr_array_add(list, g_tree_node_value(node));
	return list;
}

static void count(struct annotation *annotation, const struct view_stacks *stacks)
{
	const struct profile *profile = annotation->profile;
	g_autoptr(GTree) lines = g_tree_new(by_line);
	g_autoptr(GTree) addresses = g_tree_new(by_address);
	size_t inside_until = 0;

	for (size_t place = 0; place < stacks->count; place++) {
		uint32_t node = stacks->order[place];
		const struct view_weight *weight = &stacks->self[node];

		if (profile_node_frame(profile, node)->function == annotation->function)
			inside_until = MAX(inside_until, place + stacks->sizes[node]);
		if (place >= inside_until || profile_wall_ns(&weight->time) == 0)
			continue;
		view_weight_add(&annotation->total, weight);
		count_stack(annotation, lines, addresses, &(struct visit){ node, &weight->time });
	}
	annotation->lines = list_spots(lines);
	annotation->addresses = list_spots(addresses);
}

/* ---- Rows ---- */

struct view_grid *annotation_grid(const char *heading)
{
	struct view_grid *grid = view_grid_new();

	view_grid_column(grid, "WALL", VIEW_RIGHT);
	view_grid_column(grid, "CPU", VIEW_RIGHT);
	view_grid_column(grid, "SELF", VIEW_RIGHT);
	view_grid_column(grid, heading, VIEW_RIGHT);
	view_grid_column(grid, "", VIEW_LEFT);
	return grid;
}

static void share_cell(struct view_grid *grid, enum view_style style, uint64_t ns, double all_ns)
{
	view_grid_cell(grid, style, "%s", view_percent(ns, all_ns).text);
}

static void callee_rows(const struct annotation *annotation, struct view_grid *grid,
			const struct spot *spot, int indent)
{
	const struct profile *profile = annotation->profile;
	double all_ns = profile_wall_ns(&annotation->total.time);

	g_array_sort(spot->callees, by_wall_time);
	for (size_t i = 0; i < MIN(spot->callees->len, MAX_CALLEES); i++) {
		const struct callee *callee = &g_array_index(spot->callees, struct callee, i);
		uint64_t ns = profile_wall_ns(&callee->total);
		bool abroad = profile->functions[callee->function].library !=
			      profile->functions[annotation->function].library;
		const char *home = callee->inlined ? "inlined"
				   : abroad	   ? function_home(profile, callee->function)
						   : "";

		if (ns < LEAST_CALLEE_SHARE * all_ns)
			break;
		for (int column = 0; column < 4; column++)
			view_grid_cell(grid, VIEW_PLAIN, "%s", "");
		view_grid_cell(grid, VIEW_CYAN, "%*s-> %s in %s%s%s", indent, "",
			       view_percent(ns, all_ns).text,
			       profile->functions[callee->function].name, *home ? ", " : "", home);
	}
}

void annotation_row(const struct annotation *annotation, struct view_grid *grid,
		    const struct spot *spot, const char *place, const char *text)
{
	double all_ns = profile_wall_ns(&annotation->total.time);
	uint64_t ns = spot ? profile_wall_ns(&spot->total) : 0;
	enum view_style style = ns >= all_ns / 10    ? VIEW_RED
				: ns >= all_ns / 100 ? VIEW_YELLOW
						     : VIEW_PLAIN;

	if (spot) {
		share_cell(grid, style, ns, all_ns);
		share_cell(grid, VIEW_PLAIN, spot->total.cpu_ns, all_ns);
		share_cell(grid, VIEW_PLAIN, profile_wall_ns(&spot->self), all_ns);
	} else {
		for (int column = 0; column < 3; column++)
			view_grid_cell(grid, VIEW_PLAIN, "%s", "");
	}
	view_grid_cell(grid, VIEW_DIM, "%s", place);
	view_grid_cell(grid, spot ? VIEW_BOLD : VIEW_PLAIN, "%s", text);
	if (spot)
		callee_rows(annotation, grid, spot, strspn(text, " ") + 2);
}

void annotation_data(const struct annotation *annotation, const struct spot *spot, json_t *address,
		     const char *text, const char *problem)
{
	const struct profile *profile = annotation->profile;
	const struct profile_frame *frame = spot->frame;
	bool has_line = frame->file != PROFILE_NONE;
	json_t *row = json_object();

	json_add_name(row, profile, PROFILE_BY_FUNCTION, frame->function);
	json_object_update_new(row,
			       json_pack("{ss ss? so? so? ss? ss?}", "within",
					 profile->functions[annotation->function].name, "file",
					 has_line ? profile->files[frame->file].path : NULL, "line",
					 has_line ? json_integer(frame->line) : NULL, "address",
					 address, "text", text, "problem", problem));
	json_add_times(row, &spot->self, &spot->total);
	json_array_append_new(annotation->rows, row);
}

/* ---- The view ---- */

static void print_heading(const struct annotation *annotation)
{
	const struct profile *profile = annotation->profile;
	const struct profile_time *time = &annotation->total.time;
	const char *home = function_home(profile, annotation->function);

	view_paragraph(&annotation->out, VIEW_BOLD, "%s%s%s",
		       profile->functions[annotation->function].name, *home ? " in " : "", home);
	view_paragraph(
		&annotation->out, VIEW_PLAIN,
		"%s of wall time, %s of it CPU, from %s sample%s. Percentages are of that wall time.",
		view_duration(profile_wall_ns(time)).text,
		time->cpu_ns ? view_duration(time->cpu_ns).text : "none",
		view_count(annotation->total.samples).text,
		annotation->total.samples == 1 ? "" : "s");
}

static bool has_lines(const struct annotation *annotation)
{
	for (size_t i = 0; i < annotation->lines->len; i++)
		if (((struct spot *)annotation->lines->pdata[i])->frame->file != PROFILE_NONE)
			return true;
	return false;
}

void view_annotate(FILE *file, const struct profile *profile, const GArray *functions,
		   const struct view_annotate_options *options)
{
	g_autoptr(view_stacks) stacks = view_stacks_new(profile);
	json_t *rows = options->format == VIEW_TEXT ? NULL : json_array();

	for (size_t i = 0; i < functions->len; i++) {
		struct annotation annotation = { .profile = profile,
						 .options = options,
						 .function = g_array_index(functions, uint32_t, i),
						 .out = view_output(file),
						 .rows = rows };

		count(&annotation, stacks);
		if (!rows) {
			fputs(i ? "\n\n" : "", file);
			print_heading(&annotation);
		}
		if (has_lines(&annotation))
			annotate_source(&annotation);
		if (options->instructions || !has_lines(&annotation))
			annotate_instructions(&annotation);
		g_ptr_array_unref(annotation.lines);
		g_ptr_array_unref(annotation.addresses);
	}
	if (rows)
		print_data(file, options->format, view_summary_json(profile), rows);
}
