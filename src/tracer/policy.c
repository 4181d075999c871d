#include <stacktally/tracer/policy.h>

#include <linux/capability.h>
#include <stacktally/base/kernel.h>
#include <stacktally/target/transfer.h>
#include <stacktally/tracer/signals.h>
#include <stacktally/tracer/sliding.h>
#include <stacktally/tracer/timed.h>
#include <sys/eventfd.h>

#define EVIDENCE_LOOKS 400
#define LEAST_LATE_LOOKS 3
#define NOTABLE_LOSS 0.025
#define LEAST_LOST_TICKS 2

/* Stops themselves cost a sampler its credit with the scheduler, so it is often late only while it
 * makes them. Each return to them is therefore put off for longer. */
#define FIRST_STAY_NS (500 * MS)
#define STAY_GROWTH 20

/* A followed thread waits for us to wake, to serve it, and for its own wake-up. Only the second can
 * be measured. One stop that we were preempted in does not end the following. */
#define FOLLOW_WINDOW_NS (100 * MS)
#define CALL_STOP_PARTS 3
#define LEAST_CALL_STOP_NS (10 * US)
#define MOST_CALL_STOP_NS MS

/* An exec mostly follows a fork at once, or by way of `sh -c`. CPU time is the measure, since a new
 * child can wait long for its first turn. */
#define YOUNG_CPU_NS (3 * MS)

static bool is_auto(const struct thread *thread)
{
	return thread->services->options->mode == CAPTURE_AUTO;
}

/* Without privilege the stop-free source sees no kernel mode, and may lose more than it gains. */
static bool is_worth_moving(const struct thread *thread, double loss)
{
	const struct host *host = &thread->services->host;
	const struct proc_stat *stat = &thread->task.stat;
	bool sees_kernel = host->perf_paranoid < HOST_MAX_USER_PARANOID ||
			   host_is_capable(host, CAP_PERFMON) ||
			   host_is_capable(host, CAP_SYS_ADMIN);

	double ticks = (double)(stat->user_ticks + stat->system_ticks);

	return loss > NOTABLE_LOSS &&
	       (sees_kernel || loss * ticks > (double)stat->system_ticks + LEAST_LOST_TICKS);
}

static enum reason find_reason(const struct thread *thread, enum signals_advice advice)
{
	const struct services *services = thread->services;
	const struct thread_evidence *evidence = &thread->evidence;

	if (services->options->mode == CAPTURE_NO_STOP)
		return REASON_ASKED;
	if (thread->task.stat.realtime_priority &&
	    !placement_can_hold(services->placement, thread->task.tid))
		return REASON_REALTIME;
	if (!services->allows[SOURCE_PTRACE])
		return REASON_REFUSED;
	if (!is_auto(thread))
		return REASON_NONE;
	if (mappings_facts(thread->process->mappings, MAPPINGS_WITHOUT_MAPS).checks_leaks)
		return REASON_SANITIZER;
	if (advice == SIGNALS_LISTEN || advice == SIGNALS_KEEP_OFF)
		return REASON_SIGNALS;
	if (evidence->fragile)
		return REASON_FRAGILE;

	/* A refusal can pass, so stops are still tried. The risks must therefore come first. */
	if (evidence->refusals >= REFUSALS_TO_BELIEVE)
		return REASON_REFUSED;
	if (evidence->late_looks >= LEAST_LATE_LOOKS &&
	    is_worth_moving(thread, (double)evidence->late_looks / evidence->looks))
		return REASON_STARVED;
	return is_worth_moving(thread, sliding_loss(thread)) ? REASON_SLIDING : REASON_NONE;
}

static void tell(struct thread *thread, enum reason reason, enum note_kind kind, const char *what)
{
	static const char *const texts[] = {
		[REASON_ABI] = "it runs 32-bit code",
		[REASON_REFUSED] = "ptrace was refused",
		[REASON_REALTIME] =
			"real-time threads leave the tracer no CPU from which to stop it safely",
		[REASON_SIGNALS] = "a stop could send one of its signals to a sleeping sibling",
		[REASON_FRAGILE] = "a stop could cut one of its calls short for good",
		[REASON_SANITIZER] = "LeakSanitizer fails if it meets a tracer",
		[REASON_STARVED] = "busy threads kept the tracer from its CPU",
		[REASON_SLIDING] = "its stops kept landing on system calls",
	};

	if (reason != REASON_ASKED && !(thread->evidence.told & 1u << reason))
		channel_send_note(thread->services->channel, kind, "Thread %d (%s) was %s: %s.",
				  thread->task.tid, thread->task.stat.name, what, texts[reason]);
	thread->evidence.told |= 1u << reason;
}

