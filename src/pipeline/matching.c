/*
 * Matches a thread's entries with their returns.
 *
 * A call is known by the place of its return address on the stack. It ends at one of the function's
 * return instructions, or else where it returns to, which also serves a tail call. A call that the
 * stack has passed without either was left by longjmp or an exception: it counts, but has no time.
 */
#include "counted.h"

/* Deeper calls count, but have no time. */
#define MAX_OPEN_CALLS 65536

static struct open_call *call_at(const struct counted_thread *thread, guint index)
{
	return &g_array_index(thread->open_calls, struct open_call, index);
}

/* The innermost open call, if its return address lies at or below `sp`. */
static struct open_call *innermost_up_to(const struct counted_thread *thread, uint64_t sp)
{
	guint count = thread->open_calls->len;

	return count && call_at(thread, count - 1)->entry.sp <= sp ? call_at(thread, count - 1)
								   : NULL;
}

static void pop(struct counted_thread *thread)
{
	guint count = thread->open_calls->len;

	call_at(thread, count - 1)->account->depth--;
	g_array_set_size(thread->open_calls, count - 1);
}

static void abandon_up_to(struct counted_thread *thread, uint64_t sp)
{
	/* Go moves a stack that has to grow, and jumps back to the entry: that is no new call. */
	for (const struct open_call *call; (call = innermost_up_to(thread, sp)); pop(thread))
		if (call->account->probe->function->returns.loops)
			call->account->calls.doubts |= PROFILE_DOUBT_LOOPS;
}

static bool returns_at(const struct probe *probe, uint64_t address)
{
	const struct arch_returns *returns = &probe->function->returns;

	for (size_t i = 0; i < returns->count; i++)
		if (returns->addresses[i] + probe->bias == address)
			return true;
	return false;
}

static bool ends_at(const struct open_call *call, uint64_t address)
{
	return call->by_caller ? call->entry.caller == address
			       : returns_at(call->account->probe, address);
}

bool matching_awaits(const struct counted_thread *thread, uint64_t address)
{
	for (guint i = 0; i < thread->open_calls->len; i++)
		if (ends_at(call_at(thread, i), address))
			return true;
	return false;
}

void matching_give_up(struct counted_thread *thread, uint64_t address)
{
	guint kept = 0;

	for (guint i = 0; i < thread->open_calls->len; i++) {
		if (address && !ends_at(call_at(thread, i), address))
			*call_at(thread, kept++) = *call_at(thread, i);
		else
			call_at(thread, i)->account->depth--;
	}
	g_array_set_size(thread->open_calls, kept);
}

/* Part of a hit's cost comes before its time stamp and the rest after, so the call's own two hits
 * add one hit's cost, and each hit within it another. */
static void complete(struct counting *counting, struct counted_thread *thread,
		     const struct open_call *call)
{
	const struct odometer *start = &call->start, *end = &thread->odometer;
	uint64_t slow_ns = counting->host.options->calls->slow_ns;
	uint64_t elapsed_ns = end->time_ns - start->time_ns;
	struct profile_time time = { .runnable_ns = end->runnable_ns - start->runnable_ns,
				     .blocked_ns = end->blocked_ns - start->blocked_ns };
	uint64_t other_ns = profile_wall_ns(&time) + (end->hits - start->hits) * counting->hit_ns;

	time.cpu_ns = elapsed_ns - MIN(elapsed_ns, other_ns);
	profile_calls_add_time(&call->account->calls, &time);
	if (slow_ns && profile_wall_ns(&time) > slow_ns) {
		call->account->calls.slow++;
		trail_add_slow_call(counting, thread, call, end->time_ns, &time);
	}
}

/* Functions that have tail-called each other return together. */
static void complete_up_to(struct counting *counting, struct counted_thread *thread, uint64_t sp)
{
	for (const struct open_call *call; (call = innermost_up_to(thread, sp)); pop(thread))
		complete(counting, thread, call);
}

/* The registers tell this call's return from that of a later one made at the same place. */
static bool arrive_at_caller(struct counting *counting, struct counted_thread *thread,
			     const struct arch_hit *hit)
{
	abandon_up_to(thread, hit->popped - 1);

	const struct open_call *call = innermost_up_to(thread, hit->popped);
	bool returned = call && call->by_caller && call->entry.caller == hit->pc &&
			call->entry.preserved == hit->preserved;

	if (returned)
		complete_up_to(counting, thread, hit->popped);
	else
		abandon_up_to(thread, hit->popped);
	return returned;
}

