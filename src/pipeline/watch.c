/* One thread under breakpoints: its ring, the time in which it was watched, and what that cost it.
 */
#include "counted.h"

#include <errno.h>

/* A ring gets a part of what is left, so that later threads find some too. */
#define MIN_CROWD 3
#define RING_GROWTH 8

/* A burst of calls may use up this much time's budget at once. */
#define BURST_NS 1e9

static struct account *account_at(const struct counted_thread *thread, guint index)
{
	return thread->accounts->pdata[index];
}

static void free_account(void *account)
{
	profile_calls_clear(&((struct account *)account)->calls);
	g_free(account);
}

void watch_add_doubt(struct counted_thread *thread, unsigned doubt)
{
	for (guint i = 0; i < thread->accounts->len; i++)
		if (account_at(thread, i)->probe->mapped)
			account_at(thread, i)->calls.doubts |= doubt;
}

#define REMEDY                                                                                \
	"\n  Without them, estimate the longest calls from samples: stacktally record, then " \
	"stacktally report --slow 10ms."

void watch_explain_refusal(int cause, GError **error)
{
	g_autofree char *reason = NULL;
	struct proc_host host;

	proc_host(&host);
	if (cause != EACCES && cause != EPERM && cause != ENOSYS)
		reason = g_strdup_printf("this machine has no hardware breakpoints to give (%s)",
					 g_strerror(cause));
	else if (host.perf_paranoid > 2)
		reason = g_strdup_printf("perf events are denied (kernel.perf_event_paranoid = %d; "
					 "2 would allow them)",
					 host.perf_paranoid);
	else
		reason = g_strdup_printf("perf events are denied (%s)",
					 host.seccomp ? "by a seccomp filter" : g_strerror(cause));
	g_set_error(error, STACKTALLY_ERROR, 0, "cannot count calls: %s" REMEDY, reason);
}

static void tell_of_refusal(struct counting *counting, const struct counted_thread *thread,
			    int cause)
{
	const char *reason =
		cause == ENOSPC ? "a debugger or another profiler has them"
		: cause == ENOMEM
			? "no more memory may be locked\n  Raise the limit with ulimit -l."
			: g_strerror(cause);

	if (!counting->told_of_refusal)
		counting_note(counting, "Thread %d, for one, got %zu of its %d breakpoints: %s",
			      thread->tid, thread->capacity, ARCH_BREAKPOINTS, reason);
	counting->told_of_refusal = true;
}

struct proc_schedstat watch_read_counters(pid_t pid, pid_t tid)
{
	struct proc_schedstat counters = { 0 };
	char text[96];

	if (proc_read(pid, tid, "schedstat", text, sizeof(text)) > 0)
		proc_parse_schedstat(text, &counters);
	return counters;
}

static void open_ring(struct counting *counting, struct counted_thread *thread, size_t ring_bytes)
{
	struct proc_stat stat;

	errno = EMFILE;
	if (counting->spare_rings)
		thread->breakpoints = breakpoints_open(thread->tid, ring_bytes, counting->epoll_fd);
	thread->capacity = thread->breakpoints ? ARCH_BREAKPOINTS : 0;
	if (!thread->breakpoints) {
		thread->exited = errno == ESRCH;
		thread->refusal = thread->exited ? 0 : errno;
		thread->refused_at = watch_read_counters(thread->process->pid, thread->tid);
		return;
	}
	counting->spare_rings--;
	counting->ring_room -=
		MIN(counting->ring_room, breakpoints_ring_bytes(thread->breakpoints));
	thread->state = proc_stat(thread->process->pid, thread->tid, &stat) && stat.state != 'R'
				? BREAKPOINT_BLOCKED
				: BREAKPOINT_RESUMED;
	thread->odometer.time_ns = thread->settled_ns = counting_now_ns();
}

static struct account *busiest_account(const struct counted_thread *thread)
{
	struct account *busiest = NULL;

	for (guint i = 0; i < thread->accounts->len; i++) {
		struct account *account = account_at(thread, i);

		if (!busiest || account->burst_hits > busiest->burst_hits)
			busiest = account;
	}
	return busiest;
}

