/* Finds runs of samples that stay below one call: the sampled estimate of its slow calls.
 *
 * A span starts at the look that saw its stack, and ends at the next that saw another. */
#include "ids.h"
#include "tally.h"

#include <math.h>

/* What holds more of a thread's time than this is its loop, and not a call in it. */
#define LOOP_SHARE 0.9

/* A stay is doubtful if chance alone gives one like it in more recordings than this. */
#define DOUBT 0.05

/* A stay that may go on. */
struct visit {
	uint32_t node, key;
	uint32_t first_span;
	uint64_t before_ns; /* the last look before it */
	uint64_t
		proven_ns; /* by when a stay that surely is long enough has begun and ended in it */
	struct profile_time time;
	uint32_t samples;
};

/* All of the current thread's visits to one library or function. */
struct usage {
	double wall_ns;
	double visits;
};

struct finder {
	const struct profile *profile;
	const struct profile_span *spans;
	uint32_t *next_span; /* of the same thread */
	struct link *links;
	enum profile_by by;
	uint64_t min_ns;
	GHashTable *proofs; /* first span to the end of a sure stay in a function */

	GArray *stays;
	GArray *open, *path;
	struct usage *usages;	  /* by key */
	GArray *used;		  /* keys */
	size_t depth;		  /* how much of `path` is in use */
	uint64_t look_ns, end_ns; /* of its last span */
};

/* The cell that a span counts in, or NULL if a filter drops it. */
static const struct profile_cell *cell_of(const struct finder *finder, uint32_t span)
{
	uint32_t cell = store_of(finder->profile)->cell_of_state[finder->spans[span].cell];

	return cell == PROFILE_NONE ? NULL : &finder->profile->cells[cell];
}

/* A sleep's span has many looks. The time of its last is not kept, so be generous. */
static uint64_t last_look_ns(const struct finder *finder, const struct profile_span *span)
{
	double length_ns = (double)(span->end_ns - span->start_ns);
	double period_ns =
		span->looks ? length_ns / span->looks : 1e9 / MAX(finder->profile->run.rate_hz, 1);

	return span->start_ns + (uint64_t)MAX(length_ns - 2 * period_ns, 0);
}

static void add_stay(struct finder *finder, const struct visit *visit, uint32_t thread)
{
	uint64_t start_ns = finder->spans[visit->first_span].start_ns;
	struct profile_stay stay = {
		.thread = thread,
		.node = visit->node,
		.start_ns = start_ns,
		.length_ns = finder->end_ns - start_ns,
		.least_ns = finder->look_ns - start_ns,
		.most_ns = finder->end_ns - visit->before_ns,
		.time = visit->time,
		.samples = visit->samples,
		.doubtful = visit->proven_ns > finder->end_ns,
		.first_span = visit->first_span,
	};

	/* One look at running code says nothing of how long it ran. */
	if (stay.length_ns >= finder->min_ns && stay.least_ns > 0)
		table_add(finder->stays, &stay);
}

/* Ends the open visits but the first `kept`. Each hands its sums to the one around it. */
static void leave(struct finder *finder, size_t kept, uint32_t thread)
{
	struct visit *open = (struct visit *)finder->open->data;
	uint32_t inner_span = PROFILE_NONE;

	for (size_t i = finder->open->len; i-- > kept;) {
		struct usage *usage = &finder->usages[open[i].key];

		if (usage->visits++ == 0)
			table_add(finder->used, &open[i].key);
		usage->wall_ns += (double)profile_wall_ns(&open[i].time);
		if (open[i].first_span != inner_span)
			add_stay(finder, &open[i], thread);
		inner_span = open[i].first_span;
		if (i > 0) {
			profile_time_add(&open[i - 1].time, &open[i].time);
			open[i - 1].samples += open[i].samples;
			open[i - 1].proven_ns = MIN(open[i - 1].proven_ns, open[i].proven_ns);
		}
	}
	g_array_set_size(finder->open, kept);
}

static bool can_stay_in(const struct finder *finder, uint32_t node)
{
	if (finder->by == PROFILE_BY_LIBRARY)
		return finder->profile->libraries[finder->links[node].key].role ==
		       PROFILE_ROLE_LIBRARY;
	return store_charge(finder->profile, node)->caller == node;
}

/* Sets `path` to the nodes at which the cell's stack enters code outside the runtimes, innermost
 * first. A thread that pauses is back in its loop. */
