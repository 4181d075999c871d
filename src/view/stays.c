/* report --slow */
#include "report.h"

/* The functions from the stay's call to the one that a part's time is charged to. Free it. */
static char *part_stack(const struct profile *profile, enum profile_by by,
			const struct profile_stay *stay, const struct profile_cell *cell)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	GString *stack = g_string_new(NULL);
	size_t count = 0;

	for (uint32_t node = profile_charged_node(profile, cell->stack); node != PROFILE_NONE;
	     node = profile->nodes[node].parent) {
		const char *name = profile_node_function(profile, node)->name;

		if (names->len == 0 || names->pdata[names->len - 1] != name)
			g_ptr_array_add(names, (gpointer)name);
		if (profile_node_id(profile, by, node) == profile_node_id(profile, by, stay->node))
			count = names->len;
	}
	while (count-- > 0)
		g_string_append_printf(stack, "%s%s", (const char *)names->pdata[count],
				       count ? " > " : "");
	return g_string_free(stack, FALSE);
}

static char *part_state(const struct profile *profile, const struct profile_cell *cell)
{
	return cell->wait == PROFILE_NONE ? g_strdup("running")
					  : profile_wait_text(&profile->waits[cell->wait]);
}

static json_t *parts_json(const struct profile *profile, enum profile_by by,
			  const struct profile_stay *stay)
{
	json_t *parts = json_array();

	for (size_t i = 0; i < PROFILE_STAY_PARTS && stay->parts[i].wall_ns; i++) {
		const struct profile_cell *cell = &profile->cells[stay->parts[i].cell];
		g_autofree char *stack = part_stack(profile, by, stay, cell);
		g_autofree char *state = part_state(profile, cell);

		json_array_append_new(parts, json_pack("{so ss ss}", "wall_s",
						       json_seconds((double)stay->parts[i].wall_ns),
						       "stack", stack, "state", state));
	}
	return parts;
}

static json_t *stay_json(const struct profile *profile, const struct view_options *options,
			 const struct profile_stay *stay)
{
	const struct profile_thread *thread = &profile->threads[stay->thread];
	json_t *row = json_object(), *parts = parts_json(profile, options->by, stay);
	const struct {
		const char *key;
		uint64_t ns;
	} times[] = {
		{ "start_s", stay->start_ns },		{ "length_s", stay->length_ns },
		{ "least_s", stay->least_ns },		{ "most_s", stay->most_ns },
		{ "cpu_s", stay->time.cpu_ns },		{ "runnable_s", stay->time.runnable_ns },
		{ "blocked_s", stay->time.blocked_ns },
	};

	json_add_name(row, profile, options->by, profile_node_id(profile, options->by, stay->node));
	for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
		json_object_set_new(row, times[i].key, json_seconds((double)times[i].ns));
	json_object_update_new(
		row, json_pack("{sI sb ss si si sO? sO?}", "samples", (json_int_t)stay->samples,
			       "doubtful", stay->doubtful, "thread", thread->name, "tid",
			       thread->tid, "pid", profile->processes[thread->process].pid, "stack",
			       json_object_get(json_array_get(parts, 0), "stack"), "state",
			       json_object_get(json_array_get(parts, 0), "state")));
	if (options->format == VIEW_JSON)
		json_object_set(row, "stacks", parts);
	json_decref(parts);
	return row;
}

static void print_stay(const struct view_output *out, const struct profile *profile,
		       enum profile_by by, const struct profile_stay *stay)
{
	const struct profile_thread *thread = &profile->threads[stay->thread];
	uint32_t id = profile_node_id(profile, by, stay->node);
	const char *home = id_home(profile, by, id);

	view_paragraph(out, stay->doubtful ? VIEW_DIM : VIEW_BOLD,
		       "%s%s in %s%s%s (%s to %s), at %.3f s in thread %d \"%s\"",
		       stay->doubtful ? "? " : "", view_duration((double)stay->length_ns).text,
		       id_label(profile, by, id), *home ? " of " : "", home,
		       view_duration((double)stay->least_ns).text,
		       view_duration((double)stay->most_ns).text, (double)stay->start_ns / 1e9,
		       thread->tid, thread->name);
	for (size_t i = 0; i < PROFILE_STAY_PARTS && stay->parts[i].wall_ns; i++) {
		const struct profile_cell *cell = &profile->cells[stay->parts[i].cell];
		g_autofree char *stack = part_stack(profile, by, stay, cell);
		g_autofree char *state = part_state(profile, cell);

		view_paragraph(out, VIEW_PLAIN, "    %.0f%%  %s: %s",
			       100 * (double)stay->parts[i].wall_ns /
				       (double)profile_wall_ns(&stay->time),
			       stack, state);
	}
}

