/*
 * Usage: peer bare|libunwind|libunwind-cached[-beside] PID HZ SECONDS
 *
 * Samplers to compare with. "bare" is the floor for anything built on ptrace: it stays attached,
 * spins for the stop, reads the registers and resumes. The others unwind during the stop, as
 * libunwind-ptrace's manual shows. With "-beside" they share the thread's CPU, and so sleep until
 * the stop.
 */
#include <libunwind-ptrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int unwind(unw_addr_space_t space, void *handle)
{
	unw_cursor_t cursor;
	int frames = 1;

	if (unw_init_remote(&cursor, space, handle) < 0)
		return 0;
	while (unw_step(&cursor) > 0)
		frames++;
	return frames;
}

int main(int argc, char **argv)
{
	unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
	int64_t period_ns, end_ns;
	int frames = 0, wait_flags;
	void *handle;
	pid_t pid;

	if (argc != 5)
		return 2;
	pid = (pid_t)strtol(argv[2], NULL, 10);
	period_ns = (int64_t)(1e9 / strtod(argv[3], NULL));
	end_ns = now_ns() + (int64_t)(1e9 * strtod(argv[4], NULL));
	handle = strstr(argv[1], "bare") ? NULL : _UPT_create(pid);
	wait_flags = strstr(argv[1], "-beside") ? 0 : WNOHANG;
	if (strstr(argv[1], "-cached"))
		unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
	prctl(PR_SET_TIMERSLACK, 1);
	if (ptrace(PTRACE_SEIZE, pid, 0, 0) < 0) {
		perror("ptrace");
		return 1;
	}
	for (int64_t next_ns = now_ns(); now_ns() < end_ns; next_ns += period_ns) {
		struct timespec next = { next_ns / 1000000000, next_ns % 1000000000 };
		struct user_regs_struct registers;

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
		ptrace(PTRACE_INTERRUPT, pid, 0, 0);
		while (waitpid(pid, NULL, wait_flags) == 0)
			;
		if (handle)
			frames = unwind(space, handle);
		else
			ptrace(PTRACE_GETREGS, pid, 0, &registers);
		ptrace(PTRACE_CONT, pid, 0, 0);

		/* Catching up would join one stall to the next. */
		if (now_ns() > next_ns + period_ns)
			next_ns = now_ns();
	}
	printf("%d frames\n", frames);
	return 0;
}
