/* Names the cause of a refusal and its least-privileged remedy, in the order in which the kernel
 * checks: see "Ptrace access mode checking" in ptrace(2). Reads nothing from the target. */
#include "access.h"

#include <errno.h>
#include <linux/capability.h>

#define MAX_USER_PARANOID 2

static bool is_capable(const struct proc_host *host, int capability)
{
	return host->capabilities & (UINT64_C(1) << capability);
}

bool proc_host_traces_anyone(const struct proc_host *host)
{
	return is_capable(host, CAP_SYS_PTRACE);
}

static char *judge_presence(const struct access_facts *facts)
{
	switch (facts->presence) {
	case ACCESS_MISSING:
		return g_strdup("there is no such process\n"
				"  Check the id with ps, or name the program with -n NAME.");
	case ACCESS_HIDDEN:
		return g_strdup(
			"/proc hides it from you (hidepid), so it is probably another user's\n"
			"  Run stacktally as the user who owns it.");
	case ACCESS_ZOMBIE:
		return g_strdup(
			"it has ended, and is a zombie until its parent reaps it\n"
			"  To see a short-lived program, launch it: stacktally record -- COMMAND.");
	case ACCESS_KERNEL_THREAD:
		return g_strdup("it is a kernel thread, which has no user stack\n"
				"  Use perf to profile the kernel.");
	case ACCESS_LIVE:
		break;
	}
	return NULL;
}

static char *judge_owner(const struct access_facts *facts)
{
	const uid_t *uids = facts->uids;
	const gid_t *gids = facts->gids;

	if (uids[0] != uids[1] || uids[0] != uids[2] || gids[0] != gids[1] || gids[0] != gids[2])
		return g_strdup(
			"it runs setuid or setgid, or has switched its ids\n"
			"  Sample a copy without that mode bit, or run stacktally as root.");
	if (uids[0] != facts->host.uid)
		return g_strdup_printf(
			"it belongs to another user (uid %u)\n"
			"  Run stacktally as that user: sudo -u '#%u' stacktally ...",
			uids[0], uids[0]);
	if (gids[0] != facts->host.gid)
		return g_strdup_printf("it runs under another group (gid %u)\n"
				       "  Run stacktally under that group, with sg or newgrp.",
				       gids[0]);
	return NULL;
}

static char *judge_credentials(const struct access_facts *facts)
{
	char *refusal = judge_owner(facts);

	if (refusal)
		return refusal;
	if (facts->capabilities & ~facts->host.capabilities)
		return g_strdup(
			"it holds capabilities that stacktally lacks\n"
			"  Sample a copy without them (see getcap), or run stacktally with the same ones.");
	if (!facts->dumpable)
		return g_strdup(
			"it is not dumpable: it changed its user, cleared PR_SET_DUMPABLE or runs an unreadable file\n"
			"  Have it call prctl(PR_SET_DUMPABLE, 1), or run stacktally as root.");
	return NULL;
}

static char *judge_yama(const struct proc_host *host)
{
	if (host->yama_scope >= 3)
		return g_strdup(
			"Yama forbids ptrace until the next boot (kernel.yama.ptrace_scope = 3)\n"
			"  Use --capture no-stop, which sees running threads only.");
	if (proc_host_traces_anyone(host))
		return NULL;
	if (host->yama_scope == 2)
		return g_strdup(
			"Yama keeps ptrace for CAP_SYS_PTRACE (kernel.yama.ptrace_scope = 2)\n"
			"  Use --capture no-stop, which sees running threads only, or run stacktally as root.");
	if (host->yama_scope == 1)
		return g_strdup(
			"Yama lets only its ancestors trace it (kernel.yama.ptrace_scope = 1)\n"
			"  Launch it with stacktally record -- COMMAND, or use --capture no-stop, which\n"
			"  sees running threads only. Root can lift the rule: sysctl kernel.yama.ptrace_scope=0.");
	return NULL;
}

static char *judge_perf_setting(const struct proc_host *host)
{
	if (host->perf_paranoid == PROC_SETTING_ABSENT)
		return g_strdup("this kernel has no perf events\n  Use --capture ptrace.");
	if (host->perf_paranoid <= MAX_USER_PARANOID || is_capable(host, CAP_SYS_ADMIN) ||
	    is_capable(host, CAP_PERFMON))
		return NULL;
	return g_strdup_printf(
		"perf events are kept for root (kernel.perf_event_paranoid = %d)\n"
		"  Use --capture ptrace. Root can allow them: sysctl kernel.perf_event_paranoid=2.",
		host->perf_paranoid);
}

static char *blame_security_module(void)
{
	return g_strdup(
		"a security module (SELinux, AppArmor, Landlock) or a user namespace denies access\n"
		"  Run stacktally in the target's container or domain; the audit log names the rule.");
}

static char *judge_permission(const struct access_facts *facts, enum proc_access need)
{
	char *refusal = NULL;

	if (facts->may_read && (facts->may_attach || need == PROC_ACCESS_PERF))
		return NULL;
	if (!facts->may_read && !proc_host_traces_anyone(&facts->host))
		refusal = judge_credentials(facts);
	if (!refusal && facts->may_read)
		refusal = judge_yama(&facts->host);
	/* CAP_SYS_PTRACE alone does not open another user's files in /proc. */
	if (!refusal && !is_capable(&facts->host, CAP_DAC_OVERRIDE))
		refusal = judge_owner(facts);
	return refusal ? refusal : blame_security_module();
}

char *access_judge(const struct access_facts *facts, enum proc_access need)
{
	char *refusal = judge_presence(facts);

	if (!refusal)
		refusal = judge_permission(facts, need);
	if (refusal)
		return refusal;
	if (need == PROC_ACCESS_PERF)
		return judge_perf_setting(&facts->host);
	if (facts->tracer)
		return g_strdup_printf("it is already traced by %d (%s)\n"
				       "  Detach the debugger, or use --capture no-stop.",
				       facts->tracer, facts->tracer_name);
	return NULL;
}

char *access_explain(const struct access_facts *facts, enum proc_access need, int errnum)
{
	bool perf = need == PROC_ACCESS_PERF;
	const char *calls = perf ? "perf_event_open" : "ptrace or process_vm_readv";
	const char *other_mode = perf ? "ptrace" : "no-stop";
	char *refusal = access_judge(facts, need);

	if (refusal)
		return refusal;
	if (errnum != EPERM && errnum != EACCES && errnum != ENOSYS)
		return g_strdup_printf("%s failed: %s\n  Try --capture %s.", calls,
				       g_strerror(errnum), other_mode);
	if (facts->host.seccomp)
		return g_strdup_printf(
			"a seccomp filter on stacktally denies %s\n"
			"  Use --capture %s, or allow the call in the container's or service's profile.",
			calls, other_mode);
	return blame_security_module();
}