/* Signals can cease. Lateness can pass, and is still measured while the thread is not stopped. */
static bool may_return_to_stops(struct thread *thread, enum reason reason, uint64_t time_ns)
{
	struct thread_evidence *evidence = &thread->evidence;

	if (evidence->moved == REASON_SIGNALS)
		return reason == REASON_NONE;
	if (evidence->moved != REASON_STARVED || reason != REASON_NONE ||
	    evidence->late_looks > NOTABLE_LOSS / 2 * evidence->looks ||
	    time_ns - evidence->moved_ns <= FIRST_STAY_NS + evidence->stay_ns)
		return false;
	evidence->looks = evidence->late_looks = 0;
	evidence->stay_ns = STAY_GROWTH * (FIRST_STAY_NS + evidence->stay_ns);
	return true;
}

/* Returns whether the stop-free source has the thread. */
static bool choose_source(struct thread *thread, const struct tick *tick, enum reason reason)
{
	struct thread_evidence *evidence = &thread->evidence;

	if (may_return_to_stops(thread, reason, tick->planned_ns)) {
		timed_stop(thread, tick);
		evidence->moved = REASON_NONE;
	}
	if ((!reason && !evidence->moved) || !timed_start(thread, tick))
		return false;
	if (!evidence->moved) {
		evidence->moved = reason;
		evidence->moved_ns = tick->planned_ns;
		tell(thread, reason, NOTE_MOVED, "sampled without stops");
	}
	return true;
}

/* Following begins at a stop, and that one must not meet a fragile call. The kernel's timer has to
 * have found the thread in its own code twice since it last slept or was found in the kernel. */
static bool is_surely_computing(struct thread *thread)
{
	struct thread_evidence *evidence = &thread->evidence;
	const struct proc_stat *stat = &thread->task.stat;

	if (!thread_read_stat(thread))
		return false;
	if (stat->system_ticks != evidence->calm_system_ticks || !evidence->calm_user_ticks) {
		evidence->calm_system_ticks = stat->system_ticks;
		evidence->calm_user_ticks = stat->user_ticks + 2;
	}
	return stat->user_ticks >= evidence->calm_user_ticks;
}

static struct decision unsampled(enum cause cause, enum hold_state hold)
{
	return (struct decision){ DECISION_UNSAMPLED, cause, hold };
}

static struct decision decide_on_fragile(struct thread *thread)
{
	tell(thread, REASON_FRAGILE, NOTE_OTHER,
	     "stopped only between its system calls, if at all");
	if (!thread->evidence.too_costly_to_follow &&
	    (hold_state(thread->hold) == HOLD_FOLLOWING || is_surely_computing(thread)))
		return (struct decision){ .action = DECISION_STOP, .hold = HOLD_FOLLOWING };
	return unsampled(CAUSE_RISK, HOLD_FREE);
}

static bool is_young(const struct thread *thread)
{
	return *thread->services->spares_young_processes && thread->task.tid == thread->task.pid &&
	       thread->task.counters.cpu_ns < YOUNG_CPU_NS;
}

bool policy_knows_abi(const struct thread *thread)
{
	return ARCH_SAMPLES_32 ||
	       mappings_facts(thread->process->mappings, MAPPINGS_WITHOUT_MAPS).abi != ARCH_ABI_32;
}

struct decision policy_decide(struct thread *thread, const struct tick *tick)
{
	if (!policy_knows_abi(thread)) {
		tell(thread, REASON_ABI, NOTE_OTHER, "not sampled");
		return unsampled(CAUSE_DENIED, HOLD_FREE);
	}

	const struct services *services = thread->services;
	bool listens = is_auto(thread) && services->allows[SOURCE_PTRACE] &&
		       services->options->schedule != CAPTURE_DUMP;
	enum signals_advice advice =
		listens ? signals_advise(thread, tick->planned_ns) : SIGNALS_STOP;
	enum reason reason = find_reason(thread, advice);
	bool attaches =
		reason == REASON_NONE || reason == REASON_SIGNALS || reason >= REASON_STARVED;
	enum hold_state hold = attaches && advice != SIGNALS_STOP && advice != SIGNALS_KEEP_OFF
				       ? HOLD_LISTENING
				       : HOLD_FREE;

