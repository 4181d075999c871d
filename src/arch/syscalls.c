/*
 * Everything stacktally knows about system calls, one row each.
 *
 * A call FAILS if signal(7) lists it under "Interruption of system calls and library functions by
 * stop signals", or if it reaches sock_intr_errno(), which turns a restart into EINTR on a socket
 * with a timeout. The asynchronous I/O waits return EINTR directly (fs/aio.c, io_uring/).
 * A restarted connect() times out with EALREADY, and an interrupted fallocate() on a memory file
 * system starts from nothing, so further stops could keep it from ending: both are WATCHED.
 * close() can return EINTR too, or cut SO_LINGER's wait short, but the descriptor is gone by then:
 * it BREAKS, and must never be run again.
 */
#include <stacktally/arch.h>

#include <asm/prctl.h>
#include <glib.h>
#include <linux/net.h>
#include <sys/ioctl.h>

#define ROW(name, number_64, number_32, wait, object, interrupt, transfer, msg_flags)   \
	{                                                                               \
		name, { number_64, number_32 }, ARCH_WAIT_##wait, object,               \
			ARCH_INTERRUPT_##interrupt, ARCH_TRANSFER_##transfer, msg_flags \
	}

/* clang-format off */
static const struct arch_syscall table[] = {
	/*  name                     x86-64 i386  waits for  arg  stopped  transfer  MSG_* arg */
	ROW("read",			0,   3,   READ,      0,   FAILS,   BUFFER,   0),
	ROW("write",			1,   4,   WRITE,     0,   FAILS,   BUFFER,   0),
	ROW("futex",			202, 240, FUTEX,     0,   RESUMES, NONE,     0),
	ROW("futex_time64",		-1,  422, FUTEX,     0,   RESUMES, NONE,     0),
	ROW("futex_waitv",		449, 449, OTHER,     0,   RESUMES, NONE,     0),
	ROW("clock_nanosleep",		230, 267, SLEEP,     2,   RESUMES, NONE,     0),
	ROW("clock_nanosleep_time64",	-1,  407, SLEEP,     2,   RESUMES, NONE,     0),
	ROW("nanosleep",		35,  162, SLEEP,     0,   RESUMES, NONE,     0),
	ROW("epoll_wait",		232, 256, EPOLL,     0,   FAILS,   NONE,     0),
	ROW("epoll_pwait",		281, 319, EPOLL,     0,   FAILS,   NONE,     0),
	ROW("epoll_pwait2",		441, 441, EPOLL,     0,   FAILS,   NONE,     0),
	ROW("poll",			7,   168, POLL,      0,   RESUMES, NONE,     0),
	ROW("ppoll",			271, 309, POLL,      0,   RESUMES, NONE,     0),
	ROW("ppoll_time64",		-1,  414, POLL,      0,   RESUMES, NONE,     0),
	ROW("select",			23,  142, SELECT,    0,   RESUMES, NONE,     0),
	ROW("pselect6",			270, 308, SELECT,    0,   RESUMES, NONE,     0),
	ROW("pselect6_time64",		-1,  413, SELECT,    0,   RESUMES, NONE,     0),
	ROW("pread64",			17,  180, READ,      0,   RESUMES, BUFFER,   0),
	ROW("pwrite64",			18,  181, WRITE,     0,   RESUMES, NONE,     0),
	ROW("readv",			19,  145, READ,      0,   FAILS,   VECTOR,   0),
	ROW("writev",			20,  146, WRITE,     0,   FAILS,   VECTOR,   0),
	ROW("preadv",			295, 333, READ,      0,   RESUMES, VECTOR,   0),
	ROW("pwritev",			296, 334, WRITE,     0,   RESUMES, NONE,     0),
	ROW("preadv2",			327, 378, READ,      0,   FAILS,   VECTOR2,  0),
	ROW("pwritev2",			328, 379, WRITE,     0,   FAILS,   VECTOR2,  0),
	ROW("recvfrom",			45,  371, READ,      0,   FAILS,   BUFFER,   3),
	ROW("sendto",			44,  369, WRITE,     0,   FAILS,   BUFFER,   3),
	ROW("recvmsg",			47,  372, READ,      0,   FAILS,   MESSAGE,  2),
	ROW("sendmsg",			46,  370, WRITE,     0,   FAILS,   MESSAGE,  2),
	ROW("recvmmsg",			299, 337, READ,      0,   FAILS,   MESSAGES, 3),
	ROW("recvmmsg_time64",		-1,  417, READ,      0,   FAILS,   MESSAGES, 3),
	ROW("sendmmsg",			307, 345, WRITE,     0,   FAILS,   MESSAGES, 3),
	ROW("accept",			43,  -1,  ACCEPT,    0,   FAILS,   NONE,     0),
	ROW("accept4",			288, 364, ACCEPT,    0,   FAILS,   NONE,     0),
	ROW("connect",			42,  362, CONNECT,   0,   WATCHED, NONE,     0),
	ROW("socketcall",		-1,  102, OTHER,     0,   FAILS,   NONE,     0),
	ROW("sendfile",			40,  187, WRITE,     0,   FAILS,   SENDFILE, 0),
	ROW("sendfile64",		-1,  239, WRITE,     0,   FAILS,   SENDFILE, 0),
	ROW("splice",			275, 313, OTHER,     0,   FAILS,   SPLICE,   0),
	ROW("copy_file_range",		326, 377, WRITE,     2,   RESUMES, SPLICE,   0),
	ROW("tee",			276, 315, OTHER,     0,   RESUMES, NONE,     0),
	ROW("vmsplice",			278, 316, DEVICE,    0,   RESUMES, NONE,     0),
	ROW("getrandom",		318, 355, OTHER,     0,   RESUMES, RANDOM,   0),
	ROW("io_getevents",		208, 247, ASYNC_IO,  0,   FAILS,   EVENTS,   0),
	ROW("io_pgetevents",		333, 385, ASYNC_IO,  0,   RESUMES, EVENTS,   0),
	ROW("io_uring_enter",		426, 426, ASYNC_IO,  0,   FAILS,   URING,    0),
	ROW("semop",			65,  -1,  SEMAPHORE, 0,   FAILS,   NONE,     0),
	ROW("semtimedop",		220, 420, SEMAPHORE, 0,   FAILS,   NONE,     0),
	ROW("ipc",			-1,  117, OTHER,     0,   FAILS,   NONE,     0),
	ROW("msgrcv",			70,  401, MESSAGE,   0,   RESUMES, NONE,     0),
	ROW("msgsnd",			69,  400, MESSAGE,   0,   RESUMES, NONE,     0),
	ROW("mq_timedreceive",		243, 280, READ,      0,   RESUMES, NONE,     0),
	ROW("mq_timedsend",		242, 279, WRITE,     0,   RESUMES, NONE,     0),
	ROW("rt_sigtimedwait",		128, 177, SIGNAL,    0,   FAILS,   NONE,     0),
	ROW("rt_sigtimedwait_time64",	-1,  421, SIGNAL,    0,   FAILS,   NONE,     0),
	ROW("rt_sigsuspend",		130, 179, SIGNAL,    0,   RESUMES, NONE,     0),
	ROW("pause",			34,  29,  SIGNAL,    0,   RESUMES, NONE,     0),
	ROW("wait4",			61,  114, CHILD,     0,   RESUMES, NONE,     0),
	ROW("waitpid",			-1,  7,   CHILD,     0,   RESUMES, NONE,     0),
	ROW("waitid",			247, 284, CHILD_ID,  0,   RESUMES, NONE,     0),
	ROW("vfork",			58,  190, SPAWN,     0,   RESUMES, NONE,     0),
	ROW("clone",			56,  120, SPAWN,     0,   RESUMES, NONE,     0),
	ROW("clone3",			435, 435, SPAWN,     0,   RESUMES, NONE,     0),
	ROW("execve",			59,  11,  PATH,      0,   RESUMES, NONE,     0),
	ROW("open",			2,   5,   PATH,      0,   RESUMES, NONE,     0),
	ROW("openat",			257, 295, PATH,      1,   RESUMES, NONE,     0),
	ROW("openat2",			437, 437, PATH,      1,   RESUMES, NONE,     0),
	ROW("newfstatat",		262, 300, PATH,      1,   RESUMES, NONE,     0),
	ROW("statx",			332, 383, PATH,      1,   RESUMES, NONE,     0),
	ROW("unlink",			87,  10,  PATH,      0,   RESUMES, NONE,     0),
	ROW("unlinkat",			263, 301, PATH,      1,   RESUMES, NONE,     0),
	ROW("rename",			82,  38,  PATH,      0,   RESUMES, NONE,     0),
	ROW("getdents64",		217, 220, READ,      0,   RESUMES, ENTRIES,  0),
	ROW("fallocate",		285, 324, WRITE,     0,   WATCHED, NONE,     0),
	ROW("fsync",			74,  118, SYNC,      0,   RESUMES, NONE,     0),
	ROW("fdatasync",		75,  148, SYNC,      0,   RESUMES, NONE,     0),
	ROW("sync_file_range",		277, 314, SYNC,      0,   RESUMES, NONE,     0),
	ROW("syncfs",			306, 344, SYNC,      0,   RESUMES, NONE,     0),
	ROW("sync",			162, 36,  OTHER,     0,   RESUMES, NONE,     0),
	ROW("msync",			26,  144, OTHER,     0,   RESUMES, NONE,     0),
	ROW("flock",			73,  143, FILE_LOCK, 0,   RESUMES, NONE,     0),
	ROW("fcntl",			72,  221, FILE_LOCK, 0,   RESUMES, NONE,     0),
	ROW("ioctl",			16,  54,  DEVICE,    0,   RESUMES, NONE,     0),
	ROW("close",			3,   6,   OTHER,     0,   BREAKS,  NONE,     0),
	ROW("mmap",			9,   192, OTHER,     0,   RESUMES, NONE,     0),
	ROW("munmap",			11,  91,  OTHER,     0,   RESUMES, NONE,     0),
	ROW("mprotect",			10,  125, OTHER,     0,   RESUMES, NONE,     0),
	ROW("madvise",			28,  219, OTHER,     0,   RESUMES, NONE,     0),
	ROW("arch_prctl",		158, 384, OTHER,     0,   RESUMES, NONE,     0),
	ROW("set_thread_area",		205, 243, OTHER,     0,   RESUMES, NONE,     0),
	ROW("restart_syscall",		219, 0,   OTHER,     0,   RESUMES, NONE,     0),
};
/* clang-format on */

