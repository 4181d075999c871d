/* Parses what /proc says of one thread. */
#include <stacktally/proc/thread.h>

#include <glib.h>
#include <sched.h>
#include <stacktally/base/kernel.h>
#include <stacktally/proc/files.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From the kernel's include/linux/sched.h. */
#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_DUMPCORE 0x00000200
#define PF_SIGNALED 0x00000400
#define PF_KTHREAD 0x00200000

#define DEADLINE_PRIORITY 100

/* Fields of stat, numbered as in proc(5). */
enum {
	STAT_PARENT = 4,
	STAT_GROUP = 5,
	STAT_SESSION = 6,
	STAT_FLAGS = 9,
	STAT_MINOR_FAULTS = 10,
	STAT_CHILD_FAULTS = 11,
	STAT_MAJOR_FAULTS = 12,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_CHILD_USER_TIME = 16,
	STAT_CHILD_SYSTEM_TIME = 17,
	STAT_THREADS = 20,
	STAT_START_TIME = 22,
	STAT_START_CODE = 26,
	STAT_START_STACK = 28,
	STAT_SP = 29,
	STAT_EXIT_SIGNAL = 38,
	STAT_PROCESSOR = 39,
	STAT_RT_PRIORITY = 40,
	STAT_POLICY = 41,
};

/* Returns how many of `count` numbers were there. */
static size_t parse_numbers(const char *text, int base, uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *end;

		numbers[i] = strtoull(text, &end, base);
		if (end == text)
			return i;
		text = end;
	}
	return count;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
	/* The name can hold anything, but no later field holds a parenthesis. */
	const char *open = strchr(text, '(');
	const char *close = strrchr(text, ')');
	const size_t count = STAT_POLICY - STAT_PARENT + 1;
	uint64_t field[STAT_POLICY + 1];

	if (!open || !close || close < open || strnlen(close, 3) < 3 ||
	    parse_numbers(close + 3, 10, field + STAT_PARENT, count) < count)
		return false;

	*stat = (struct proc_stat){
		.state = close[2],
		.parent = (pid_t)field[STAT_PARENT],
		.group = (pid_t)field[STAT_GROUP],
		.session = (pid_t)field[STAT_SESSION],
		.kernel_thread = field[STAT_FLAGS] & PF_KTHREAD,
		.leader = field[STAT_EXIT_SIGNAL] != UINT64_MAX,
		.ending = field[STAT_FLAGS] & (PF_EXITING | PF_DUMPCORE | PF_SIGNALED),
		.has_reaped = field[STAT_CHILD_FAULTS] != 0,
		.forked = field[STAT_FLAGS] & PF_FORKNOEXEC,
		.user_ticks = field[STAT_USER_TIME],
		.system_ticks = field[STAT_SYSTEM_TIME],
		.page_faults = field[STAT_MINOR_FAULTS] + field[STAT_MAJOR_FAULTS],
		.reaped_ticks = field[STAT_CHILD_USER_TIME] + field[STAT_CHILD_SYSTEM_TIME],
		.reaped_faults = field[STAT_CHILD_FAULTS],
		.start_ticks = field[STAT_START_TIME],
		.code_start = field[STAT_START_CODE],
		.stack_start = field[STAT_START_STACK],
		.call_sp = field[STAT_SP],
		.threads = (int)field[STAT_THREADS],
		.cpu = (int)field[STAT_PROCESSOR],
		.realtime_priority = field[STAT_POLICY] == SCHED_DEADLINE
					     ? DEADLINE_PRIORITY
					     : (int)field[STAT_RT_PRIORITY],
	};
	stat->in_exec = !stat->code_start && !stat->ending && !stat->kernel_thread;
	memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof(stat->name) - 1));
	return true;
}

bool proc_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
	char text[PROC_STAT_BYTES];

	return proc_read(pid, tid, "stat", text, sizeof(text)) > 0 && proc_parse_stat(text, stat);
}

/* Number `index` after `label`, or 0. The kernel escapes newlines in the thread's name. */
static uint64_t status_field(const char *text, const char *label, int base, size_t index)
{
	const char *line = strstr(text, label);
	uint64_t numbers[3] = { 0 };

	if (line)
		parse_numbers(line + strlen(label), base, numbers, index + 1);
	return numbers[index];
}