	if (choose_source(thread, tick, reason))
		return (struct decision){ .action = DECISION_TIMED,
					  .hold = reason == REASON_SIGNALS ? hold : HOLD_FREE };
	if (reason == REASON_ASKED || !services->allows[SOURCE_PTRACE])
		return unsampled(CAUSE_DENIED, HOLD_FREE);
	if (reason == REASON_REALTIME)
		return unsampled(CAUSE_REALTIME, HOLD_FREE);
	if (reason == REASON_SIGNALS || reason == REASON_SANITIZER) {
		tell(thread, reason, NOTE_OTHER, "not stopped");
		return unsampled(CAUSE_RISK, hold);
	}
	if (reason == REASON_FRAGILE)
		return decide_on_fragile(thread);
	if (advice == SIGNALS_AWAIT_CHILD)
		return (struct decision){ DECISION_SKIP, CAUSE_NONE, HOLD_FREE };
	if (is_young(thread)) {
		eventfd_write(thread->services->spared_fd, 1);
		return unsampled(CAUSE_FORKED, HOLD_FREE);
	}
	return (struct decision){ advice == SIGNALS_LISTEN_FIRST ? DECISION_SKIP : DECISION_STOP,
				  CAUSE_NONE, hold };
}

void policy_consider(struct thread *thread, const struct tick *tick)
{
	if (!thread->timed.source)
		choose_source(thread, tick, find_reason(thread, SIGNALS_STOP));
}

void policy_note_look(struct thread *thread, bool late)
{
	struct thread_evidence *evidence = &thread->evidence;

	evidence->late_looks += late;
	if (++evidence->looks > EVIDENCE_LOOKS) {
		evidence->looks /= 2;
		evidence->late_looks /= 2;
	}
}

bool policy_note_attach(struct thread *thread, unsigned refusals)
{
	thread->evidence.refusals = refusals ? thread->evidence.refusals + refusals : 0;
	return thread->evidence.refusals >= REFUSALS_TO_BELIEVE;
}

/* The answer for a read costs a stat(), and holds for as long as its descriptor does. */
static bool sleeps_in_fragile_call(struct thread *thread, struct arch_call call)
{
	struct arch_call *harmless = &thread->evidence.harmless_read;
	enum arch_syscall_id id = arch_call_id(&call);

	if (call.number == harmless->number && call.arg[0] == harmless->arg[0])
		return false;
	if (id == ARCH_SYS_read || id == ARCH_SYS_readv)
		*harmless = call;
	transfer_unwrap(thread->task.tid, &call);
	return transfer_is_fragile(thread->task.pid, thread->task.tid, &call, TRANSFER_ASLEEP);
}

/* The kernel takes these up again where they were, but perhaps through restart_syscall, which a
 * filter of the thread's own may forbid. */
static bool can_be_interrupted(const struct thread *thread, const struct proc_wait *wait)
{
	const struct arch_syscall *row = arch_syscall_find(&wait->call);

	return row && row->interrupt == ARCH_INTERRUPT_RESUMES &&
	       (row->wait == ARCH_WAIT_FUTEX || row->wait == ARCH_WAIT_SLEEP ||
		row->wait == ARCH_WAIT_POLL || row->wait == ARCH_WAIT_CHILD) &&
	       !proc_has_own_filter(thread->task.pid, thread->task.tid);
}

bool policy_note_sleep(struct thread *thread, const struct proc_wait *wait)
{
	struct thread_evidence *evidence = &thread->evidence;

	if (!is_auto(thread) || wait->state != 'S' || wait->call.number < 0)
		return false;
	signals_note_sleep(thread, &wait->call);
	evidence->calm_user_ticks = 0;
	if (!evidence->fragile) {
		evidence->fragile = sleeps_in_fragile_call(thread, wait->call);
		return false;
	}
	return evidence->told & 1u << REASON_FRAGILE && !thread->timed.source &&
	       !evidence->too_costly_to_follow && hold_state(thread->hold) == HOLD_FREE &&
	       find_reason(thread, SIGNALS_STOP) == REASON_FRAGILE && !thread->signals.exposed &&
	       can_be_interrupted(thread, wait);
}

void policy_note_report(struct thread *thread, const struct hold_report *report)
{
	struct thread_evidence *evidence = &thread->evidence;

	evidence->fragile |= report->repair.fragile;
	evidence->too_costly_to_follow |= report->cannot_be_followed;
	if (report->process_signal)
		signals_note(thread, report->process_signal, report->noticed_ns);
	if (hold_state(thread->hold) != HOLD_FOLLOWING)
		return;
	if (report->noticed_ns - evidence->follow_window_ns > FOLLOW_WINDOW_NS) {
		evidence->follow_window_ns = report->noticed_ns;
		evidence->follow_cost_ns = 0;
	}
	evidence->follow_cost_ns +=
		CLAMP(CALL_STOP_PARTS * (report->released_ns - report->noticed_ns),
		      LEAST_CALL_STOP_NS, MOST_CALL_STOP_NS);
	if ((double)evidence->follow_cost_ns >
	    thread->services->options->budget * FOLLOW_WINDOW_NS) {
		evidence->too_costly_to_follow = true;
		hold_plan(thread->hold, HOLD_FREE);
	}
}
