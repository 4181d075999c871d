/* What each library costs: the summary's view of the time. */
#include "ids.h"
#include "tally.h"

/* The rows after those of the libraries. */
enum {
	ROW_IDLE,
	ROW_MPI,
	ROW_OPENMP,
	EXTRA_ROWS,
};

struct costs {
	struct counter *counter;
	const struct profile *profile;
	struct link *links;
	bool *pauses;
};

/* The row whose self time the cell is, and the node that stands for the cell there. */
static uint32_t owner(const struct costs *costs, size_t cell, uint32_t *node)
{
	const struct profile *profile = costs->profile;
	uint32_t stack = profile->cells[cell].stack;
	uint32_t entry = profile_parallel_wait(profile, stack);

	*node = MIN(profile_charged_node(profile, stack), entry);
	if (entry != PROFILE_NONE) {
		bool mpi = profile_node_library(profile, entry)->role == PROFILE_ROLE_MPI;

		return profile->library_count + (mpi ? ROW_MPI : ROW_OPENMP);
	}
	return costs->pauses[cell] ? profile->library_count + ROW_IDLE : costs->links[*node].key;
}

static void add_rows(const struct costs *costs)
{
	static const char *const names[] = { "[idle]", "[MPI wait]", "[OpenMP wait]" };

	for (size_t i = 0; i < costs->profile->library_count + EXTRA_ROWS; i++) {
		struct profile_row *row =
			counter_row(costs->counter, counter_add_row(costs->counter));
		size_t extra = i - costs->profile->library_count;

		if (i < costs->profile->library_count) {
			row->name = costs->profile->libraries[i].name;
			row->library = i;
		} else {
			row->name = names[extra];
			row->kind = extra == ROW_IDLE ? PROFILE_ROW_IDLE : PROFILE_ROW_PARALLEL;
		}
	}
}

static void count_cell(const struct costs *costs, size_t cell)
{
	const struct profile *profile = costs->profile;
	uint32_t node;
	uint32_t row = owner(costs, cell, &node);

	counter_add(costs->counter, row);
	if (row >= profile->library_count)
		return;
	for (; node != PROFILE_NONE; node = costs->links[node].next) {
		const struct link *link = &costs->links[node];

		if (link->first && link->key != row &&
		    profile->libraries[link->key].role == PROFILE_ROLE_LIBRARY)
			counter_add_total(costs->counter, link->key);
	}
}

/* ---- The hottest place of each row ---- */

enum place_kind {
	PLACE_FUNCTION,
	PLACE_FRAME,  /* in the hottest function */
	PLACE_HELPER, /* the library that the hottest function's stacks end in */
};

static uint32_t place_of(const struct costs *costs, enum place_kind kind,
			 const struct profile_row *row, uint32_t node, uint32_t stack)
{
	const struct profile *profile = costs->profile;
	uint32_t function = profile_node_frame(profile, node)->function;
	uint32_t innermost = costs->links[stack].key;

	if (kind == PLACE_FUNCTION)
		return function;
	if (function != row->function)
		return PROFILE_NONE;
	if (kind == PLACE_FRAME)
		return profile->nodes[node].frame;
	return innermost == costs->links[node].key ? PROFILE_NONE : innermost;
}

struct place {
	uint32_t id;
	double ns;
};

/* Each row's heaviest place of one kind. Free it. */
static struct place *heaviest(const struct costs *costs, enum place_kind kind,
			      enum profile_scope scope)
{
	const struct profile *profile = costs->profile;
	struct place *best = g_new0(struct place, profile->library_count + EXTRA_ROWS);
	g_autoptr(GHashTable) ids = ids_new();
	g_autoptr(GArray) sums = table_new(double);

	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct profile_cell *cell = &profile->cells[i];
		uint32_t node;
		uint32_t row = owner(costs, i, &node);
		uint32_t id =
			place_of(costs, kind, counter_row(costs->counter, row), node, cell->stack);

		/* It goes without saying that blocked time is spent in libc. */
		if (id == PROFILE_NONE || !scope_has(profile, scope, cell->thread) ||
		    (kind == PLACE_HELPER && cell->wait != PROFILE_NONE))
			continue;

		uint32_t index = ids_intern(ids, ids_pair(row, id));

		if (index == sums->len)
			g_array_set_size(sums, index + 1);

		double ns = g_array_index(sums, double, index) +=
			(double)profile_wall_ns(&cell->time);

		if (ns > best[row].ns)
			best[row] = (struct place){ id, ns };
	}
	return best;
}

static void find_hottest(const struct costs *costs, enum profile_scope scope)
{
	size_t count = costs->profile->library_count + EXTRA_ROWS;
	g_autofree struct place *functions = heaviest(costs, PLACE_FUNCTION, scope);

	for (size_t i = 0; i < count; i++)
		if (functions[i].ns > 0)
			counter_row(costs->counter, i)->function = functions[i].id;

	g_autofree struct place *frames = heaviest(costs, PLACE_FRAME, scope);
	g_autofree struct place *helpers = heaviest(costs, PLACE_HELPER, scope);

	for (size_t i = 0; i < count; i++) {
		struct profile_row *row = counter_row(costs->counter, i);

		if (frames[i].ns > 0)
			row->frame = frames[i].id;
		if (helpers[i].ns > 0) {
			row->helper = helpers[i].id;
			row->helper_share = helpers[i].ns / functions[i].ns;
		}
	}
}

void count_costs(struct counter *counter, const struct profile *profile, enum profile_scope scope)
{
	g_autofree uint32_t *keys = frame_keys(profile, PROFILE_BY_LIBRARY);
	g_autofree struct link *links = link_nodes(profile, keys, profile->library_count);
	g_autofree bool *pauses = find_pauses(profile);
	struct costs costs = { counter, profile, links, pauses };

	add_rows(&costs);
	for (size_t i = 0; i < profile->cell_count; i++)
		if (counter_take(counter, &profile->cells[i]))
			count_cell(&costs, i);
	find_hottest(&costs, scope);
}
