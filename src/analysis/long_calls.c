/* A span starts at the look that saw its stack, and ends at the next that saw another. */
#include "links.h"

#include <math.h>
#include <stacktally/analysis/long_calls.h>
#include <stacktally/base/number_map.h>
#include <stacktally/base/parallel.h>

/* A function with more of a thread's time than this is its main loop, and no long call. */
#define LOOP_SHARE 0.9

/* A call is uncertain if chance alone gives one like it in more recordings than this. */
#define MAX_CHANCE 0.01

/* Where a stack first enters one library or function. */
struct entry {
	uint32_t key;
	uint32_t from; /* the calling node; PROFILE_NONE for inlined code */
	uint32_t node;
};

/* A stack's entries, outermost first. */
struct path {
	uint32_t first, length;
};

/* One span of a thread. */
struct step {
	uint32_t span, cell;
	struct path path; /* empty if a filter drops the cell */
};

/* How far a thread has got. */
struct position {
	struct profile_time time;
	uint64_t samples;
	uint64_t look_ns; /* the last so far */
};

/* A call that may go on. */
struct visit {
	uint32_t node, first_span;
	struct position before;
};

/* One thread's use of one library or function. */
struct usage {
	uint32_t thread;
	double wall_ns, samples;
};

struct finder {
	const struct profile *profile;
	const struct profile_span *spans;
	uint32_t *first_span, *next_span; /* by thread and by span; seen ones only */
	uint64_t min_ns;
	enum profile_by by;

	struct path *paths; /* by cell */
	GArray *entries, *calls;
	uint32_t *scratch; /* room for a node of each key, and one more */

	/* The current thread. */
	uint32_t thread;
	struct position position;
	uint32_t proven_span; /* 1 more than the latest long sleep, or 0 */
	GArray *steps;	      /* followed by FETCH_AHEAD empty ones */
	GArray *open;
};

/* The cell that a span counts in, or NULL if a filter drops it. */
static const struct profile_cell *cell_of(const struct finder *finder, uint32_t span)
{
	uint32_t cell = finder->profile->cell_of_state[finder->spans[span].cell];

	return cell == PROFILE_NONE ? NULL : &finder->profile->cells[cell];
}

/* ---- Paths ---- */

static bool can_be_long_call(const struct profile *profile, enum profile_by by,
			     const struct link *links, uint32_t node)
{
	if (by == PROFILE_BY_LIBRARY)
		return profile->libraries[links[node].key].role == PROFILE_ROLE_LIBRARY;
	fetch_next_stacks(&profile->charges[node]);
	return profile->charges[node].caller == node;
}

static struct path trace_path(struct finder *finder, const struct link *links, uint32_t innermost)
{
	const struct profile *profile = finder->profile;
	struct path path = { finder->entries->len, 0 };
	size_t count = 0;

	for (uint32_t node = innermost; node != PROFILE_NONE; node = link_next(links, node)) {
		finder->scratch[count] = node;
		count += links[node].first & can_be_long_call(profile, finder->by, links, node);
	}
	path.length = count;

	struct entry *entry = &g_array_index(g_array_set_size(finder->entries, path.first + count),
					     struct entry, path.first);

	while (count-- > 0) {
		uint32_t node = finder->scratch[count];
		bool inlined = profile_node_frame(profile, node)->inlined;

		fetch_next_stacks(&profile->nodes[node]);
		*entry++ = (struct entry){ links[node].key,
					   inlined ? PROFILE_NONE : profile->nodes[node].parent,
					   node };
	}
	return path;
}

/* An idle thread is back in its loop, and so in no call. */
static void trace_paths(struct finder *finder, size_t key_count)
{
	const struct profile *profile = finder->profile;
	g_autofree uint32_t *keys = frame_keys(profile, finder->by);
	g_autofree struct link *links = link_nodes(profile, keys, key_count);
	g_autofree uint32_t *traced = ids_none(profile->node_count); /* a cell with that path */

	for (size_t i = 0; i < profile->cell_count; i++) {
		uint32_t node = profile->charges[profile->cells[i].stack].caller;

		if (profile->cells[i].idle || node == PROFILE_NONE)
			continue;
		finder->paths[i] = traced[node] == PROFILE_NONE ? trace_path(finder, links, node)
								: finder->paths[traced[node]];
		traced[node] = i;
	}
}

static const struct entry *entries_of(const struct finder *finder, struct path path)
{
	return &g_array_index(finder->entries, struct entry, path.first);
}

