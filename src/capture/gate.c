/*
 * Holds a launched command until its breakpoints are set, so that its first call is counted.
 *
 * The loader is stepped from one system call to the next until it sets the thread pointer: by then
 * it has mapped the linked libraries and run none of their code. Nothing is written, and the
 * tracer's death just lets the command go.
 */
#include "tracer.h"

#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_HOLD_MS 3000

#define EXEC_STOP (SIGTRAP | PTRACE_EVENT_EXEC << 8)

/* Under a tracer an exec gains no privilege. A script's interpreter might have some to gain. */
static bool is_plain_program(const char *command)
{
	g_autofree char *path = g_find_program_in_path(command);
	char magic[SELFMAG] = "";
	struct stat status;

	if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_mode & (S_ISUID | S_ISGID) ||
	    getxattr(path, "security.capability", NULL, 0) > 0)
		return false;

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool is_elf = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;

	close(fd);
	return is_elf;
}

void gate_close(struct tracer *tracer)
{
	const struct capture_options *options = tracer->options;

	tracer->gated = options->counts_calls && options->mode != CAPTURE_NO_STOP &&
			is_plain_program(options->command[0]) &&
			ptrace(PTRACE_SEIZE, tracer->command, 0,
			       PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) == 0;
}

static void let_go(struct tracer *tracer, int signal)
{
	if (tracer->gated)
		ptrace(PTRACE_DETACH, tracer->command, 0, signal);
	tracer->gated = false;
}

/* Any other stop is a signal, which the command gets, and goes its way. */
static bool await_stop(struct tracer *tracer, int wanted, struct arch_context *context)
{
	siginfo_t info = { 0 };

	waitid(P_PID, (id_t)tracer->command, &info, WEXITED | WNOWAIT | __WALL);
	if (info.si_code == CLD_TRAPPED && info.si_status == wanted &&
	    ptrace(PTRACE_GETREGS, tracer->command, 0, context) == 0)
		return true;
	let_go(tracer, info.si_status < NSIG ? info.si_status : 0);
	return false;
}

static uint64_t program_counter(const struct arch_context *context)
{
	struct arch_regs regs;

	arch_context_regs(context, &regs);
	return regs.value[ARCH_REG_PC];
}

/* False for a static program, which starts in its own code. */
static bool find_loader(pid_t pid, uint64_t pc, struct proc_mapping *loader)
{
	struct proc_maps *maps = proc_maps_open(pid, pid);
	struct proc_mapping program;
	struct proc_stat stat;
	bool found = maps && proc_stat(pid, pid, &stat) &&
		     proc_maps_find(maps, PROC_MAPS_AT, stat.code_start, &program, NULL) &&
		     proc_maps_find(maps, PROC_MAPS_AT, pc, loader, NULL) &&
		     loader->inode != program.inode;

	proc_maps_close(maps);
	return found;
}

void gate_run_loader(struct tracer *tracer)
{
	struct arch_context context;
	struct proc_mapping loader;
	struct arch_call call;
	int64_t result;

	if (!tracer->gated || !await_stop(tracer, EXEC_STOP, &context) ||
	    !find_loader(tracer->command, program_counter(&context), &loader))
		return;
	do {
		ptrace(PTRACE_SYSCALL, tracer->command, 0, 0);
		if (!await_stop(tracer, SYSCALL_STOP, &context))
			return;
		if (program_counter(&context) - loader.start >= loader.end - loader.start)
			let_go(tracer, 0);
	} while (tracer->gated && !(arch_context_call(&context, &call, &result) &&
				    arch_call_sets_thread_pointer(&call)));
}

static void tell_of_thread(struct tracer *tracer, struct thread *thread, void *unused G_GNUC_UNUSED)
{
	if (thread_read_stat(tracer, thread))
		space_prepare(tracer, thread);
}

void gate_open(struct tracer *tracer)
{
	uint64_t deadline_ns = now_ns() + MAX_HOLD_MS * MS;
	struct pollfd front_end = { .fd = tracer->channel.fd };

	threads_visit(tracer, tell_of_thread, NULL);
	emit(tracer, &(struct capture_event){ .kind = CAPTURE_EVENT_READY }, now_ns());
	do {
		channel_flush(&tracer->channel);
		front_end.events = POLLIN | (tracer->channel.left_over ? POLLOUT : 0);
	} while (tracer->gated && now_ns() < deadline_ns && poll(&front_end, 1, MAX_HOLD_MS) > 0 &&
		 front_end.revents == POLLOUT);
	let_go(tracer, 0);
	tracer->tick.planned_ns = now_ns();
}
