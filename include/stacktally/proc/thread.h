/* What /proc says of one thread. */
#pragma once

#include <stacktally/arch/syscalls.h>
#include <sys/types.h>

#define PROC_NAME_SIZE 16
#define PROC_STAT_BYTES 1024 /* of its text, at most */
#define PROC_SCHEDSTAT_BYTES 96

struct proc_stat {
	char name[PROC_NAME_SIZE];
	char state;
	pid_t parent, group, session;
	bool kernel_thread;
	bool leader;	 /* its id is its process's */
	bool has_reaped; /* its process has, any child */
	bool ending;	 /* it is exiting, or dumping core */
	bool forked;	 /* and has not called exec since */
	bool in_exec;	 /* the old program is gone, and the new one has no arguments yet */
	uint64_t user_ticks, system_ticks, start_ticks;
	uint64_t page_faults;
	uint64_t reaped_ticks;	/* the CPU time of the children that its process has reaped */
	uint64_t reaped_faults; /* their page faults, which even the briefest child has */
	uint64_t code_start, stack_start; /* 0 or 1 while access is denied or exec is under way */
	uint64_t call_sp;		  /* while it sleeps in a call; 0 from Linux 4.9 */
	int threads;
	int cpu;	       /* where it last ran */
	int realtime_priority; /* 0 if it has none; above any other for SCHED_DEADLINE */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);

/* With `tid` 0 the kernel adds up every thread, which is slow for a large process. */
bool proc_stat(pid_t pid, pid_t tid, struct proc_stat *stat);

/* Signal n is bit n - 1 of a mask. */
#define PROC_SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct proc_status {
	pid_t pid, parent, tracer;
	uid_t uid[3]; /* real, effective, saved */
	gid_t gid[3];
	uint64_t blocked, ignored, caught;
	uint64_t pending; /* for the thread or its process */
	uint64_t permitted_capabilities, effective_capabilities, bounding_capabilities;
	bool may_gain_privileges; /* false also if the kernel does not tell */
	int seccomp, seccomp_filters;
};

bool proc_parse_status(const char *text, struct proc_status *status);
bool proc_status(pid_t pid, pid_t tid, struct proc_status *status);

/* What follows the colon in that line of `status`, or NULL if there is none. Free it. */
char *proc_status_line(pid_t pid, pid_t tid, const char *name);

/* Whether the thread may have a seccomp filter that the caller does not share. */
bool proc_has_own_filter(pid_t pid, pid_t tid);

/* Whether a filter has passed the thread's call to a supervisor, and it sleeps until the answer. */
bool proc_awaits_supervisor(pid_t pid, pid_t tid);

/* The scheduler's totals. `cpu_ns` lags by up to a kernel tick while the thread is on a CPU, and
 * `delay_ns` grows only when it gets one. */
struct proc_schedstat {
	uint64_t cpu_ns, delay_ns, runs;
};

bool proc_parse_schedstat(const char *text, struct proc_schedstat *schedstat);
bool proc_schedstat(pid_t pid, pid_t tid, struct proc_schedstat *schedstat);

/* Parses the `syscall` file. False if the thread is running or runnable. */
bool proc_parse_syscall(const char *text, struct arch_call *call, uint64_t *sp, uint64_t *pc);