/* tty_ioctl() lets the output drain before these, and gives up if a signal is pending by then. */
static const struct arch_syscall draining_ioctl = ROW("ioctl", 16, 54, DEVICE, 0, FAILS, NONE, 0);

static bool is_draining_ioctl(const struct arch_call *call)
{
	uint32_t request = (uint32_t)call->arg[1];

	return call->number == draining_ioctl.number[call->abi] &&
	       (request == TCSBRK || request == TCSBRKP || request == TIOCSBRK ||
		request == TIOCSETD);
}

const struct arch_syscall *arch_syscall_find(const struct arch_call *call)
{
	if (call->number < 0)
		return NULL;
	if (is_draining_ioctl(call))
		return &draining_ioctl;
	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (table[i].number[call->abi] == call->number)
			return &table[i];
	return NULL;
}

static bool is_named(const struct arch_call *call, const char *name)
{
	const struct arch_syscall *row = arch_syscall_find(call);

	return row && g_str_equal(row->name, name);
}

bool arch_call_is_restart(const struct arch_call *call)
{
	return is_named(call, "restart_syscall");
}

bool arch_call_sets_thread_pointer(const struct arch_call *call)
{
	return is_named(call, "set_thread_area") ||
	       (is_named(call, "arch_prctl") && call->arg[0] == ARCH_SET_FS);
}

