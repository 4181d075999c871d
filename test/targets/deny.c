/*
 * Usage: deny FEATURE[,FEATURE...] COMMAND [ARG...]
 *
 * Runs COMMAND under a seccomp filter that makes the features fail, as a container or an older
 * kernel would.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROCMAP_QUERY_REQUEST 0xc0686611

static const struct feature {
	const char *name;
	unsigned call;
	unsigned request; /* the second argument, or 0 for any */
	unsigned error;
} features[] = {
	{ "ptrace", SYS_ptrace, 0, EPERM },
	{ "process_vm_readv", SYS_process_vm_readv, 0, EPERM },
	{ "perf_event_open", SYS_perf_event_open, 0, EACCES },
	{ "pidfd_getfd", SYS_pidfd_getfd, 0, ENOSYS },
	{ "sched_setattr", SYS_sched_setattr, 0, ENOSYS },
	{ "PROCMAP_QUERY", SYS_ioctl, PROCMAP_QUERY_REQUEST, ENOTTY },
};

static int deny(const struct feature *feature)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, feature->call, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JEQ, feature->request, 0, feature->request != 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | feature->error),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int deny_named(const char *name)
{
	for (size_t i = 0; i < sizeof(features) / sizeof(features[0]); i++)
		if (strcmp(name, features[i].name) == 0)
			return deny(&features[i]);
	errno = EINVAL;
	return -1;
}

int main(int argc, char **argv)
{
	if (argc < 3 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
		return 2;
	for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
		if (deny_named(name) != 0) {
			perror(name);
			return 2;
		}
	}
	execvp(argv[2], argv + 2);
	perror(argv[2]);
	return 127;
}
