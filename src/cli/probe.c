/* Tries the system calls that sampling needs. No file tells what a seccomp filter denies, and a
 * filter may kill the caller, so one child makes the calls on another. */
#include "cli.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool try_tracing(pid_t subject)
{
	char byte;

	return ptrace(PTRACE_SEIZE, subject, NULL, NULL) == 0 &&
	       proc_read_memory(subject, (uintptr_t)&byte, &byte, 1) == 1;
}

static bool try_perf(pid_t subject)
{
	struct perf_event_attr event = { .size = sizeof(event),
					 .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_TASK_CLOCK,
					 .exclude_kernel = 1,
					 .exclude_hv = 1 };

	return syscall(SYS_perf_event_open, &event, subject, -1, -1, 0) >= 0;
}

static pid_t fork_or_exit(void)
{
	pid_t pid = fork();

	if (pid < 0)
		cli_exit(CLI_EXIT_FAILURE, "cannot start a process: %s", g_strerror(errno));
	return pid;
}

static pid_t start_subject(void)
{
	int ready[2];
	char nothing;

	if (pipe(ready) != 0)
		cli_exit(CLI_EXIT_FAILURE, "cannot make a pipe: %s", g_strerror(errno));

	pid_t subject = fork_or_exit();

	if (subject == 0) {
		/* Yama then treats its sibling as it treats the tracer of a launched command. */
		prctl(PR_SET_PTRACER, getppid());
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(ready[1]);
		for (;;)
			pause();
	}
	close(ready[1]);
	while (read(ready[0], &nothing, 1) < 0 && errno == EINTR)
		;
	close(ready[0]);
	return subject;
}

int cli_probe(enum proc_access need, GError **error)
{
	/* If it came ignored, there would be no exit status to wait for. */
	signal(SIGCHLD, SIG_DFL);

	pid_t subject = start_subject();
	pid_t prober = fork_or_exit();
	int status = 0;

	if (prober == 0)
		_exit((need == PROC_ACCESS_TRACE ? try_tracing : try_perf)(subject) ? 0 : errno);
	waitpid(prober, &status, 0);

	int errnum = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;

	if (errnum)
		proc_explain_refusal(subject, need, errnum, error);
	kill(subject, SIGKILL);
	waitpid(subject, NULL, 0);
	return errnum;
}