static void close_ring(struct counting *counting, struct counted_thread *thread)
{
	counting->spare_rings++;
	counting->ring_room += breakpoints_ring_bytes(thread->breakpoints);

	uint64_t lost = breakpoints_close(g_steal_pointer(&thread->breakpoints));

	matching_give_up(thread, 0);
	memset(thread->slots, 0, sizeof(thread->slots));
	thread->rotating = false;
	thread->odometer.hits += lost;
	if (lost) {
		watch_add_doubt(thread, PROFILE_DOUBT_LOST);
		busiest_account(thread)->calls.lost_hits += lost;
	}
}

struct counted_thread *watch_begin(struct counting *counting, struct counted_process *process,
				   pid_t tid, size_t crowd)
{
	struct counted_thread *thread = g_new(struct counted_thread, 1);

	*thread = (struct counted_thread){
		.tid = tid,
		.process = process,
		.accounts = g_ptr_array_new_with_free_func(free_account),
		.callers = g_array_new(FALSE, FALSE, sizeof(struct caller)),
		.open_calls = g_array_new(FALSE, FALSE, sizeof(struct open_call)),
	};
	open_ring(counting, thread, counting->ring_room / (2 * MAX(crowd, MIN_CROWD)));
	return thread;
}

static void plan(struct counting *counting, struct counted_thread *thread, uint64_t time_ns)
{
	int refusal = thread->breakpoints ? slots_plan(thread, time_ns) : 0;

	if (refusal)
		tell_of_refusal(counting, thread, refusal);
}

void watch_arm(struct counting *counting, struct counted_thread *thread, unsigned doubt,
	       uint64_t blind_since_ns)
{
	const GPtrArray *probes = thread->process->probes;

	while (thread->accounts->len < probes->len) {
		const struct account account = { .probe = probes->pdata[thread->accounts->len] };

		g_ptr_array_add(thread->accounts, g_memdup2(&account, sizeof(account)));
	}
	thread->wants_plan = true;
	plan(counting, thread, counting_now_ns());

	uint64_t time_ns = counting_now_ns();

	for (guint i = 0; i < thread->accounts->len; i++) {
		struct account *account = account_at(thread, i);

		if (account->booked_ns || !account->probe->mapped)
			continue;
		account->booked_ns = time_ns;
		account->calls.doubts |= doubt;
		if (doubt)
			account->calls.blind_ns += time_ns - MIN(time_ns, blind_since_ns);
	}
}

static void book_account(struct counted_thread *thread, struct account *account, uint64_t time_ns)
{
	const struct slot *slot = slot_at(thread, probe_address(account->probe));
	struct profile_calls *calls = &account->calls;
	uint64_t watched_from_ns = time_ns;

	if (slot && slot->entry == account)
		watched_from_ns = CLAMP(slot->since_ns, account->booked_ns, time_ns);

	uint64_t unwatched_ns = watched_from_ns - account->booked_ns;
	bool dropped = account->probe->function->dropped;

	calls->watched_ns += time_ns - watched_from_ns;
	if (!unwatched_ns)
		return;
	if (dropped || !thread->capacity) {
		calls->doubts |= dropped ? PROFILE_DOUBT_HOT : PROFILE_DOUBT_REFUSED;
		calls->blind_ns += unwatched_ns;
	} else {
		calls->doubts |= PROFILE_DOUBT_ROTATED;
		calls->rotated_ns += unwatched_ns;
	}
}

/* A thread that sleeps calls nothing, whoever has the turn. */
static void book_time(struct counted_thread *thread, uint64_t time_ns)
{
	bool idle = thread->rotating && !thread->stirred && thread->state != BREAKPOINT_RESUMED;

	for (guint i = 0; i < thread->accounts->len; i++) {
		struct account *account = account_at(thread, i);

		if (!account->booked_ns || account->booked_ns >= time_ns)
			continue;
		if (!idle)
			book_account(thread, account, time_ns);
		account->booked_ns = time_ns;
	}
}

static void recover(struct counting *counting, struct counted_thread *thread)
{
	size_t ring_bytes = breakpoints_ring_bytes(thread->breakpoints);

	book_time(thread, thread->overflow_ns);
	close_ring(counting, thread);
	open_ring(counting, thread,
		  MIN(RING_GROWTH * ring_bytes, ring_bytes + counting->ring_room));
	for (guint i = 0; i < thread->accounts->len; i++)
		account_at(thread, i)->booked_ns = 0;
	watch_arm(counting, thread, PROFILE_DOUBT_LOST, thread->overflow_ns);
	thread->overflow_ns = 0;
	thread->process->stale = true;
}

