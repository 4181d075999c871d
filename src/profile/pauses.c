/* Tells a thread's waiting for work from the waiting that its work causes. */
#include "store.h"

/* A thread that spends this share of its time in one wait is parked there. */
#define PARKED_SHARE 0.9

/* Whether the code that `stack` is charged to was called by no other library but a runtime. */
static bool is_outermost(const struct profile *profile, uint32_t stack)
{
	uint32_t node = store_charge(profile, stack)->caller;
	uint32_t library = PROFILE_NONE;

	while (node != PROFILE_NONE) {
		uint32_t parent = profile->nodes[node].parent;

		if (library != PROFILE_NONE &&
		    profile_node_function(profile, node)->library != library)
			return false;
		library = profile_node_function(profile, node)->library;
		node = parent == PROFILE_NONE ? parent : store_charge(profile, parent)->caller;
	}
	return true;
}

static bool is_pause(const struct profile *profile, const struct profile_cell *cell, double share)
{
	if (cell->cause != PROFILE_SEEN ||
	    profile_parallel_wait(profile, cell->stack) != PROFILE_NONE)
		return false;

	enum proc_wait_kind kind = profile->waits[cell->wait].kind;
	bool paces =
		kind == PROC_WAIT_SLEEP || kind == PROC_WAIT_EVENTS || kind == PROC_WAIT_SIGNAL;
	bool parks = kind == PROC_WAIT_CHILD || kind == PROC_WAIT_FUTEX;

	return (paces || (parks && share >= PARKED_SHARE)) && is_outermost(profile, cell->stack);
}

void store_mark_pauses(struct store *store)
{
	const struct profile *profile = &store->profile;
	struct profile_cell *cells = (struct profile_cell *)store->cells->data;
	g_autofree double *blocked_ns = g_new0(double, profile->node_count);

	for (size_t first = 0, end = 0; first < profile->cell_count; first = end) {
		double thread_ns = (double)store_thread(store, cells[first].thread)->wall_ns;

		for (; end < profile->cell_count && cells[end].thread == cells[first].thread; end++)
			if (cells[end].wait != PROFILE_NONE)
				blocked_ns[cells[end].stack] += (double)cells[end].time.blocked_ns;
		for (size_t i = first; i < end; i++)
			cells[i].pause = cells[i].wait != PROFILE_NONE &&
					 is_pause(profile, &cells[i],
						  blocked_ns[cells[i].stack] / MAX(thread_ns, 1));
		for (size_t i = first; i < end; i++)
			if (cells[i].wait != PROFILE_NONE)
				blocked_ns[cells[i].stack] = 0;
	}
}
