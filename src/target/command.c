#include <stacktally/target/command.h>

#include <errno.h>
#include <fcntl.h>
#include <stacktally/base/time.h>
#include <stacktally/proc/mapped.h>
#include <stacktally/proc/maps.h>
#include <stacktally/proc/thread.h>
#include <stacktally/target/stop.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CANNOT_EXECUTE 126
#define MAX_START_STOPS 64

struct command {
	pid_t pid;
	bool held;
	struct stop stop; /* the exit from a call, once it is to make calls of ours */

	GMutex lock; /* for the rest */
	bool ended;
	int status;
	struct rusage usage;
};

pid_t command_pid(const struct command *command)
{
	return command->pid;
}

bool command_is_held(const struct command *command)
{
	return command->held;
}

static void let_go(struct command *command, int signal)
{
	if (command->held)
		ptrace(PTRACE_DETACH, command->pid, 0, signal);
	command->held = false;
}

void command_release(struct command *command)
{
	let_go(command, 0);
}

/* Under a tracer an exec gains no privilege. A script's interpreter might have some to gain. */
static bool is_plain_program(const char *name)
{
	g_autofree char *path = g_find_program_in_path(name);
	struct stat status;

	if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_mode & (S_ISUID | S_ISGID) ||
	    getxattr(path, "security.capability", NULL, 0) > 0)
		return false;

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool is_elf = proc_is_elf(fd);

	close(fd);
	return is_elf;
}

static bool read_next_stop(const struct command *command, struct stop *stop)
{
	siginfo_t info = { 0 };

	*stop = (struct stop){ .pid = command->pid };
	waitid(P_PID, (id_t)command->pid, &info, WEXITED | WNOWAIT);
	return info.si_code == CLD_TRAPPED && stop_read(&info, stop);
}

/* Any other stop is for a signal, which the command gets, and goes its way. Returns the PC, or 0.
 */
static uint64_t await_stop(struct command *command, enum stop_kind wanted, struct stop *stop)
{
	struct arch_regs regs;

	if (!read_next_stop(command, stop) || stop->kind != wanted) {
		let_go(command, stop->signal);
		return 0;
	}
	arch_context_regs(&stop->context, &regs);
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

/* Steps the loader from one system call to the next until it sets the thread pointer. By then it
 * has mapped the linked libraries, and has run none of their code. */
static void run_loader(struct command *command)
{
	struct proc_mapping loader;
	struct stop stop;
	uint64_t pc = await_stop(command, STOP_EXEC, &stop);

	if (!pc || !find_loader(command->pid, pc, &loader))
		return;
	do {
		ptrace(PTRACE_SYSCALL, command->pid, 0, 0);
		if (await_stop(command, STOP_CALL, &stop) - loader.start >=
		    loader.end - loader.start)
			let_go(command, 0);
	} while (command->held && !(stop.in_call && arch_call_sets_thread_pointer(&stop.call)));
}

/* Probes need the thread pointer, which a static program sets in its own start-up code. */
static void run_to_thread_pointer(struct command *command)
{
	struct stop *stop = &command->stop;

	for (int i = 0; command->held && i < MAX_START_STOPS; i++) {
		ptrace(PTRACE_SYSCALL, command->pid, 0, 0);
		if (await_stop(command, STOP_CALL, stop) && stop->in_call && stop->result == 0 &&
		    arch_call_sets_thread_pointer(&stop->call))
			return;
	}
	let_go(command, 0);
}

void command_call_aside(struct command *command, struct aside *aside)
{
	struct stop *stop = &command->stop;

	if (!stop->in_call)
		run_to_thread_pointer(command);
	if (!command->held || !aside_begin(aside, stop))
		return;
	do
		ptrace(PTRACE_SYSCALL, command->pid, 0, 0);
	while (read_next_stop(command, stop) && aside_continue(aside, stop));
	if (aside->state != ASIDE_DONE)
		let_go(command, stop->signal);
}

_Noreturn static void execute(const struct command_options *options, int link)
{
	char go;

	if (read(link, &go, 1) != 1)
		_exit(CANNOT_EXECUTE);
	sigaction(SIGCHLD, &options->child_action, NULL);
	sigprocmask(SIG_SETMASK, &options->mask, NULL);
	execvp(options->words[0], options->words);

	int cause = errno;

	send(link, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(CANNOT_EXECUTE);
}

struct command *command_start(const struct command_options *options)
{
	g_autofree struct command *command = g_new0(struct command, 1);
	int link[2], cause = 0;

	prctl(PR_SET_CHILD_SUBREAPER, options->adopts_orphans);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) != 0 ||
	    (command->pid = fork()) < 0)
		return NULL;
	if (command->pid == 0) {
		close(link[0]);
		execute(options, link[1]);
	}
	close(link[1]);

	/* The command stays in the front end's process group. With its parent in another session,
	 * that group is orphaned, or not, just as it was. */
	setsid();
	command->held = options->held && is_plain_program(options->words[0]) &&
			ptrace(PTRACE_SEIZE, command->pid, 0, STOP_OPTIONS) == 0;
	if (send(link[0], "", 1, MSG_NOSIGNAL) != 1)
		cause = errno;
	if (command->held)
		run_loader(command);
	if (read(link[0], &cause, sizeof(cause)) < 0)
		cause = errno;
	close(link[0]);
	errno = cause;
	return cause ? NULL : g_steal_pointer(&command);
}

bool command_reap(struct command *command, pid_t tid)
{
	if (!command || tid != command->pid)
		return waitpid(tid, NULL, WNOHANG | __WALL | __WNOTHREAD) == tid;
	g_mutex_lock(&command->lock);

	bool reaped = wait4(tid, &command->status, WNOHANG | __WALL, &command->usage) == tid;

	command->ended |= reaped;
	g_mutex_unlock(&command->lock);
	return reaped;
}

/* Whoever waits for the command may have looked just before this, and so is told again. */
void command_note_exit(struct command *command, pid_t tid, int status)
{
	if (!command || tid != command->pid)
		return;
	g_mutex_lock(&command->lock);
	command->ended = true;
	command->status = status;
	getrusage(RUSAGE_CHILDREN, &command->usage);
	g_mutex_unlock(&command->lock);
	kill(getpid(), SIGCHLD);
}

/* A wait also shows the stops and the tracees of other pthreads, and must leave them alone. It
 * shows the caller's own children first. */
static bool reap_exited(struct command *command, idtype_t type)
{
	siginfo_t info = { 0 };

	return waitid(type, (id_t)command->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       info.si_pid && info.si_code != CLD_TRAPPED && command_reap(command, info.si_pid);
}

static uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * US;
}

bool command_has_ended(struct command *command, int *status, uint64_t *cpu_ns)
{
	reap_exited(command, P_PID);
	while (reap_exited(command, P_ALL))
		;

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&command->lock);

	*status = command->status;
	*cpu_ns = timeval_ns(command->usage.ru_utime) + timeval_ns(command->usage.ru_stime);
	return command->ended;
}