/* Other code may pass through the place that a call returns to. */
static bool ban_busy_caller(struct counted_thread *thread)
{
	bool banned = false;

	for (guint i = 0; i < thread->callers->len; i++) {
		struct caller *caller = &g_array_index(thread->callers, struct caller, i);
		const struct slot *slot = slot_at(thread, caller->address);

		if (slot && 2 * slot->stray_hits > thread->burst_hits) {
			matching_give_up(thread, caller->address);
			banned = caller->banned = true;
		}
	}
	return banned;
}

static void drop_busiest_function(struct counting *counting, struct counted_thread *thread)
{
	struct function *function = busiest_account(thread)->probe->function;
	struct counted_thread *other;
	GHashTableIter threads;

	if (function->dropped)
		return;
	function->dropped = true;
	counting_note(counting,
		      "%s was dropped after %.2f s: at %.0f us a call, counting it took over %g%% "
		      "of thread %d's time\n  Count a caller of it instead, or raise --budget.",
		      function->label, (double)(counting_now_ns() - counting->origin_ns) / 1e9,
		      2 * (double)counting->hit_ns / 1000,
		      100 * counting->host.options->capture.budget, thread->tid);
	g_hash_table_iter_init(&threads, counting->threads);
	while (g_hash_table_iter_next(&threads, NULL, (void **)&other))
		other->wants_plan = true;
}

static void end_burst(struct counted_thread *thread)
{
	thread->burst_hits = 0;
	for (size_t i = 0; i < ARCH_BREAKPOINTS; i++)
		thread->slots[i].stray_hits = 0;
	for (guint i = 0; i < thread->accounts->len; i++)
		account_at(thread, i)->burst_hits = 0;
}

static void keep_budget(struct counting *counting, struct counted_thread *thread,
			uint64_t passed_ns)
{
	double budget = counting->host.options->capture.budget;
	uint64_t hits = thread->odometer.hits - thread->settled_hits;

	thread->settled_hits += hits;
	thread->burst_hits += hits;
	thread->debt_ns += (double)(hits * counting->hit_ns) - budget * (double)passed_ns;
	if (thread->debt_ns > budget * BURST_NS) {
		if (!ban_busy_caller(thread))
			drop_busiest_function(counting, thread);
		thread->wants_plan = true;
		thread->debt_ns = budget * BURST_NS / 2;
		end_burst(thread);
	} else if (thread->debt_ns <= 0) {
		thread->debt_ns = 0;
		end_burst(thread);
	}
}

void watch_settle(struct counting *counting, struct counted_thread *thread, uint64_t time_ns)
{
	uint64_t busy_until_ns = thread->overflow_ns ?: time_ns;
	uint64_t passed_ns = busy_until_ns - MIN(busy_until_ns, thread->settled_ns);

	if (thread->exited || thread->refusal)
		return;
	if (thread->overflow_ns)
		recover(counting, thread);
	book_time(thread, time_ns);
	keep_budget(counting, thread, passed_ns);
	plan(counting, thread, time_ns);
	thread->settled_ns = time_ns;
	thread->stirred = false;
}

void watch_check_refused(struct counting *counting, struct counted_thread *thread)
{
	if (!thread->refusal)
		return;

	struct proc_schedstat now = watch_read_counters(thread->process->pid, thread->tid);

	if (memcmp(&now, &thread->refused_at, sizeof(now)) == 0)
		return;
	tell_of_refusal(counting, thread, thread->refusal);
	watch_add_doubt(thread, PROFILE_DOUBT_REFUSED);
	thread->refusal = 0;
}

void watch_end(struct counting *counting, struct counted_thread *thread, uint64_t time_ns)
{
	if (!thread->exited && !thread->refusal)
		book_time(thread, time_ns);
	if (thread->overflow_ns)
		watch_add_doubt(thread, PROFILE_DOUBT_LOST);
	if (thread->breakpoints)
		close_ring(counting, thread);
	thread->exited = true;
}

void watch_free(struct counted_thread *thread)
{
	g_ptr_array_unref(thread->accounts);
	g_array_unref(thread->callers);
	g_array_unref(thread->open_calls);
	g_clear_pointer(&thread->trail, g_array_unref);
	g_clear_pointer(&thread->slow_calls, g_array_unref);
	g_free(thread);
}
