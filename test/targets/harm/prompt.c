/* Calls that change their course if they find a signal pending as they begin. */
#include "harm.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

static void drain(const char *unused)
{
	int ends[2];

	(void)unused;
	open_pty(ends, 1, 0);
	while (running())
		expect("tcdrain", or_errno(tcdrain(ends[0])), 0);
}

/* On many kernels, tmpfs looks for a signal before each page. */
static void allocate(const char *unused)
{
	int file = MUST(memfd_create("allocated", 0));

	(void)unused;
	while (running()) {
		expect("fallocate", or_errno(fallocate(file, 0, 0, 1 << 20)), 0);
		MUST(ftruncate(file, 0));
	}
}

static void list_directory(const char *unused)
{
	int folder = MUST(open("/usr/bin", O_RDONLY | O_DIRECTORY));
	static char entries[1 << 20];
	long size = 0;

	(void)unused;
	for (long part; (part = MUST(syscall(SYS_getdents64, folder, entries, sizeof(entries))));)
		size += part;
	while (running()) {
		MUST(lseek(folder, 0, SEEK_SET));
		expect("getdents64", syscall(SYS_getdents64, folder, entries, sizeof(entries)),
		       size);
	}
}

/* The kernel takes an interrupted sleep up again with a call that an allow-list may well lack. */
static void sleep_filtered(const char *unused)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	(void)unused;
	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(code), code }))
		unsupported("seccomp filters");
	while (running()) {
		work();
		expect("usleep", or_errno(usleep(10)), 0);
	}
}

int main(int argc, char **argv)
{
	static const struct harm_case cases[] = {
		{ "tcdrain", drain },
		{ "fallocate", allocate },
		{ "getdents", list_directory },
		{ "filtered-sleep", sleep_filtered },
	};

	return harm_main(argc, argv, cases, COUNT(cases));
}