static uint32_t shared_entries(const struct finder *finder, struct path a, struct path b)
{
	uint32_t count = 0, most = MIN(a.length, b.length);

	if (a.first == b.first)
		return most;
	while (count < most &&
	       entries_of(finder, a)[count].key == entries_of(finder, b)[count].key &&
	       entries_of(finder, a)[count].from == entries_of(finder, b)[count].from)
		count++;
	return count;
}

/* ---- Following a thread ---- */

/* A sleep's span has many looks. The time of its last is not kept, so assume an early one. */
static uint64_t last_look_ns(const struct finder *finder, const struct profile_span *span)
{
	if (span->looks == 1 || span->time.blocked_ns == 0)
		return span->start_ns;

	double length_ns = (double)(span->end_ns - span->start_ns);
	double period_ns =
		span->looks ? length_ns / span->looks : 1e9 / MAX(finder->profile->run.rate_hz, 1);

	return span->start_ns + (uint64_t)MAX(length_ns - 2 * period_ns, 0);
}

static void end_visit(struct finder *finder, const struct visit *visit, uint32_t last_span)
{
	const struct position *now = &finder->position, *before = &visit->before;
	uint64_t start_ns = finder->spans[visit->first_span].start_ns;
	uint64_t end_ns = finder->spans[last_span].end_ns;

	if (end_ns < start_ns + finder->min_ns || now->look_ns <= start_ns)
		return;

	struct long_call call = {
		.thread = finder->thread,
		.node = visit->node,
		.start_ns = start_ns,
		.length_ns = end_ns - start_ns,
		.least_ns = now->look_ns - start_ns,
		.most_ns = end_ns - MIN(before->look_ns, start_ns),
		.time = { now->time.cpu_ns - before->time.cpu_ns,
			  now->time.runnable_ns - before->time.runnable_ns,
			  now->time.blocked_ns - before->time.blocked_ns },
		.samples = now->samples - before->samples,
		.uncertain = finder->proven_span <= visit->first_span,
		.first_span = visit->first_span,
		.last_span = last_span,
	};

	table_add(finder->calls, &call);
}

/* Only the calls that the next span shares are followed, unless this one is long enough alone. */
static void take_span(struct finder *finder, uint32_t index, struct path path, struct path next)
{
	const struct profile_span *span = &finder->spans[index];
	uint32_t kept = shared_entries(finder, path, next);
	uint64_t look_ns = last_look_ns(finder, span);
	bool long_sleep =
		look_ns > span->start_ns && span->end_ns - span->start_ns >= finder->min_ns;

	for (size_t i = finder->open->len; i < (long_sleep ? path.length : kept); i++)
		table_add(finder->open, &(struct visit){ entries_of(finder, path)[i].node, index,
							 finder->position });
	profile_time_add(&finder->position.time, &span->time);
	finder->position.samples++;
	finder->position.look_ns = look_ns;

	const struct visit *open = (const struct visit *)finder->open->data;

	if (long_sleep)
		finder->proven_span = index + 1;
	for (size_t i = kept; i < finder->open->len; i++)
		if (i + 1 == finder->open->len || open[i].first_span != open[i + 1].first_span)
			end_visit(finder, &open[i], index);
	g_array_set_size(finder->open, kept);
}

/* Each table's rows lie anywhere in memory. A loop of one look-up has many under way at once. */
static void list_steps(struct finder *finder, uint32_t thread)
{
	GArray *list = g_array_set_size(finder->steps, 0);
	size_t count = 0;

	for (uint32_t at = finder->first_span[thread]; at != PROFILE_NONE;
	     at = finder->next_span[at])
		count++;

	struct step *steps = (struct step *)g_array_set_size(list, count + FETCH_AHEAD)->data;

	for (uint32_t i = 0, at = finder->first_span[thread]; i < count; at = finder->next_span[at])
		steps[i++] = (struct step){ at, .cell = finder->spans[at].cell };
	for (size_t i = 0; i < count; i++)
		steps[i].cell = finder->profile->cell_of_state[steps[i].cell];
	for (size_t i = 0; i < count; i++)
		if (steps[i].cell != PROFILE_NONE)
			steps[i].path = finder->paths[steps[i].cell];
}

static void follow_thread(struct finder *finder, uint32_t thread)
{
	list_steps(finder, thread);

	const struct step *steps = (const struct step *)finder->steps->data;

	finder->thread = thread;
	finder->position = (struct position){ .look_ns = UINT64_MAX };
	finder->proven_span = 0;
	for (size_t i = 0; i + FETCH_AHEAD < finder->steps->len; i++) {
		__builtin_prefetch(entries_of(finder, steps[i + FETCH_AHEAD].path));
		fetch_row(&finder->spans[steps[i + FETCH_AHEAD].span]);
		take_span(finder, steps[i].span, steps[i].path, steps[i + 1].path);
	}
}

