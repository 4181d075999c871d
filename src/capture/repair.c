/*
 * Undoes what a stop does to a system call. This is the only file that writes into the target.
 *
 * A call that failed with EINTR is restarted. One that was cut short goes on in the stub, which
 * needs no tracer. The tracer stays attached all the same, to take the thread out of the stub
 * before a handler runs: the stub has no unwind entry, and a handler may unwind through it.
 */
#include "tracer.h"

#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>

/* The kernel's own restart codes, from include/linux/errno.h. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

/* The stub goes at the very end of the vDSO, and only if that and the bytes before it are unused.
 */
#define STUB_SPACE 128
#define STUB_MARGIN 64

/* A call that keeps being interrupted although no signal comes is left to the program. */
#define MAX_FRUITLESS_ROUNDS 4

/* A thread that has run for longer since its sleep is past the end of that call, and in another
 * with the same arguments. */
#define WAKING_CPU_NS (50 * US)

#define IGNORED_BY_DEFAULT                                                               \
	(PROC_SIGNAL_BIT(SIGCHLD) | PROC_SIGNAL_BIT(SIGCONT) | PROC_SIGNAL_BIT(SIGURG) | \
	 PROC_SIGNAL_BIT(SIGWINCH))

struct repair {
	struct cut_call cut;
	uint64_t stub; /* 0 for a call that the kernel restarts itself */
	unsigned fruitless_rounds;
	bool writes_to_socket;
};

const struct arch_context *repair_caller(const struct repair *repair, struct arch_call *call)
{
	*call = repair->cut.call;
	return &repair->cut.caller;
}

/* An untraced thread would not even have been woken by an ignored signal. */
static bool really_interrupts(const struct thread *thread, const struct stop *stop)
{
	struct proc_status status;

	if (stop->kind != STOP_SIGNAL)
		return stop->kind == STOP_GROUP;
	return !proc_status(thread->process->pid, thread->tid, &status) ||
	       !((status.ignored | (IGNORED_BY_DEFAULT & ~status.caught)) &
		 PROC_SIGNAL_BIT(stop->signal));
}

static bool set_context(const struct thread *thread, const struct arch_context *context)
{
	return ptrace(PTRACE_SETREGS, thread->tid, 0, context) == 0;
}

/* The kernel restarts the call, or turns this back into EINTR if a handler runs first. */
static void restart_call(struct tracer *tracer, const struct thread *thread, struct stop *stop)
{
	arch_context_set_result(&stop->context, -ERESTARTNOHAND);
	tracer->totals.restarts += set_context(thread, &stop->context);
}