static void find_path(struct finder *finder, const struct profile_cell *cell)
{
	const struct profile *profile = finder->profile;
	uint32_t node =
		cell && !cell->pause ? store_charge(profile, cell->stack)->caller : PROFILE_NONE;
	size_t count = 0;

	for (; node != PROFILE_NONE; node = finder->links[node].next) {
		if (!finder->links[node].first || !can_stay_in(finder, node))
			continue;
		if (count == finder->path->len)
			g_array_set_size(finder->path, 2 * count + 1);
		g_array_index(finder->path, uint32_t, count++) = node;
	}
	finder->depth = count;
}

/* The same library or function, called from the same place. */
static bool same_call(const struct finder *finder, const struct visit *visit, uint32_t node)
{
	const struct profile_node *nodes = finder->profile->nodes;

	if (visit->key != finder->links[node].key)
		return false;

	/* Inlined code's caller is at another address with each instruction. */
	return nodes[visit->node].parent == nodes[node].parent ||
	       profile_node_frame(finder->profile, node)->inlined;
}

/* When a surely unbroken stretch of the wanted length ends, if one begins with this span. */
static uint64_t proven_end_ns(const struct finder *finder, uint32_t index)
{
	const struct profile_span *span = &finder->spans[index];

	if (span->looks != 1 && span->end_ns - span->start_ns >= finder->min_ns)
		return span->end_ns;
	return (uintptr_t)g_hash_table_lookup(finder->proofs, GUINT_TO_POINTER(index))
		       ?: UINT64_MAX;
}

static void take_span(struct finder *finder, uint32_t index, uint32_t thread)
{
	const struct profile_span *span = &finder->spans[index];
	const uint32_t *path = (const uint32_t *)finder->path->data;
	size_t kept = 0;

	while (kept < MIN(finder->open->len, finder->depth) &&
	       same_call(finder, &g_array_index(finder->open, struct visit, kept),
			 path[finder->depth - 1 - kept]))
		kept++;
	leave(finder, kept, thread);
	g_array_set_size(finder->open, finder->depth);

	struct visit *open = (struct visit *)finder->open->data;

	for (size_t i = kept; i < finder->depth; i++) {
		uint32_t node = path[finder->depth - 1 - i];

		open[i] = (struct visit){ node, finder->links[node].key, index,
					  MIN(finder->look_ns, span->start_ns),
					  .proven_ns = UINT64_MAX };
	}
	finder->look_ns = last_look_ns(finder, span);
	finder->end_ns = span->end_ns;
	if (finder->depth == 0)
		return;

	struct visit *innermost = &open[finder->depth - 1];

	profile_time_add(&innermost->time, &span->time);
	innermost->samples++;
	innermost->proven_ns = MIN(innermost->proven_ns, proven_end_ns(finder, index));
}

/* Drops the thread's loops from its stays, which begin at `first`, and weighs the rest's doubt. */
static void judge(struct finder *finder, size_t first, double thread_ns)
{
	struct profile_stay *stays = (struct profile_stay *)finder->stays->data;
	size_t kept = first;

	for (size_t i = first; i < finder->stays->len; i++) {
		const struct usage *usage = &finder->usages[finder->links[stays[i].node].key];
		double share = usage->wall_ns / thread_ns;

		if (share > LOOP_SHARE)
			continue;
		stays[i].doubtful &=
			usage->visits * pow(share, (double)stays[i].samples - 1) > DOUBT;
		stays[kept++] = stays[i];
	}
	g_array_set_size(finder->stays, kept);
	for (size_t i = 0; i < finder->used->len; i++)
		finder->usages[g_array_index(finder->used, uint32_t, i)] = (struct usage){ 0 };
	g_array_set_size(finder->used, 0);
}

/* Unsampled time is like the time between two samples: it neither proves nor breaks a stay. */
static bool is_seen(const struct finder *finder, uint32_t span)
{
	return store_state(store_of(finder->profile), finder->spans[span].cell)->cause ==
	       PROFILE_SEEN;
}

static void follow_thread(struct finder *finder, uint32_t thread, uint32_t span)
{
	size_t first = finder->stays->len;

	finder->look_ns = UINT64_MAX;
	for (; span != PROFILE_NONE; span = finder->next_span[span]) {
		if (is_seen(finder, span)) {
			find_path(finder, cell_of(finder, span));
			take_span(finder, span, thread);
		}
	}
	leave(finder, 0, thread);
	judge(finder, first, (double)store_thread(store_of(finder->profile), thread)->wall_ns);
}

