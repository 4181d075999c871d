/* A thread's loop waits for work, and then does it. So the wait for work is the one that branches
 * off the thread's running stacks nearest the root, among the waits for input or for the clock. */
#include "idle.h"
#include "branches.h"
#include "purpose.h"

#include <math.h>
#include <stacktally/base/number_map.h>

/* Of two waits, one lies inside the work if its side of their fork has this much more of it. */
#define INSIDE_SHARE 0.25
#define INSIDE_SIGMAS 2

/* A branch with a share of the work between these is one job of several. */
#define LEAST_JOB_SHARE 0.05
#define MOST_JOB_SHARE 0.5

/* A wait is a detail of a job that works for ten times as long. */
#define DETAIL_SHARE 0.1

/* A wait that was seen this often is in a loop. */
#define LOOP_SAMPLES 5

/* A thread with this share of the run is there whole. */
#define WHOLE_SHARE 0.9

/* Bounds the time that a thread with a vast number of waits takes. */
#define MAX_RIVALS 32

/* Who wins where the stacks do not decide. */
enum claim {
	CLAIM_NONE, /* a lock, a disk, output, a child: the work needs the result */
	CLAIM_LAST, /* a join: the other thread's time says it all */
	CLAIM_PLAIN,
	CLAIM_FIRST, /* until a set time, or for a new client */
};

/* Of one wait against another of its thread. The last of these counts. */
enum verdict {
	VERDICT_NONE,
	VERDICT_WON,
	VERDICT_LOST,
	VERDICT_INSIDE, /* it lies inside the work that follows the other */
};

/* One thread's waits of one kind at one place in one stack. */
struct place {
	uint32_t node;
	enum claim claim;
	bool for_child, fixed_sleep, idle;
	uint64_t wall_ns, samples, first_ns, last_ns;
};

struct judge {
	const struct profile *profile;
	enum activity *activities;
	uint32_t *place_of; /* by cell */
	bool *waits_here;   /* by node */
	bool *in_mpi;	    /* by thread: it waits for other ranks */
	struct purposes *purposes;
	struct branches branches;
	int *votes; /* by branch: more threads found it inside their work than not */

	/* Of the current thread. */
	uint32_t first_cell, end_cell;
	GArray *places;
	GArray *paths[MAX_RIVALS + 1]; /* the branches that lead to its rivals, and to one more */
};

static struct place *place_at(const struct judge *judge, uint32_t place)
{
	return &g_array_index(judge->places, struct place, place);
}

static bool is_fixed_sleep(const struct thread_wait *wait)
{
	return wait->kind == WAIT_KIND_SLEEP && wait->length_ns && !(wait->flags & WAIT_ROUNDED);
}

static enum claim claim_of(const struct thread_wait *wait)
{
	if (wait->operation == WAIT_OP_WRITE || wait->operation == WAIT_OP_CONNECT ||
	    wait->operation == WAIT_OP_LOCK || wait->operation == WAIT_OP_SYNC ||
	    wait->object == WAIT_ON_PIPE_OUT)
		return CLAIM_NONE;
	switch (wait->kind) {
	case WAIT_KIND_SLEEP:
		return wait->length_ns ? CLAIM_PLAIN : CLAIM_FIRST;
	case WAIT_KIND_SOCKET:
		return wait->operation == WAIT_OP_ACCEPT ? CLAIM_FIRST : CLAIM_PLAIN;
	case WAIT_KIND_FUTEX:
		return wait->operation == WAIT_OP_JOIN ? CLAIM_LAST : CLAIM_PLAIN;
	case WAIT_KIND_PIPE:
	case WAIT_KIND_EVENTS:
	case WAIT_KIND_SEMAPHORE:
	case WAIT_KIND_SIGNAL:
		return CLAIM_PLAIN;
	case WAIT_KIND_FILE:
		return g_str_has_prefix(wait->name, "/dev/") ? CLAIM_PLAIN : CLAIM_NONE;
	default:
		return g_str_equal(wait->call, "msgrcv") || strstr(wait->call, "mq_timedreceive")
			       ? CLAIM_PLAIN
			       : CLAIM_NONE;
	}
}