/* The stub's address, or 0. Writing it gives the process a copy of that page of its own. */
static uint64_t install_stub(const struct thread *thread, enum arch_abi abi)
{
	static const uint8_t zeros[STUB_MARGIN + STUB_SPACE];
	const struct space_facts *facts = space_facts(thread->process->space);
	uint64_t address = facts->vdso_end - STUB_SPACE;
	uint8_t wanted[STUB_SPACE] = { 0 }, found[sizeof(zeros)], magic[SELFMAG];
	size_t size;
	const uint8_t *code = arch_stub_code(abi, &size);

	g_assert(size <= sizeof(wanted));
	memcpy(wanted, code, size);
	if (!facts->vdso_end || proc_read_memory(thread->tid, address - STUB_MARGIN, found,
						 sizeof(found)) < sizeof(found))
		return 0;
	if (memcmp(found + STUB_MARGIN, wanted, sizeof(wanted)) == 0)
		return address;
	if (memcmp(found, zeros, sizeof(found)) != 0 ||
	    proc_read_memory(thread->tid, facts->vdso_start, magic, SELFMAG) < SELFMAG ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return 0;

	for (size_t at = 0; at < size; at += sizeof(long)) {
		long word;

		memcpy(&word, wanted + at, sizeof(word));
		if (ptrace(PTRACE_POKETEXT, thread->tid, address + at, word) != 0)
			return 0;
	}
	return address;
}

/* Nothing has changed for the thread until the last step, which is one system call. */
static bool enter_stub(struct tracer *tracer, const struct thread *thread, struct repair *repair)
{
	struct arch_stub_frame *frame = &tracer->frame;
	struct arch_context entry;

	if (!remainder_plan(tracer, thread, &repair->cut, &tracer->job))
		return false;
	repair->writes_to_socket = tracer->job.poll_events == POLLOUT;
	if (!repair->stub)
		repair->stub = install_stub(thread, repair->cut.call.abi);
	if (repair->stub) {
		arch_stub_prepare(&repair->cut.caller, &tracer->job, repair->stub, frame, &entry);

		/* Unlike process_vm_writev(), a peek makes the main thread's stack grow. */
		ptrace(PTRACE_PEEKDATA, thread->tid, frame->address, 0);
		if (process_vm_writev(thread->tid, &(struct iovec){ frame->bytes, frame->size }, 1,
				      &(struct iovec){ (void *)frame->address, frame->size }, 1,
				      0) == (ssize_t)frame->size)
			return set_context(thread, &entry);
	}
	tracer->unfinished_transfers++;
	return false;
}

static void leave_stub(const struct thread *thread, const struct repair *repair)
{
	struct arch_context caller = repair->cut.caller;

	arch_context_end_call(&caller, repair->cut.done);
	set_context(thread, &caller);
}

static bool is_interruption(int64_t result)
{
	return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK);
}

static bool is_broken_connection(int64_t result)
{
	return result == -ECONNRESET || result == -EPIPE || result == -ETIMEDOUT;
}

static bool poll_allows_call(const struct thread *thread, const struct repair *repair,
			     int64_t result, uint64_t pollfd_address)
{
	struct pollfd pollfd;

	return result == 1 &&
	       proc_read_memory(thread->tid, pollfd_address, &pollfd, sizeof(pollfd)) ==
		       sizeof(pollfd) &&
	       !(pollfd.revents & remainder_poll_refusals(repair->cut.row));
}

static bool supervise_stub(struct tracer *tracer, struct thread *thread, const struct stop *stop)
{
	struct repair *repair = thread->repair;
	uint64_t pollfd_address;
	int64_t result;
	enum arch_stub_step step =
		arch_stub_step(&stop->context, repair->stub, &result, &pollfd_address);
	bool again = false;

	if (step == ARCH_STUB_OUTSIDE)
		return false;
	if (stop->kind != STOP_SYSCALL) {
		repair->fruitless_rounds = 0;
		if (!really_interrupts(thread, stop))
			return true;
	} else if (result == -ENOSYS) {
		/* The entry to a call. */
		return true;
	} else if (is_interruption(result)) {
		again = ++repair->fruitless_rounds <= MAX_FRUITLESS_ROUNDS;
	} else if (step == ARCH_STUB_POLLED) {
		if (poll_allows_call(thread, repair, result, pollfd_address))
			return true;
	} else if (result > 0 && repair->cut.row->transfer != ARCH_TRANSFER_URING) {
		repair->cut.done += result;
		repair->fruitless_rounds = 0;
		again = true;
	} else if (repair->writes_to_socket && is_broken_connection(result)) {
		/* It broke after the poll(), and the rest has used the error up. Were the program
		 * to get the count, its next write would raise a SIGPIPE that it never has. */
		repair->cut.done = result;
	}
	if (again && enter_stub(tracer, thread, repair))
		return true;
	leave_stub(thread, repair);
	return false;
}