/* The stays of one library or function. */
struct offender {
	uint32_t id;
	size_t sure, doubtful;
	uint64_t longest_ns; /* of the sure ones, if there are any */
};

/* So that one library's many stays do not push another's off the list. */
static void print_offenders(const struct view_output *out, const struct profile *profile,
			    const struct view_options *options, const GArray *stays)
{
	g_autoptr(GPtrArray) offenders = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
	struct view_grid *grid = view_grid_new();

	for (size_t i = 0; i < stays->len; i++) {
		const struct profile_stay *stay = &g_array_index(stays, struct profile_stay, i);
		uint32_t id = profile_node_id(profile, options->by, stay->node);
		struct offender *offender = g_hash_table_lookup(by_id, GUINT_TO_POINTER(id));

		if (!offender) {
			offender = g_new(struct offender, 1);
			*offender = (struct offender){ id, 0, 0, stay->length_ns };
			g_ptr_array_add(offenders, offender);
			g_hash_table_insert(by_id, GUINT_TO_POINTER(id), offender);
		}
		++*(stay->doubtful ? &offender->doubtful : &offender->sure);
	}
	view_grid_column(grid, "STAYS", VIEW_RIGHT);
	view_grid_column(grid, "DOUBTFUL", VIEW_RIGHT);
	view_grid_column(grid, "LONGEST", VIEW_RIGHT);
	view_grid_column(grid, options->by == PROFILE_BY_FUNCTION ? "FUNCTION" : "LIBRARY",
			 VIEW_LEFT);
	view_grid_column(grid, "LIBRARY", VIEW_LEFT);
	for (size_t i = 0; i < MIN(offenders->len, options->limit); i++) {
		const struct offender *offender = offenders->pdata[i];

		view_grid_cell(grid, VIEW_PLAIN, "%zu", offender->sure);
		view_grid_cell(grid, VIEW_DIM, "%.0zu", offender->doubtful);
		time_cell(grid, (double)offender->longest_ns);
		view_grid_cell(grid, VIEW_CYAN, "%s", id_label(profile, options->by, offender->id));
		view_grid_cell(grid, VIEW_PLAIN, "%s", id_home(profile, options->by, offender->id));
	}
	view_grid_print(grid, out);
	fputc('\n', out->file);
}

static void print_as_text(FILE *file, const struct profile *profile,
			  const struct view_options *options, const GArray *stays, uint64_t min_ns)
{
	struct view_output out = view_output(file);
	size_t shown = MIN(stays->len, options->limit);
	double period_ns = (double)profile->recorded_ns / (double)MAX(profile->progress.ticks, 1);

	print_overview(&out, profile);
	view_paragraph(&out, VIEW_DIM,
		       "Unbroken stays of %s or more, estimated from samples %s apart.",
		       view_duration((double)min_ns).text, view_duration(period_ns).text);
	fputc('\n', file);
	if (shown)
		print_offenders(&out, profile, options, stays);
	else
		view_paragraph(&out, VIEW_PLAIN, "None was seen%s.",
			       options->by == PROFILE_BY_LIBRARY
				       ? " in a library. Try --by function"
				       : "");
	for (size_t i = 0; i < shown; i++)
		print_stay(&out, profile, options->by,
			   &g_array_index(stays, struct profile_stay, i));
	print_omissions(&out, profile, PROFILE_ALL_THREADS, stays->len - shown);
	if (shown && g_array_index(stays, struct profile_stay, stays->len - 1).doubtful)
		view_paragraph(
			&out, VIEW_DIM,
			"A doubtful stay (?) may be several calls. Record with a higher -F to tell.");
	print_caveats(&out, profile);
}

void view_slow(FILE *file, const struct profile *profile, const struct view_options *options,
	       uint64_t min_ns)
{
	g_autoptr(GArray) stays = profile_stays(profile, options->by, min_ns, options->limit);

	if (options->format == VIEW_TEXT) {
		print_as_text(file, profile, options, stays, min_ns);
		return;
	}

	json_t *rows = json_array();

	for (size_t i = 0; i < MIN(stays->len, options->limit); i++)
		json_array_append_new(
			rows,
			stay_json(profile, options, &g_array_index(stays, struct profile_stay, i)));
	print_data(file, options->format, view_summary_json(profile), rows);
}