/* ---- Judging ---- */

static void add_usage(const struct finder *finder, struct usage *usages, uint32_t id)
{
	const struct profile_cell *cell = &finder->profile->cells[id];
	struct path path = finder->paths[id];

	for (size_t i = 0; i < path.length; i++) {
		struct usage *usage = &usages[entries_of(finder, path)[i].key];

		if (usage->thread != cell->thread)
			*usage = (struct usage){ .thread = cell->thread };
		usage->wall_ns += (double)profile_wall_ns(&cell->time);
		usage->samples += (double)cell->samples;
	}
}

/* Drops the thread's loops from its calls, which begin at `first`, and marks those of the rest that
 * are uncertain. */
static void judge(struct finder *finder, const struct usage *usages, size_t first)
{
	const struct profile *profile = finder->profile;
	struct long_call *calls = (struct long_call *)finder->calls->data;
	double thread_ns = (double)profile->selected_threads[finder->thread].wall_ns;
	size_t kept = first;

	for (size_t i = first; i < finder->calls->len; i++) {
		const struct usage *usage =
			&usages[profile_node_id(profile, finder->by, calls[i].node)];
		double share = usage->wall_ns / thread_ns;

		if (share > LOOP_SHARE)
			continue;
		calls[i].by = finder->by;
		calls[i].uncertain &=
			usage->samples * pow(share, (double)calls[i].samples - 1) > MAX_CHANCE;
		calls[kept++] = calls[i];
	}
	g_array_set_size(finder->calls, kept);
}

/* Sets the finder's `calls`. */
static void *find_calls(void *data)
{
	struct finder *finder = data;
	const struct profile *profile = finder->profile;
	size_t key_count = MAX(profile->library_count, profile->function_count);
	g_autofree struct path *paths = g_new0(struct path, profile->cell_count);
	g_autofree struct usage *usages = g_new0(struct usage, key_count);
	g_autofree uint32_t *scratch = g_new(uint32_t, key_count + 1);
	g_autoptr(GArray) entries = table_new(struct entry);
	g_autoptr(GArray) steps = table_new(struct step);
	g_autoptr(GArray) open = table_new(struct visit);

	finder->paths = paths;
	finder->scratch = scratch;
	finder->entries = entries;
	finder->steps = steps;
	finder->open = open;
	finder->calls = table_new(struct long_call);
	trace_paths(finder, key_count);
	for (uint32_t id = 0; id < profile->thread_count; id++) {
		const struct selected_thread *thread = &profile->selected_threads[id];
		size_t first = finder->calls->len;

		follow_thread(finder, id);
		for (size_t i = 0; i < thread->cell_count && finder->calls->len > first; i++)
			add_usage(finder, usages, thread->first_cell + i);
		judge(finder, usages, first);
	}
	return NULL;
}

/* A thread that is blocked most of the time is so in its loop, or in no library. */
static void add_long_waits(struct finder *finder)
{
	const struct profile *profile = finder->profile;
	g_autofree uint32_t *call_ends = g_new0(uint32_t, profile->recording->history->len);

	for (size_t i = 0; i < finder->calls->len; i++) {
		const struct long_call *call = &g_array_index(finder->calls, struct long_call, i);

		call_ends[call->first_span] = MAX(call_ends[call->first_span], call->last_span + 1);
	}
	for (uint32_t thread = 0; thread < profile->thread_count; thread++) {
		uint64_t before_ns = UINT64_MAX;
		uint32_t covered = 0;

		for (uint32_t i = finder->first_span[thread]; i != PROFILE_NONE;
		     i = finder->next_span[i]) {
			const struct profile_span *span = &finder->spans[i];
			uint64_t look_ns = last_look_ns(finder, span);
			bool is_long = look_ns > span->start_ns &&
				       span->end_ns - span->start_ns >= finder->min_ns;
			const struct profile_cell *cell = is_long ? cell_of(finder, i) : NULL;

			covered = MAX(covered, call_ends[i]);
			if (i >= covered && cell && cell->wait != PROFILE_NONE && !cell->idle &&
			    profile->charges[cell->stack].caller != PROFILE_NONE)
				table_add(finder->calls,
					  &(struct long_call){
						  .by = PROFILE_BY_FUNCTION,
						  .thread = thread,
						  .node = profile->charges[cell->stack].caller,
						  .start_ns = span->start_ns,
						  .length_ns = span->end_ns - span->start_ns,
						  .least_ns = look_ns - span->start_ns,
						  .most_ns = span->end_ns -
							     MIN(before_ns, span->start_ns),
						  .time = span->time,
						  .samples = 1,
						  .first_span = i,
						  .last_span = i,
					  });
			before_ns = look_ns;
		}
	}
}