/* ---- One thread ---- */

static bool is_seen_wait(const struct profile *profile, const struct profile_cell *cell)
{
	return cell->wait != PROFILE_NONE && cell->cause == CAUSE_NONE &&
	       profile_parallel_wait(profile, cell->stack) == PROFILE_NONE;
}

static void add_to_place(const struct judge *judge, struct place *place,
			 const struct profile_cell *cell)
{
	const struct profile *profile = judge->profile;
	const struct thread_wait *wait = &profile->waits[cell->wait];

	/* The peer of a pipe is not always found, so one answer counts for the whole place. */
	place->for_child |= waits_for_child(judge->purposes, cell);
	place->fixed_sleep &= is_fixed_sleep(wait);
	place->claim = MIN(place->claim, claim_of(wait));
	if (place->for_child || locking_function(judge->purposes, cell) != PROFILE_NONE)
		place->claim = CLAIM_NONE;
	place->wall_ns += profile_wall_ns(&cell->time);
	place->samples += cell->samples;
	place->first_ns = MIN(place->first_ns, cell->first_ns);
	place->last_ns = MAX(place->last_ns, cell->last_ns);
}

static void find_places(struct judge *judge)
{
	const struct profile *profile = judge->profile;
	g_auto(number_map) ids = { 0 };

	g_array_set_size(judge->places, 0);
	for (uint32_t i = judge->first_cell; i < judge->end_cell; i++) {
		const struct profile_cell *cell = &judge->profile->cells[i];

		if (!is_seen_wait(profile, cell))
			continue;

		uint32_t node = profile_charged_node(profile, cell->stack);

		judge->place_of[i] =
			number_map_intern(&ids, ids_pair(node, profile->waits[cell->wait].kind));
		if (judge->place_of[i] == judge->places->len)
			table_add(judge->places, &(struct place){ .node = node,
								  .claim = CLAIM_FIRST,
								  .fixed_sleep = true,
								  .first_ns = UINT64_MAX });
		add_to_place(judge, place_at(judge, judge->place_of[i]), cell);
	}
}

/* Work is running, except on the way into or out of a wait, and the waits that are never idle. */
static void weigh_branches(struct judge *judge)
{
	branches_begin(&judge->branches);
	for (uint32_t i = judge->first_cell; i < judge->end_cell; i++) {
		const struct profile_cell *cell = &judge->profile->cells[i];

		if (cell->cause != CAUSE_NONE)
			continue;

		uint32_t node = profile_charged_node(judge->profile, cell->stack);
		bool works = judge->place_of[i] == PROFILE_NONE
				     ? !judge->waits_here[node]
				     : place_at(judge, judge->place_of[i])->claim == CLAIM_NONE;

		branches_add(&judge->branches, cell,
			     works ? (double)profile_wall_ns(&cell->time) : 0);
	}
	branches_sum(&judge->branches);
}

/* Where the work forks into jobs above a wait, and the wait is a detail of one of them, it does not
 * pace the others, even if nothing else does. Nor does a model's join or sleep of a fixed length.
 */
static bool is_part_of_one_job(const struct judge *judge, const struct place *place)
{
	const struct branch *all = judge->branches.all;
	const struct branch *job = &all[judge->branches.of_node[place->node]];
	double most_ns = MOST_JOB_SHARE * all[0].work_ns;

	if (job->work_ns >= most_ns)
		return false;
	while (all[job->parent].work_ns < most_ns)
		job = &all[job->parent];
	if ((double)place->wall_ns < DETAIL_SHARE * job->work_ns)
		return true;
	return (place->fixed_sleep || place->claim == CLAIM_LAST) &&
	       job->work_ns > LEAST_JOB_SHARE * all[0].work_ns &&
	       job->outer_library != all[job->parent].inner_library &&
	       judge->profile->charges[place->node].nested;
}

