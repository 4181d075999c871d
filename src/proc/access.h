/* The facts that decide whether a process can be sampled, apart from the judgement of them. */
#pragma once

#include <stacktally/proc.h>

enum access_presence {
	ACCESS_LIVE,
	ACCESS_MISSING,
	ACCESS_HIDDEN, /* it exists, but /proc does not show it */
	ACCESS_ZOMBIE,
	ACCESS_KERNEL_THREAD,
};

struct access_facts {
	/* The target. */
	pid_t pid;
	enum access_presence presence;
	char name[PROC_NAME_SIZE];
	uid_t uids[3]; /* real, effective, saved */
	gid_t gids[3];
	uint64_t capabilities; /* permitted */
	bool dumpable;
	pid_t tracer;
	char tracer_name[PROC_NAME_SIZE];

	/* The kernel's own verdict, from files that it guards with the checks of ptrace(2). The
	 * other facts only explain it: user namespaces and PR_SET_PTRACER grant more than shows. */
	bool may_read, may_attach;

	struct proc_host host;
};

/* Why `need` is refused, with the remedy, or NULL if it is not. Free it. */
char *access_judge(const struct access_facts *facts, enum proc_access need);

/* The same when the kernel has refused with `errnum`. Never NULL. */
char *access_explain(const struct access_facts *facts, enum proc_access need, int errnum);