uint64_t arch_call_wrapped_args(const struct arch_call *call)
{
	return call->abi == ARCH_ABI_32 && is_named(call, "socketcall") ? call->arg[1] : 0;
}

void arch_call_unwrap(struct arch_call *call, const uint32_t args[ARCH_CALL_ARGS])
{
	static const struct {
		const char *name;
		size_t args;
	} direct[] = {
		[SYS_CONNECT] = { "connect", 3 },   [SYS_SEND] = { "sendto", 4 },
		[SYS_RECV] = { "recvfrom", 4 },	    [SYS_SENDTO] = { "sendto", 6 },
		[SYS_RECVFROM] = { "recvfrom", 6 }, [SYS_SENDMSG] = { "sendmsg", 3 },
		[SYS_RECVMSG] = { "recvmsg", 3 },   [SYS_RECVMMSG] = { "recvmmsg", 5 },
		[SYS_SENDMMSG] = { "sendmmsg", 4 },
	};
	uint64_t which = call->arg[0];

	if (which >= G_N_ELEMENTS(direct) || !direct[which].name)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (g_str_equal(table[i].name, direct[which].name))
			call->number = table[i].number[ARCH_ABI_32];
	for (size_t i = 0; i < ARCH_CALL_ARGS; i++)
		call->arg[i] = i < direct[which].args ? args[i] : 0;
}