/* Positive if the first side of a fork branches off the work nearer the root, negative if the
 * second does, and 0 if the samples do not tell. */
static int compare_depths(const struct judge *judge, struct fork fork)
{
	const struct branch *all = judge->branches.all;
	double first_ns = fork.sides[0] == PROFILE_NONE ? 0 : all[fork.sides[0]].work_ns;
	double second_ns = fork.sides[1] == PROFILE_NONE ? 0 : all[fork.sides[1]].work_ns;
	double chance_ns = sqrt((first_ns + second_ns) * (double)profile_period_ns(judge->profile));

	/* Stacks that share no root are cut. */
	if (fork.shared == 0 ||
	    fabs(second_ns - first_ns) <=
		    MAX(INSIDE_SHARE * all[fork.shared].work_ns, INSIDE_SIGMAS * chance_ns))
		return 0;
	return COMPARE(second_ns, first_ns);
}

/* Start-up and shutdown have waits near the root too, but those do not alternate with the work. */
static enum verdict compare_places(const struct judge *judge, const struct place *place,
				   const struct place *rival, struct fork fork)
{
	const struct branches *branches = &judge->branches;
	uint32_t side = fork.sides[1];
	uint64_t first_ns = side == PROFILE_NONE ? place->first_ns : branches->all[side].first_ns;
	uint64_t last_ns = side == PROFILE_NONE ? place->last_ns : branches->all[side].last_ns;
	bool alternate = rival->first_ns < last_ns && first_ns < rival->last_ns;
	bool incidental = place->samples < LOOP_SAMPLES && place->wall_ns < rival->wall_ns &&
			  profile_node_function(judge->profile, place->node) !=
				  profile_node_function(judge->profile, rival->node);
	bool joins = place->claim == CLAIM_LAST || rival->claim == CLAIM_LAST;
	int outer = joins ? 0 : compare_depths(judge, fork);

	/* A compiler copies the first turn of a loop, and one function may wait in two ways. */
	if (fork.sides[0] == fork.sides[1] || !(alternate || incidental))
		return VERDICT_NONE;
	if (outer)
		return outer > 0 ? VERDICT_INSIDE : VERDICT_WON;
	outer = COMPARE(rival->claim, place->claim) ?: COMPARE(rival->wall_ns, place->wall_ns);
	return outer > 0 ? VERDICT_LOST : VERDICT_WON;
}

static int longest_first(gconstpointer a, gconstpointer b)
{
	return COMPARE((*(struct place *const *)b)->wall_ns, (*(struct place *const *)a)->wall_ns);
}

static void choose_places(const struct judge *judge)
{
	g_autoptr(GPtrArray) rivals = g_ptr_array_new();

	for (uint32_t i = 0; i < judge->places->len; i++) {
		struct place *place = place_at(judge, i);

		place->idle = place->claim != CLAIM_NONE && !is_part_of_one_job(judge, place);

		/* What a runtime's own thread waits for, no code needs. */
		if (place->idle && judge->profile->charges[place->node].caller != PROFILE_NONE)
			g_ptr_array_add(rivals, place);
	}
	g_ptr_array_sort(rivals, longest_first);

	uint32_t count = MIN(rivals->len, MAX_RIVALS);

	for (uint32_t i = 0; i < count; i++)
		branches_path(&judge->branches, ((struct place *)rivals->pdata[i])->node,
			      judge->paths[i]);
	for (uint32_t i = 0; i < rivals->len; i++) {
		struct place *place = rivals->pdata[i];
		enum verdict verdict = VERDICT_NONE;

		branches_path(&judge->branches, place->node, judge->paths[MAX_RIVALS]);
		for (uint32_t j = 0; j < count && verdict != VERDICT_INSIDE; j++) {
			struct fork fork = branches_fork(judge->paths[j], judge->paths[MAX_RIVALS]);
			enum verdict one = compare_places(judge, place, rivals->pdata[j], fork);

			verdict = MAX(verdict, one);
		}
		place->idle = verdict < VERDICT_LOST;
		judge->votes[judge->branches.of_node[place->node]] +=
			(verdict == VERDICT_INSIDE) - (verdict == VERDICT_WON);
	}
}