/* A restarted connect() finds itself under way, and says so instead of EINPROGRESS on a timeout. */
static bool supervise_restart(struct tracer *tracer, struct thread *thread, struct stop *stop)
{
	struct arch_call call;
	int64_t result;

	if (stop->kind != STOP_SYSCALL)
		return !really_interrupts(thread, stop);
	if (!arch_context_call(&stop->context, &call, &result) || result == -ENOSYS)
		return true;
	if (result == -EINTR) {
		restart_call(tracer, thread, stop);
		return true;
	}
	if (result == -EALREADY) {
		arch_context_set_result(&stop->context, -EINPROGRESS);
		set_context(thread, &stop->context);
	}
	return false;
}

static void unwrap_call(const struct thread *thread, struct arch_call *call)
{
	uint64_t address = arch_call_wrapped_args(call);
	uint32_t args[ARCH_CALL_ARGS] = { 0 };

	if (address && proc_read_memory(thread->tid, address, args, sizeof(args)))
		arch_call_unwrap(call, args);
}

/* Whether the thread had been asleep in this very call, or was off its CPU when last looked at. */
static void recall_sleep(struct tracer *tracer, struct thread *thread, struct cut_call *cut)
{
	bool same_call = thread->call.number == cut->call.number &&
			 memcmp(thread->call.arg, cut->call.arg, sizeof(cut->call.arg)) == 0;
	uint64_t slept_ns = same_call ? thread->slept_ns : 0;
	bool asynchronous = cut->row->wait == ARCH_WAIT_ASYNC_IO;

	if ((slept_ns || asynchronous) && thread_read_counters(tracer, thread)) {
		if (thread->counters.cpu_ns - thread->asleep_cpu_ns > WAKING_CPU_NS)
			slept_ns = 0;
		if (asynchronous && thread->counters.runs != thread->interrupted_runs)
			slept_ns = MAX(slept_ns,
				       now_ns() - thread->tick.planned_ns + 2 * period_ns(tracer));
	}
	cut->began_ns = now_ns() - slept_ns;
	cut->slept = slept_ns > 0;
}

static bool begin(struct tracer *tracer, struct thread *thread, struct stop *stop)
{
	struct repair repair = { .cut.caller = stop->context };
	struct cut_call *cut = &repair.cut;

	/* A real group stop interrupts the call with or without us. */
	if (stop->kind == STOP_GROUP || !arch_context_call(&stop->context, &cut->call, &cut->done))
		return false;
	if (cut->done == -ERESTART_RESTARTBLOCK && !arch_call_is_restart(&cut->call)) {
		thread->call = cut->call;

		/* The kernel would go on with restart_syscall. The sleep has only just begun. */
		if (thread_has_own_filter(tracer, thread) && !really_interrupts(thread, stop))
			restart_call(tracer, thread, stop);
	}
	unwrap_call(thread, &cut->call);
	cut->row = arch_syscall_find(&cut->call);
	if (!cut->row || cut->row->interrupt == ARCH_INTERRUPT_BREAKS)
		return false;
	policy_weigh_call(thread, cut->row, &cut->call);

	if (cut->done == -EINTR && cut->row->interrupt != ARCH_INTERRUPT_RESUMES) {
		restart_call(tracer, thread, stop);
		if (cut->row->interrupt != ARCH_INTERRUPT_WATCHED ||
		    really_interrupts(thread, stop))
			return false;
	} else {
		if (cut->done < 0 || cut->row->transfer == ARCH_TRANSFER_NONE ||
		    really_interrupts(thread, stop))
			return false;
		recall_sleep(tracer, thread, cut);
		if (!enter_stub(tracer, thread, &repair))
			return false;
		tracer->totals.finished_transfers++;
		thread->evidence.repairs++;
	}
	thread->repair = g_memdup2(&repair, sizeof(repair));
	return true;
}

bool repair_stop(struct tracer *tracer, struct thread *thread, struct stop *stop)
{
	bool stays;

	if (!thread->repair)
		stays = begin(tracer, thread, stop);
	else if (thread->repair->stub)
		stays = supervise_stub(tracer, thread, stop);
	else
		stays = supervise_restart(tracer, thread, stop);
	thread->slept_ns = 0;
	return stays;
}
