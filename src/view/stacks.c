/* The selected stacks and spans, arranged for the views that walk all of them. */
#include <stacktally/view.h>

static void weigh_nodes(const struct profile *profile, struct view_stacks *stacks)
{
	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct profile_cell *cell = &profile->cells[i];
		struct view_weight weight = { cell->time, cell->samples };

		view_weight_add(&stacks->self[cell->stack], &weight);
		view_weight_add(&stacks->sum, &weight);
		stacks->sizes[cell->stack] = 1;
	}
	for (size_t node = profile->node_count; node-- > 0;) {
		uint32_t parent = profile->nodes[node].parent;

		view_weight_add(&stacks->total[node], &stacks->self[node]);
		if (stacks->sizes[node] == 0 || parent == PROFILE_NONE)
			continue;
		view_weight_add(&stacks->total[parent], &stacks->total[node]);
		stacks->sizes[parent] = MAX(stacks->sizes[parent], 1) + stacks->sizes[node];
	}
}

static void order_nodes(const struct profile *profile, struct view_stacks *stacks)
{
	/* By node: the place of its next child. */
	g_autofree uint32_t *next = g_new(uint32_t, profile->node_count);

	for (size_t node = 0; node < profile->node_count; node++) {
		uint32_t parent = profile->nodes[node].parent;
		uint32_t *place = parent == PROFILE_NONE ? &stacks->count : &next[parent];

		if (stacks->sizes[node] == 0)
			continue;
		stacks->order[*place] = node;
		next[node] = *place + 1;
		*place += stacks->sizes[node];
	}
}

struct view_stacks *view_stacks_new(const struct profile *profile)
{
	struct view_stacks *stacks = g_new0(struct view_stacks, 1);

	stacks->order = g_new(uint32_t, profile->node_count);
	stacks->sizes = g_new0(uint32_t, profile->node_count);
	stacks->self = g_new0(struct view_weight, profile->node_count);
	stacks->total = g_new0(struct view_weight, profile->node_count);
	weigh_nodes(profile, stacks);
	order_nodes(profile, stacks);
	return stacks;
}

void view_stacks_free(struct view_stacks *stacks)
{
	g_free(stacks->order);
	g_free(stacks->sizes);
	g_free(stacks->self);
	g_free(stacks->total);
	g_free(stacks);
}

GArray *view_stack_path(const struct profile *profile, uint32_t stack)
{
	GArray *path = g_array_new(false, false, sizeof(uint32_t));
	size_t depth = 0;

	for (uint32_t node = stack; node != PROFILE_NONE; node = profile->nodes[node].parent)
		depth++;
	g_array_set_size(path, depth);
	for (uint32_t node = stack; node != PROFILE_NONE; node = profile->nodes[node].parent)
		g_array_index(path, uint32_t, --depth) = profile->nodes[node].frame;
	return path;
}

struct view_lane *view_lanes(const struct profile *profile)
{
	/* One block: the lanes, then the pointers that they share out. */
	struct view_lane *lanes =
		g_malloc0(profile->thread_count * sizeof(struct view_lane) +
			  profile->span_count * sizeof(struct profile_span *) + 1);
	const struct profile_span **unused = (void *)(lanes + profile->thread_count);

	for (size_t i = 0; i < profile->span_count; i++)
		lanes[profile->cells[profile->spans[i].cell].thread].count++;
	for (size_t thread = 0; thread < profile->thread_count; thread++) {
		lanes[thread].spans = unused;
		unused += lanes[thread].count;
		lanes[thread].count = 0;
	}
	for (size_t i = 0; i < profile->span_count; i++) {
		const struct profile_span *span = &profile->spans[i];
		struct view_lane *lane = &lanes[profile->cells[span->cell].thread];

		lane->spans[lane->count++] = span;
		profile_time_add(&lane->time, &span->time);
	}
	return lanes;
}