/* A recording of one library has only a part of its callers' threads, and not their loops. */
static bool lacks_its_loop(const struct judge *judge)
{
	const struct profile *profile = judge->profile;
	uint32_t root = place_at(judge, 0)->node;
	double wall_ns = 0;

	while (profile->nodes[root].parent != PROFILE_NONE)
		root = profile->nodes[root].parent;
	if (!g_str_equal(profile_node_function(profile, root)->name, PROFILE_CALLER))
		return false;
	for (uint32_t i = judge->first_cell; i < judge->end_cell; i++)
		if (profile->cells[i].cause == CAUSE_NONE)
			wall_ns += (double)profile_wall_ns(&profile->cells[i].time);
	return wall_ns < WHOLE_SHARE * profile_unit_ns(profile);
}

/* mpirun is inside MPI's libraries too, but it is no rank and waits for none. */
static bool waits_for_ranks(const struct judge *judge, uint32_t thread)
{
	const struct profile *profile = judge->profile;

	return judge->in_mpi[thread] &&
	       (profile->processes[profile->threads[thread].process].rank >= 0 ||
		!has_children(judge->purposes, thread));
}

static void judge_thread(struct judge *judge, uint32_t thread)
{
	uint64_t idle_ns = 0, child_ns = 0;

	find_places(judge);
	if (judge->places->len == 0)
		return;
	weigh_branches(judge);

	/* A rank's wait for work is its wait for the others. */
	if (!waits_for_ranks(judge, thread) && !lacks_its_loop(judge))
		choose_places(judge);
	for (uint32_t i = 0; i < judge->places->len; i++) {
		struct place *place = place_at(judge, i);

		place->for_child &= !judge->profile->charges[place->node].nested &&
				    has_children(judge->purposes, thread);
		idle_ns += place->idle ? place->wall_ns : 0;
		child_ns += place->for_child ? place->wall_ns : 0;
	}
	for (uint32_t i = judge->first_cell; i < judge->end_cell; i++) {
		if (judge->place_of[i] == PROFILE_NONE)
			continue;
		if (place_at(judge, judge->place_of[i])->idle)
			judge->activities[i] = ACTIVITY_IDLE;
		else if (place_at(judge, judge->place_of[i])->for_child && child_ns > idle_ns)
			judge->activities[i] = ACTIVITY_SUPERVISING;
	}
}

/* ---- All threads ---- */

/* In a busy pool, a thread may never be seen waiting for work. Then the others tell. */
static void follow_votes(const struct judge *judge)
{
	for (size_t i = 0; i < judge->profile->cell_count; i++) {
		if (judge->activities[i] != ACTIVITY_IDLE)
			continue;

		uint32_t node =
			profile_charged_node(judge->profile, judge->profile->cells[i].stack);

		if (judge->votes[judge->branches.of_node[node]] > 0)
			judge->activities[i] = ACTIVITY_WORKING;
	}
}

/* If the thread that starts a team's regions waits for work, so do the others between them. */
static void find_resting_teams(const struct judge *judge)
{
	const struct profile *profile = judge->profile;
	g_autofree bool *rests = g_new0(bool, profile->process_count);
	bool any = false;

	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct profile_cell *cell = &judge->profile->cells[i];

		if (judge->activities[i] == ACTIVITY_IDLE && cell->samples >= LOOP_SAMPLES &&
		    profile->selected_threads[cell->thread].in_team)
			any = rests[profile->threads[cell->thread].process] = true;
	}
	for (size_t i = 0; i < profile->cell_count && any; i++) {
		const struct profile_cell *cell = &judge->profile->cells[i];
		struct charge charge = profile->charges[cell->stack];

		if (rests[profile->threads[cell->thread].process] &&
		    charge.caller == PROFILE_NONE && charge_parallel(charge) != PROFILE_NONE)
			judge->activities[i] = ACTIVITY_IDLE;
	}
}