static int longest_first(gconstpointer a, gconstpointer b)
{
	const struct long_call *left = a, *right = b;

	return COMPARE(left->uncertain, right->uncertain)
		       ?: COMPARE(right->length_ns, left->length_ns);
}

static int heaviest_first(gconstpointer a, gconstpointer b)
{
	const struct long_call_part *left = a, *right = b;

	return COMPARE(right->wall_ns, left->wall_ns);
}

static void find_parts(const struct finder *finder, struct long_call *call)
{
	const struct profile *profile = finder->profile;
	g_autoptr(GHashTable) ids = ids_new();
	g_autoptr(GArray) parts = table_new(struct long_call_part);
	uint32_t span = call->first_span;

	for (uint64_t left = call->samples; left > 0; span = finder->next_span[span]) {
		const struct profile_cell *cell = cell_of(finder, span);
		uint32_t charged = profile_charged_node(profile, cell->stack);
		uint32_t id = ids_intern(
			ids, ids_pair(profile_node_frame(profile, charged)->function, cell->wait));

		if (id == parts->len)
			table_add(parts, &(struct long_call_part){ cell - profile->cells, 0 });
		g_array_index(parts, struct long_call_part, id).wall_ns +=
			profile_wall_ns(&finder->spans[span].time);
		left--;
	}
	g_array_sort(parts, heaviest_first);
	memcpy(call->parts, parts->data, MIN(parts->len, LONG_CALL_PARTS) * sizeof(*call->parts));
}

/* Unsampled time is like the time between two samples: it neither proves nor breaks a call. */
static void chain_spans(struct finder *finder)
{
	const struct profile *profile = finder->profile;
	g_autofree uint32_t *threads = ids_none(profile->recording->states->len);

	for (size_t i = 0; i < profile->recording->states->len; i++)
		if (recording_state(profile->recording, i)->cause == CAUSE_NONE)
			threads[i] = recording_state(profile->recording, i)->thread;
	for (size_t i = profile->recording->history->len; i-- > 0;) {
		uint32_t thread = threads[finder->spans[i].cell];

		if (thread != PROFILE_NONE) {
			finder->next_span[i] = finder->first_span[thread];
			finder->first_span[thread] = i;
		}
	}
}

/* `proofs` leads from the last span of a sure call to 1 more than its first. */
static bool holds_proof(const struct finder *finder, const struct long_call *call,
			const struct number_map *proofs)
{
	for (uint32_t at = call->first_span; at <= call->last_span; at = finder->next_span[at])
		if (number_map_get(proofs, at) > call->first_span)
			return true;
	return false;
}

/* A few samples in a busy library prove little, but not so in one rare function of it. */
static void find_library_calls(struct finder *finder)
{
	struct finder functions = *finder;
	g_auto(number_map) proofs = { 0 };

	functions.by = PROFILE_BY_FUNCTION;
	run_in_parallel(find_calls, &functions, finder);
	for (size_t i = 0; i < functions.calls->len; i++) {
		const struct long_call *call = &g_array_index(functions.calls, struct long_call, i);

		if (!call->uncertain)
			number_map_set(&proofs, call->last_span, call->first_span + 1);
	}
	g_array_unref(functions.calls);
	for (size_t i = 0; i < finder->calls->len; i++) {
		struct long_call *call = &g_array_index(finder->calls, struct long_call, i);

		call->uncertain = call->uncertain && !holds_proof(finder, call, &proofs);
	}
}

GArray *profile_long_calls(const struct profile *profile, enum profile_by by, uint64_t min_ns,
			   size_t detailed)
{
	const GArray *history = profile->recording->history;
	g_autofree uint32_t *first_span = ids_none(profile->thread_count);
	g_autofree uint32_t *next_span = g_new(uint32_t, history->len);
	struct finder finder = { .profile = profile,
				 .spans = (const struct profile_span *)history->data,
				 .first_span = first_span,
				 .next_span = next_span,
				 .min_ns = min_ns,
				 .by = by };

	chain_spans(&finder);
	if (by == PROFILE_BY_LIBRARY)
		find_library_calls(&finder);
	else
		find_calls(&finder);

	GArray *calls = finder.calls;

	add_long_waits(&finder);
	g_array_sort(calls, longest_first);
	for (size_t i = 0; i < MIN(calls->len, detailed); i++)
		find_parts(&finder, &g_array_index(calls, struct long_call, i));
	return calls;
}