bool proc_parse_status(const char *text, struct proc_status *status)
{
	*status = (struct proc_status){
		.pid = (pid_t)status_field(text, "\nTgid:", 10, 0),
		.parent = (pid_t)status_field(text, "\nPPid:", 10, 0),
		.tracer = (pid_t)status_field(text, "\nTracerPid:", 10, 0),
		.blocked = status_field(text, "\nSigBlk:", 16, 0),
		.ignored = status_field(text, "\nSigIgn:", 16, 0),
		.caught = status_field(text, "\nSigCgt:", 16, 0),
		.pending = status_field(text, "\nSigPnd:", 16, 0) |
			   status_field(text, "\nShdPnd:", 16, 0),
		.permitted_capabilities = status_field(text, "\nCapPrm:", 16, 0),
		.effective_capabilities = status_field(text, "\nCapEff:", 16, 0),
		.bounding_capabilities = status_field(text, "\nCapBnd:", 16, 0),
		.may_gain_privileges = strstr(text, "\nNoNewPrivs:\t0"),
		.seccomp = (int)status_field(text, "\nSeccomp:", 10, 0),
		.seccomp_filters = (int)status_field(text, "\nSeccomp_filters:", 10, 0),
	};
	for (size_t i = 0; i < G_N_ELEMENTS(status->uid); i++) {
		status->uid[i] = (uid_t)status_field(text, "\nUid:", 10, i);
		status->gid[i] = (gid_t)status_field(text, "\nGid:", 10, i);
	}
	return status->pid > 0;
}

bool proc_status(pid_t pid, pid_t tid, struct proc_status *status)
{
	/* The list of groups comes before the signal masks, and can be long. */
	char text[32768];

	return proc_read(pid, tid, "status", text, sizeof(text)) > 0 &&
	       proc_parse_status(text, status);
}

char *proc_status_line(pid_t pid, pid_t tid, const char *name)
{
	g_autofree char *text = proc_read_all(pid, tid, "status", NULL);
	g_autofree char *label = g_strdup_printf("\n%s:", name);
	const char *line = text ? strstr(text, label) : NULL;

	return line ? g_strndup(line + strlen(label), strcspn(line + strlen(label), "\n")) : NULL;
}

/* Before Linux 5.9 nothing tells one filter from several. But to add one takes no_new_privs or
 * CAP_SYS_ADMIN, and in a container as Docker sets it up, a thread has neither. */
bool proc_has_own_filter(pid_t pid, pid_t tid)
{
	struct proc_status status, own;

	if (!proc_status(pid, tid, &status))
		return true;
	if (!status.seccomp)
		return false;
	if (!proc_status(getpid(), getpid(), &own) || own.seccomp != status.seccomp)
		return true;
	if (status.seccomp_filters)
		return status.seccomp_filters != own.seccomp_filters;
	return !status.may_gain_privileges || status.bounding_capabilities >> CAP_SYS_ADMIN & 1 ||
	       status.bounding_capabilities != own.bounding_capabilities;
}

/* The second function may be inlined into the first. */
bool proc_awaits_supervisor(pid_t pid, pid_t tid)
{
	char function[64];

	return proc_read(pid, tid, "wchan", function, sizeof(function)) > 0 &&
	       (g_str_has_prefix(function, "__seccomp_filter") ||
		g_str_has_prefix(function, "seccomp_do_user_notification"));
}

bool proc_parse_schedstat(const char *text, struct proc_schedstat *schedstat)
{
	uint64_t field[3];

	if (parse_numbers(text, 10, field, 3) < 3)
		return false;
	*schedstat = (struct proc_schedstat){ field[0], field[1], field[2] };
	return true;
}

bool proc_schedstat(pid_t pid, pid_t tid, struct proc_schedstat *schedstat)
{
	char text[PROC_SCHEDSTAT_BYTES];

	return proc_read(pid, tid, "schedstat", text, sizeof(text)) > 0 &&
	       proc_parse_schedstat(text, schedstat);
}

bool proc_parse_syscall(const char *text, struct arch_call *call, uint64_t *sp, uint64_t *pc)
{
	/* "NUMBER ARG... SP PC" inside a call, "-1 SP PC" outside, or "running". */
	uint64_t field[1 + ARCH_CALL_ARGS + 2];
	size_t count = parse_numbers(text, 0, field, G_N_ELEMENTS(field));

	if (count < 3)
		return false;
	*call = (struct arch_call){ .number = -1, .abi = ARCH_ABI_64 };
	if (count == G_N_ELEMENTS(field)) {
		call->number = (long)field[0];
		memcpy(call->arg, field + 1, sizeof(call->arg));
	}
	*sp = field[count - 2];
	*pc = field[count - 1];
	return true;
}