/* The innermost function that the user named decides. Running is idle only in that function
 * itself and the runtime that it calls, as in a loop that spins until the next frame. */
static void overrule(const struct judge *judge, const struct profile_filter *filter)
{
	const struct profile *profile = judge->profile;
	g_autofree uint32_t *wanted = ids_none(profile->function_count);
	g_autofree uint32_t *named = ids_none(profile->node_count);

	for (size_t i = 0; i < profile->function_count; i++) {
		if (function_is_among(profile, i, filter->busy_in))
			wanted[i] = ACTIVITY_WORKING;
		else if (function_is_among(profile, i, filter->idle_in))
			wanted[i] = ACTIVITY_IDLE;
	}
	for (size_t i = 0; i < profile->node_count; i++) {
		if (wanted[profile_node_frame(profile, i)->function] != PROFILE_NONE)
			named[i] = i;
		else if (profile->nodes[i].parent != PROFILE_NONE)
			named[i] = named[profile->nodes[i].parent];
	}
	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct profile_cell *cell = &judge->profile->cells[i];
		uint32_t node = named[cell->stack], caller = profile->charges[cell->stack].caller;

		if (node == PROFILE_NONE)
			continue;
		while (caller != PROFILE_NONE && caller > node &&
		       profile_node_frame(profile, caller)->inlined)
			caller = profile->nodes[caller].parent;
		if (cell->wait != PROFILE_NONE || caller == PROFILE_NONE || caller <= node)
			judge->activities[i] = wanted[profile_node_frame(profile, node)->function];
	}
}

static void judge_threads(struct judge *judge)
{
	const struct profile *profile = judge->profile;

	for (size_t i = 0; i < G_N_ELEMENTS(judge->paths); i++)
		judge->paths[i] = table_new(uint32_t);
	while ((judge->first_cell = judge->end_cell) < profile->cell_count) {
		uint32_t thread = profile->cells[judge->first_cell].thread;

		while (judge->end_cell < profile->cell_count &&
		       profile->cells[judge->end_cell].thread == thread)
			judge->end_cell++;
		judge_thread(judge, thread);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(judge->paths); i++)
		g_array_unref(judge->paths[i]);
}

enum activity *find_activities(const struct profile *profile, const struct profile_filter *filter)
{
	if (filter->ignores_idle)
		return g_new0(enum activity, profile->cell_count);

	g_autofree uint32_t *place_of = ids_none(profile->cell_count);
	g_autofree bool *waits_here = g_new0(bool, profile->node_count);
	g_autofree bool *in_mpi = g_new0(bool, profile->thread_count);
	g_autoptr(GArray) places = table_new(struct place);
	g_autoptr(wait_purposes) purposes = purposes_new(profile);

	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct profile_cell *cell = &profile->cells[i];

		in_mpi[cell->thread] |= cell->cause == CAUSE_NONE &&
					profile->charges[cell->stack].in_mpi &&
					profile_parallel_wait(profile, cell->stack) != PROFILE_NONE;
		if (is_seen_wait(profile, cell))
			waits_here[profile_charged_node(profile, cell->stack)] = true;
	}

	struct judge judge = { .profile = profile,
			       .activities = g_new0(enum activity, profile->cell_count),
			       .place_of = place_of,
			       .waits_here = waits_here,
			       .in_mpi = in_mpi,
			       .purposes = purposes,
			       .branches = branches_new(profile, waits_here),
			       .places = places };

	judge.votes = g_new0(int, judge.branches.count);
	judge_threads(&judge);
	follow_votes(&judge);
	g_free(judge.votes);
	branches_clear(&judge.branches);
	find_resting_teams(&judge);
	if (filter->idle_in || filter->busy_in)
		overrule(&judge, filter);
	return judge.activities;
}
