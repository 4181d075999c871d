/*
 * Chooses what a thread's few breakpoints watch.
 *
 * Entries come first, and stay put while one breakpoint is left over, so the counts are exact.
 * With more functions they take turns. The rest go to the ways out: every return instruction if
 * they all fit, else whichever instructions and callers serve the calls that were timed least.
 */
#include "counted.h"

#include <errno.h>

/* A turn of fixed length would lock onto a cyclic program. */
#define MIN_TURN_NS 10000000
#define MAX_TURN_NS 50000000

#define FADE_PER_TURN 0.95
#define MAX_CALLERS 64

/* What it is worth to time the first call of a function that has had none. */
#define UNCALLED_WORTH 1e-3

/* A breakpoint that is wanted elsewhere waits this long for the calls that it is timing. Cutting
 * them off would leave out the longest. */
#define RETIREMENT_NS 2000000000

struct plan {
	uint64_t addresses[ARCH_BREAKPOINTS];
	struct account *entries[ARCH_BREAKPOINTS]; /* of the first addresses */
	size_t count, entry_count, capacity;
};

struct slot *slot_at(struct counted_thread *thread, uint64_t address)
{
	for (size_t i = 0; i < ARCH_BREAKPOINTS; i++)
		if (thread->slots[i].address == address)
			return &thread->slots[i];
	return NULL;
}

static struct caller *caller_at(const struct counted_thread *thread, guint index)
{
	return &g_array_index(thread->callers, struct caller, index);
}

static struct caller *find_caller(struct counted_thread *thread, struct account *account,
				  uint64_t address)
{
	const struct caller new = { .account = account, .address = address };
	struct caller *rarest = NULL;

	for (guint i = 0; i < thread->callers->len; i++) {
		struct caller *caller = caller_at(thread, i);

		if (caller->account == account && caller->address == address)
			return caller;
		if (!rarest || caller->calls < rarest->calls)
			rarest = caller;
	}
	if (!rarest || thread->callers->len < MAX_CALLERS) {
		g_array_append_val(thread->callers, new);
		return caller_at(thread, thread->callers->len - 1);
	}
	*rarest = new;
	return rarest;
}

void slots_note_call(struct counted_thread *thread, struct account *account, uint64_t address,
		     bool timed)
{
	struct caller *caller = find_caller(thread, account, address);

	caller->calls++;
	caller->timed += timed;
	thread->wants_plan |= !timed;
}

/* ---- Choosing ---- */

static bool has_address(const struct plan *plan, uint64_t address)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->addresses[i] == address)
			return true;
	return false;
}

static bool has_entry(const struct plan *plan, const struct account *account)
{
	for (size_t i = 0; i < plan->entry_count; i++)
		if (plan->entries[i] == account)
			return true;
	return false;
}

/* This and the next return false if the plan has no room. */
static bool add_address(struct plan *plan, uint64_t address)
{
	if (has_address(plan, address))
		return true;
	if (plan->count == plan->capacity)
		return false;
	plan->addresses[plan->count++] = address;
	return true;
}

static bool add_returns(struct plan *plan, const struct probe *probe)
{
	const struct arch_returns *returns = &probe->function->returns;

	for (size_t i = 0; i < returns->count; i++)
		if (!add_address(plan, returns->addresses[i] + probe->bias))
			return false;
	return returns->count > 0;
}

static bool has_returns(const struct plan *plan, const struct probe *probe)
{
	struct plan closed = *plan;

	closed.capacity = closed.count;
	return add_returns(&closed, probe);
}

static bool has_one_caller(const struct counted_thread *thread)
{
	for (guint i = 1; i < thread->callers->len; i++)
		if (caller_at(thread, i)->address != caller_at(thread, 0)->address)
			return false;
	return true;
}

static void choose_entries(struct counted_thread *thread, struct plan *plan)
{
	g_autoptr(GPtrArray) wanted = g_ptr_array_new();

	for (guint i = 0; i < thread->accounts->len; i++) {
		struct account *account = thread->accounts->pdata[i];

		if (account->probe->mapped && !account->probe->function->dropped)
			g_ptr_array_add(wanted, account);
	}

	size_t width = wanted->len;

	if (width >= plan->capacity && plan->capacity > 1)
		width = has_one_caller(thread) ? plan->capacity - 1 : plan->capacity / 2;
	width = MIN(width, plan->capacity);
	thread->rotating = width < wanted->len;
	for (size_t i = 0; i < width; i++) {
		struct account *account = wanted->pdata[(thread->turn + i) % wanted->len];

		plan->entries[plan->entry_count++] = account;
		plan->addresses[plan->count++] = probe_address(account->probe);
	}
}

/* A caller is worth the more the smaller the timed share of its calls, so those shares even out and
 * the timed calls are a fair sample. */
static double worth(const struct counted_thread *thread, const struct plan *plan)
{
	double sum = 0;

	for (size_t i = 0; i < plan->entry_count; i++)
		sum += UNCALLED_WORTH * has_returns(plan, plan->entries[i]->probe);
	for (guint i = 0; i < thread->callers->len; i++) {
		const struct caller *caller = caller_at(thread, i);

		if (has_entry(plan, caller->account) && (has_address(plan, caller->address) ||
							 has_returns(plan, caller->account->probe)))
			sum += caller->calls / (1 + caller->timed);
	}
	return sum;
}

struct choice {
	struct plan plan;
	double gain; /* for each breakpoint that it adds */
};

static void consider(const struct counted_thread *thread, const struct plan *plan,
		     const struct plan *larger, struct choice *best)
{
	if (larger->count == plan->count)
		return;

	double gain = (worth(thread, larger) - worth(thread, plan)) /
		      (double)(larger->count - plan->count);

	if (gain > best->gain)
		*best = (struct choice){ *larger, gain };
}

