/* Before Linux 4.7 waitid() cannot wait for threads, and waitpid() cannot leave an event in place.
 */
#include <stacktally/target/tracees.h>

#include <errno.h>
#include <stacktally/base/kernel.h>
#include <stacktally/proc/thread.h>
#include <sys/wait.h>

#define OWN_TRACEES (__WALL | __WNOTHREAD)

struct request {
	int options;
	siginfo_t *info;
	int status;
};

static int peek(idtype_t type, pid_t tid, siginfo_t *info, int options)
{
	return waitid(type, (id_t)tid, info, WEXITED | WNOWAIT | OWN_TRACEES | options);
}

static void *try_peek(void *unused G_GNUC_UNUSED)
{
	return GINT_TO_POINTER(peek(P_ALL, 0, &(siginfo_t){ 0 }, WNOHANG) == 0 || errno != EINVAL);
}

bool tracees_keep_signals(void)
{
	static GOnce once = G_ONCE_INIT;

	return g_once(&once, try_peek, NULL);
}

bool tracees_include(pid_t tid)
{
	struct proc_status status;

	if (tracees_keep_signals())
		return peek(P_PID, tid, &(siginfo_t){ 0 }, WNOHANG) == 0;
	return proc_status(tid, 0, &status) && status.tracer == own_tid();
}

static long peek_at_event(void *data)
{
	struct request *request = data;

	return peek(P_ALL, 0, request->info, request->options);
}

/* It asks for no resource usage, for which the kernel would add up all threads of the process while
 * this one stands still. */
static long take_event(void *data)
{
	struct request *request = data;
	pid_t tid = waitpid(-1, &request->status, OWN_TRACEES | request->options);

	request->info->si_pid = MAX(tid, 0);
	request->info->si_code = WIFSTOPPED(request->status) ? CLD_TRAPPED : CLD_EXITED;
	request->info->si_status = request->status >> 8;
	return tid;
}

/* Reaping a tracee that is not our child hands it on to its parent. */
bool tracees_await(struct waiter *waiter, uint64_t until_ns, struct command *command,
		   siginfo_t *info)
{
	struct request request = { until_ns ? 0 : WNOHANG, info, .status = WAITER_NO_OUTCOME };
	long (*call)(void *) = tracees_keep_signals() ? peek_at_event : take_event;

	info->si_pid = 0;
	if ((until_ns ? waiter_call(waiter, until_ns, call, &request, &request.status)
		      : call(&request)) < 0)
		return false;
	errno = EAGAIN;
	if (!info->si_pid || info->si_code == CLD_TRAPPED)
		return info->si_pid;
	if (tracees_keep_signals())
		command_reap(command, info->si_pid);
	else
		command_note_exit(command, info->si_pid, request.status);
	return true;
}
