/* What /proc says of a target. Nothing here stops a thread or changes anything in it. */
#pragma once

#include <glib.h>
#include <stacktally/arch.h>
#include <sys/types.h>

/* Every error names the thing and the cause. A second line, indented, gives the remedy. */
#define STACKTALLY_ERROR g_quark_from_static_string("stacktally")

/* ---- Waits ---- */

enum proc_wait_kind {
	PROC_WAIT_OTHER,
	PROC_WAIT_SLEEP,
	PROC_WAIT_FILE,
	PROC_WAIT_DISK,
	PROC_WAIT_PAGE_FAULT,
	PROC_WAIT_PIPE,
	PROC_WAIT_SOCKET,
	PROC_WAIT_EVENTS,
	PROC_WAIT_CHILD,
	PROC_WAIT_SEMAPHORE,
	PROC_WAIT_FUTEX,
	PROC_WAIT_MUTEX,
	PROC_WAIT_SIGNAL,
	PROC_WAIT_STOPPED,
};

/* The facts of one wait that cannot be learnt later. Plain data: it crosses a socket. */
struct proc_wait {
	struct arch_call call;
	char state; /* as in /proc/PID/stat: S, D, T or t */
};

/* Completes `wait`, whose call and state are set, while thread `tid` is still asleep. It runs in
 * the tracer for every new sleep, so it costs a few microseconds and searches nothing. */
void proc_wait_observe(struct proc_wait *wait, pid_t pid, pid_t tid);
