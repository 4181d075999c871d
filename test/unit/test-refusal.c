/* The judgement of access, on settings that one machine cannot all have. */
#include "../../src/proc/access.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#define USER 1000
#define CAPABILITY(number) (UINT64_C(1) << (number))

static struct access_facts own_process(void)
{
	return (struct access_facts){
		.pid = 4211,
		.uids = { USER, USER, USER },
		.gids = { USER, USER, USER },
		.dumpable = true,
		.may_read = true,
		.may_attach = true,
		.host = { .uid = USER,
			  .gid = USER,
			  .yama_scope = PROC_SETTING_ABSENT,
			  .perf_paranoid = 2 },
	};
}

static struct access_facts closed_process(void)
{
	struct access_facts facts = own_process();

	facts.may_read = facts.may_attach = false;
	return facts;
}

static void assert_words(char *refusal, const char *cause, const char *remedy)
{
	g_assert_nonnull(refusal);

	const char *second_line = strstr(refusal, "\n  ");

	g_assert_nonnull(second_line);
	g_assert_nonnull(g_strstr_len(refusal, second_line - refusal, cause));
	g_assert_nonnull(strstr(second_line, remedy));
	g_free(refusal);
}

static void test_what_the_kernel_grants_is_never_refused(void)
{
	struct access_facts facts = own_process();

	/* The owner of a user namespace, whom the target has named with PR_SET_PTRACER. */
	facts.uids[0] = facts.uids[1] = facts.uids[2] = 100000;
	facts.capabilities = UINT64_MAX;
	facts.host.yama_scope = 1;
	g_assert_null(access_judge(&facts, PROC_ACCESS_TRACE));
	g_assert_null(access_judge(&facts, PROC_ACCESS_PERF));
}

static void test_yama_denies_ptrace_but_not_perf(void)
{
	struct access_facts facts = own_process();

	facts.may_attach = false;
	facts.host.yama_scope = 1;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "scope = 1", "record -- COMMAND");
	g_assert_null(access_judge(&facts, PROC_ACCESS_PERF));
	facts.host.yama_scope = 2;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "scope = 2", "no-stop");
	facts.host.yama_scope = 3;
	facts.host.capabilities = UINT64_MAX;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "scope = 3", "no-stop");
}

static void test_yama_is_not_blamed_for_another_cause(void)
{
	struct access_facts facts = closed_process();

	facts.host.yama_scope = 1;
	facts.dumpable = false;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "not dumpable", "PR_SET_DUMPABLE");
	facts.capabilities = CAPABILITY(CAP_SYS_NICE);
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "capabilities", "getcap");
	facts.gids[0] = facts.gids[1] = facts.gids[2] = 50;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "gid 50", "newgrp");
	facts.uids[0] = facts.uids[1] = facts.uids[2] = 33;
	assert_words(access_judge(&facts, PROC_ACCESS_PERF), "another user", "sudo -u '#33'");
	facts.uids[0] = USER;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "setuid", "a copy");
}

static void test_root_is_refused_only_by_a_security_module(void)
{
	struct access_facts facts = closed_process();

	facts.host = (struct proc_host){ .capabilities = UINT64_MAX, .yama_scope = 2 };
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "security module", "audit log");
}

static void test_perf_follows_the_paranoid_setting(void)
{
	struct access_facts facts = own_process();

	facts.host.perf_paranoid = 3;
	g_assert_null(access_judge(&facts, PROC_ACCESS_TRACE));
	assert_words(access_judge(&facts, PROC_ACCESS_PERF), "paranoid = 3", "--capture ptrace");
	facts.host.capabilities = CAPABILITY(CAP_PERFMON);
	g_assert_null(access_judge(&facts, PROC_ACCESS_PERF));
	facts.host.perf_paranoid = PROC_SETTING_ABSENT;
	assert_words(access_judge(&facts, PROC_ACCESS_PERF), "no perf events", "--capture ptrace");
}

static void test_a_kernel_thread_has_nothing_to_sample(void)
{
	struct access_facts facts = closed_process();

	facts.presence = ACCESS_KERNEL_THREAD;
	assert_words(access_judge(&facts, PROC_ACCESS_TRACE), "kernel thread", "perf");
}

static void test_an_unforeseen_refusal_is_still_explained(void)
{
	struct access_facts facts = own_process();

	assert_words(access_explain(&facts, PROC_ACCESS_TRACE, EPERM), "security module", "audit");
	facts.host.seccomp = true;
	assert_words(access_explain(&facts, PROC_ACCESS_TRACE, EPERM), "seccomp", "no-stop");
	assert_words(access_explain(&facts, PROC_ACCESS_PERF, EMFILE), "perf_event_open", "ptrace");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/refusal/granted", test_what_the_kernel_grants_is_never_refused);
	g_test_add_func("/refusal/yama", test_yama_denies_ptrace_but_not_perf);
	g_test_add_func("/refusal/order", test_yama_is_not_blamed_for_another_cause);
	g_test_add_func("/refusal/root", test_root_is_refused_only_by_a_security_module);
	g_test_add_func("/refusal/paranoid", test_perf_follows_the_paranoid_setting);
	g_test_add_func("/refusal/kernel-thread", test_a_kernel_thread_has_nothing_to_sample);
	g_test_add_func("/refusal/unforeseen", test_an_unforeseen_refusal_is_still_explained);
	return g_test_run();
}