static bool arrive_at_return(struct counting *counting, struct counted_thread *thread,
			     const struct arch_hit *hit)
{
	const struct open_call *call = innermost_up_to(thread, hit->sp);
	bool returns =
		call && call->entry.sp == hit->sp && returns_at(call->account->probe, hit->pc);

	if (returns)
		complete_up_to(counting, thread, hit->sp);
	return returns;
}

static bool is_watched(struct counted_thread *thread, uint64_t address)
{
	const struct slot *slot = address ? slot_at(thread, address) : NULL;

	return slot && !slot->retired_ns && slot->since_ns <= thread->odometer.time_ns;
}

static bool are_returns_watched(struct counted_thread *thread, const struct probe *probe)
{
	const struct arch_returns *returns = &probe->function->returns;

	for (size_t i = 0; i < returns->count; i++)
		if (!is_watched(thread, returns->addresses[i] + probe->bias))
			return false;
	return returns->count > 0;
}

/* Whether the calls open at this very place have jumped here, and were not left by longjmp. */
static bool is_tail_call(const struct counted_thread *thread, const struct account *account,
			 const struct arch_hit *hit)
{
	const struct open_call *call = innermost_up_to(thread, hit->sp);

	if (!call || !call->account->probe->function->returns.leaves ||
	    call->entry.caller != hit->caller || call->entry.preserved != hit->preserved)
		return false;
	for (guint i = thread->open_calls->len; i-- > 0 && call_at(thread, i)->entry.sp == hit->sp;)
		if (call_at(thread, i)->account == account)
			return false;
	return true;
}

static void enter(struct counted_thread *thread, const struct slot *slot,
		  const struct arch_hit *hit)
{
	struct account *account = slot->entry;
	const struct open_call *here = innermost_up_to(thread, hit->sp);
	bool loops = account->probe->function->returns.loops;
	uint64_t time_ns = thread->odometer.time_ns;

	account->burst_hits++;
	if (loops && here && here->account == account)
		return;
	if (!is_tail_call(thread, account, hit))
		abandon_up_to(thread, hit->sp);

	account->calls.seen++;
	thread->process->forked_ns = 0;
	if (!account->depth) {
		if (account->entered_ns >= slot->since_ns)
			profile_calls_add_period(&account->calls, time_ns - account->entered_ns);
		account->entered_ns = time_ns;
	}

	const struct open_call call = { account, *hit, thread->odometer,
					.by_caller = !are_returns_watched(thread, account->probe) };
	bool timed = (!call.by_caller || is_watched(thread, hit->caller)) &&
		     thread->open_calls->len < MAX_OPEN_CALLS;

	slots_note_call(thread, account, hit->caller, timed);
	if (timed) {
		account->depth++;
		g_array_append_val(thread->open_calls, call);
	} else if (loops) {
		account->calls.doubts |= PROFILE_DOUBT_LOOPS;
	}
}

/* One instruction can be a caller's next, a function's first and its last. */
static void take_hit(struct counting *counting, struct counted_thread *thread,
		     const struct arch_hit *hit)
{
	struct slot *slot = slot_at(thread, hit->pc);

	thread->odometer.hits++;
	if (!slot)
		return;

	bool useful = arrive_at_caller(counting, thread, hit);

	if (slot->entry && slot->entry->booked_ns && slot->since_ns <= thread->odometer.time_ns) {
		enter(thread, slot, hit);
		useful = true;
	}
	useful |= arrive_at_return(counting, thread, hit);
	slot->stray_hits += !useful;
}

void matching_take(struct counting *counting, struct counted_thread *thread,
		   const struct breakpoint_event *event)
{
	struct odometer *odometer = &thread->odometer;
	uint64_t passed_ns = event->time_ns - MIN(event->time_ns, odometer->time_ns);

	if (thread->state == BREAKPOINT_PREEMPTED)
		odometer->runnable_ns += passed_ns;
	else if (thread->state == BREAKPOINT_BLOCKED)
		odometer->blocked_ns += passed_ns;
	odometer->time_ns += passed_ns;
	thread->state = event->kind == BREAKPOINT_HIT ? BREAKPOINT_RESUMED : event->kind;
	thread->stirred = true;
	if (event->kind == BREAKPOINT_HIT)
		take_hit(counting, thread, &event->hit);
}