static int longest_first(gconstpointer a, gconstpointer b)
{
	const struct profile_stay *left = a, *right = b;

	if (left->doubtful != right->doubtful)
		return left->doubtful ? 1 : -1;
	return (left->length_ns < right->length_ns) - (left->length_ns > right->length_ns);
}

static int heaviest_first(gconstpointer a, gconstpointer b)
{
	const struct profile_stay_part *left = a, *right = b;

	return (left->wall_ns < right->wall_ns) - (left->wall_ns > right->wall_ns);
}

static void find_parts(const struct finder *finder, struct profile_stay *stay)
{
	const struct profile *profile = finder->profile;
	g_autoptr(GHashTable) ids = ids_new();
	g_autoptr(GArray) parts = table_new(struct profile_stay_part);
	uint32_t span = stay->first_span;

	for (uint64_t left = stay->samples; left > 0; span = finder->next_span[span]) {
		if (!is_seen(finder, span))
			continue;

		const struct profile_cell *cell = cell_of(finder, span);
		uint32_t charged = profile_charged_node(profile, cell->stack);
		uint32_t id = ids_intern(
			ids, ids_pair(profile_node_frame(profile, charged)->function, cell->wait));

		if (id == parts->len)
			table_add(parts, &(struct profile_stay_part){ cell - profile->cells, 0 });
		g_array_index(parts, struct profile_stay_part, id).wall_ns +=
			profile_wall_ns(&finder->spans[span].time);
		left--;
	}
	g_array_sort(parts, heaviest_first);
	memcpy(stay->parts, parts->data,
	       MIN(parts->len, PROFILE_STAY_PARTS) * sizeof(*stay->parts));
}

static GArray *find_stays(const struct profile *profile, enum profile_by by, uint64_t min_ns,
			  size_t detailed, GHashTable *proofs)
{
	const struct store *store = store_of(profile);
	size_t key_count = MAX(profile->library_count, profile->function_count);
	g_autofree uint32_t *keys = frame_keys(profile, by);
	g_autofree struct link *links = link_nodes(profile, keys, key_count);
	g_autofree uint32_t *first_span = ids_none(profile->thread_count);
	g_autofree uint32_t *next_span = g_new(uint32_t, store->history->len);
	g_autofree struct usage *usages = g_new0(struct usage, key_count);
	g_autoptr(GArray) open = table_new(struct visit);
	g_autoptr(GArray) path = table_new(uint32_t);
	g_autoptr(GArray) used = table_new(uint32_t);
	struct finder finder = {
		.profile = profile,
		.spans = (const struct profile_span *)store->history->data,
		.next_span = next_span,
		.links = links,
		.by = by,
		.min_ns = min_ns,
		.proofs = proofs,
		.stays = table_new(struct profile_stay),
		.open = open,
		.path = path,
		.usages = usages,
		.used = used,
	};

	for (size_t i = store->history->len; i-- > 0;) {
		uint32_t *first = &first_span[store_state(store, finder.spans[i].cell)->thread];

		next_span[i] = *first;
		*first = i;
	}
	for (size_t i = 0; i < profile->thread_count; i++)
		if (store_thread(store, i)->cell_count)
			follow_thread(&finder, i, first_span[i]);
	g_array_sort(finder.stays, longest_first);
	for (size_t i = 0; i < MIN(finder.stays->len, detailed); i++)
		find_parts(&finder, &g_array_index(finder.stays, struct profile_stay, i));
	return finder.stays;
}

GArray *profile_stays(const struct profile *profile, enum profile_by by, uint64_t min_ns,
		      size_t detailed)
{
	g_autoptr(GHashTable) proofs = ids_new();

	/* A few samples in a busy library prove little, but not so in one rare function of it. */
	if (by == PROFILE_BY_LIBRARY) {
		g_autoptr(GArray) inner =
			find_stays(profile, PROFILE_BY_FUNCTION, min_ns, 0, proofs);

		for (size_t i = 0; i < inner->len; i++) {
			const struct profile_stay *stay =
				&g_array_index(inner, struct profile_stay, i);

			if (!stay->doubtful)
				g_hash_table_insert(proofs, GUINT_TO_POINTER(stay->first_span),
						    (gpointer)(stay->start_ns + stay->length_ns));
		}
	}
	return find_stays(profile, by, min_ns, detailed, proofs);
}