static bool add_best_exit(const struct counted_thread *thread, struct plan *plan)
{
	struct choice best = { *plan, 0 };
	struct plan larger;

	for (size_t i = 0; i < plan->entry_count; i++) {
		larger = *plan;
		if (add_returns(&larger, plan->entries[i]->probe))
			consider(thread, plan, &larger, &best);
	}
	for (guint i = 0; i < thread->callers->len; i++) {
		const struct caller *caller = caller_at(thread, i);

		larger = *plan;
		if (caller->address && !caller->banned && add_address(&larger, caller->address))
			consider(thread, plan, &larger, &best);
	}
	*plan = best.plan;
	return best.gain > 0;
}

static void choose_exits(const struct counted_thread *thread, struct plan *plan)
{
	struct plan whole = *plan;
	bool fits = true;

	for (size_t i = 0; i < plan->entry_count; i++)
		fits &= add_returns(&whole, plan->entries[i]->probe);
	if (fits)
		*plan = whole;
	else
		while (add_best_exit(thread, plan))
			;
}

/* ---- Setting ---- */

static void clear_slot(struct counted_thread *thread, struct slot *slot)
{
	matching_give_up(thread, slot->address);
	breakpoints_clear(thread->breakpoints, slot->address);
	*slot = (struct slot){ 0 };
}

static void retire_unwanted(struct counted_thread *thread, const struct plan *plan,
			    uint64_t time_ns)
{
	for (struct slot *slot = thread->slots; slot < thread->slots + ARCH_BREAKPOINTS; slot++) {
		if (!has_entry(plan, slot->entry) ||
		    probe_address(slot->entry->probe) != slot->address)
			slot->entry = NULL;
		if (!slot->address || has_address(plan, slot->address)) {
			slot->retired_ns = 0;
			continue;
		}
		slot->retired_ns = slot->retired_ns ?: time_ns;
		if (!matching_awaits(thread, slot->address))
			clear_slot(thread, slot);
		else
			thread->wants_plan = true;
	}
}

static size_t slots_in_use(const struct counted_thread *thread)
{
	size_t count = 0;

	for (size_t i = 0; i < ARCH_BREAKPOINTS; i++)
		count += thread->slots[i].address != 0;
	return count;
}

/* A free slot; or else one that retired before `retired_ns`, which is freed; or NULL. */
static struct slot *make_room(struct counted_thread *thread, uint64_t retired_ns)
{
	if (slots_in_use(thread) < thread->capacity)
		return slot_at(thread, 0);
	for (struct slot *slot = thread->slots; slot < thread->slots + ARCH_BREAKPOINTS; slot++) {
		if (slot->retired_ns && slot->retired_ns < retired_ns) {
			clear_slot(thread, slot);
			return slot;
		}
	}
	return NULL;
}

static int follow_plan(struct counted_thread *thread, const struct plan *plan, uint64_t time_ns)
{
	retire_unwanted(thread, plan, time_ns);
	for (size_t i = 0; i < plan->count; i++) {
		struct account *entry = i < plan->entry_count ? plan->entries[i] : NULL;
		struct slot *slot = slot_at(thread, plan->addresses[i]);

		if (slot && slot->entry == entry)
			continue;
		if (!slot) {
			slot = make_room(thread, entry ? UINT64_MAX : time_ns - RETIREMENT_NS);
			if (!slot)
				continue;
			if (!breakpoints_set(thread->breakpoints, plan->addresses[i]))
				return errno;
		}
		*slot = (struct slot){ plan->addresses[i], entry, .since_ns = counting_now_ns() };
	}
	return 0;
}

static void take_turn(struct counted_thread *thread, uint64_t time_ns)
{
	for (size_t i = 0; i < ARCH_BREAKPOINTS && thread->rotating; i++)
		thread->turn += thread->slots[i].entry != NULL;
	for (guint i = 0; i < thread->callers->len; i++) {
		caller_at(thread, i)->calls *= FADE_PER_TURN;
		caller_at(thread, i)->timed *= FADE_PER_TURN;
	}
	thread->turn_ends_ns = time_ns + (uint64_t)g_random_int_range(MIN_TURN_NS, MAX_TURN_NS);
	thread->wants_plan |= thread->rotating;
}

/* A return address comes from the target's stack, so it may be no address at all. */
static bool ban_invalid_callers(struct counted_thread *thread, const struct plan *plan)
{
	bool banned = false;

	for (guint i = 0; i < thread->callers->len; i++) {
		struct caller *caller = caller_at(thread, i);

		if (!caller->banned && has_address(plan, caller->address) &&
		    !slot_at(thread, caller->address))
			banned = caller->banned = true;
	}
	return banned;
}

int slots_plan(struct counted_thread *thread, uint64_t time_ns)
{
	int refusal = 0;

	if (thread->stirred && time_ns >= thread->turn_ends_ns)
		take_turn(thread, time_ns);
	while (thread->wants_plan) {
		struct plan plan = { .capacity = thread->capacity };

		thread->wants_plan = false;
		choose_entries(thread, &plan);
		choose_exits(thread, &plan);

		int failure = follow_plan(thread, &plan, time_ns);

		if (!failure || failure == ESRCH)
			break;
		thread->wants_plan = true;
		if (failure == EINVAL && ban_invalid_callers(thread, &plan))
			continue;

		/* A debugger, or another count of calls, may have the others. */
		thread->capacity = slots_in_use(thread);
		refusal = failure;
	}
	return refusal;
}
