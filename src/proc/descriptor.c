/* Tells what one of the target's descriptors is. */
#include <stacktally/proc.h>

#include <fcntl.h>
#include <inttypes.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

/* From the kernel's Documentation/admin-guide/devices.txt. */
enum {
	MINOR_ZERO = 5,
	MINOR_FULL = 7,
	MINOR_URANDOM = 9,
	MINOR_PTMX = 2
};
enum {
	ACM_MAJOR = 166,
	USB_SERIAL_MAJOR = 188,
	LOW_DENSITY_SERIAL_MAJOR = 204
};

static enum proc_descriptor_kind device_kind(dev_t device)
{
	switch (major(device)) {
	case MEM_MAJOR:
		if (minor(device) == MINOR_ZERO ||
		    (minor(device) >= MINOR_FULL && minor(device) <= MINOR_URANDOM))
			return PROC_DESCRIPTOR_ENDLESS;
		return PROC_DESCRIPTOR_OTHER;
	case TTY_MAJOR:
	case TTYAUX_MAJOR:
	case UNIX98_PTY_SLAVE_MAJOR ... UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT - 1:
	case ACM_MAJOR:
	case USB_SERIAL_MAJOR:
	case LOW_DENSITY_SERIAL_MAJOR:
		return PROC_DESCRIPTOR_TERMINAL;
	default:
		return PROC_DESCRIPTOR_OTHER;
	}
}

static void inspect_socket_name(const char *path, struct proc_descriptor *descriptor)
{
	char protocol[32] = "";

	(void)getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	descriptor->passes_descriptors = g_str_has_prefix(protocol, "UNIX");
	descriptor->kind = strstr(protocol, "TCP") || g_str_equal(protocol, "UNIX-STREAM")
				   ? PROC_DESCRIPTOR_STREAM
				   : PROC_DESCRIPTOR_DATAGRAM;
}

static int socket_number(int fd, int option)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) });
	return value;
}

static uint64_t socket_timeout_ns(int fd, int option)
{
	struct timeval value = { 0 };

	getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) });
	return value.tv_sec * UINT64_C(1000000000) + value.tv_usec * UINT64_C(1000);
}

static void inspect_copy(int copy, mode_t mode, struct proc_descriptor *descriptor)
{
	struct termios terminal;
	int queued;

	if (S_ISSOCK(mode)) {
		descriptor->kind = socket_number(copy, SO_TYPE) == SOCK_STREAM
					   ? PROC_DESCRIPTOR_STREAM
					   : PROC_DESCRIPTOR_DATAGRAM;
		descriptor->least_read = (uint64_t)socket_number(copy, SO_RCVLOWAT);
		descriptor->send_timeout_ns = socket_timeout_ns(copy, SO_SNDTIMEO);
		descriptor->receive_timeout_ns = socket_timeout_ns(copy, SO_RCVTIMEO);
	} else if (S_ISFIFO(mode)) {
		if (ioctl(copy, FIONREAD, &queued) == 0)
			descriptor->size = (uint64_t)queued;
	} else if (tcgetattr(copy, &terminal) == 0 && !(terminal.c_lflag & ICANON)) {
		descriptor->least_read = terminal.c_cc[VMIN];
		descriptor->receive_timeout_ns = terminal.c_cc[VTIME] * UINT64_C(100000000);
	}
}

/* Only for sockets, pipes and terminals: closing a copy of anything else can flush it. */
static void inspect_through_copy(pid_t pid, int fd, mode_t mode, struct proc_descriptor *descriptor)
{
	int process = (int)syscall(SYS_pidfd_open, pid, 0);

	if (process < 0)
		return;

	int copy = (int)syscall(SYS_pidfd_getfd, process, fd, 0);

	if (copy >= 0) {
		inspect_copy(copy, mode, descriptor);
		close(copy);
	}
	close(process);
}

void proc_descriptor(pid_t pid, pid_t tid, int fd, struct proc_descriptor *descriptor)
{
	char path[64], text[128];
	struct statx file;
	unsigned flags;

	*descriptor = (struct proc_descriptor){ .least_read = 1 };
	snprintf(path, sizeof(path), "fdinfo/%d", fd);
	if (proc_read(pid, tid, path, text, sizeof(text)) <= 0 ||
	    sscanf(text, "pos: %" SCNu64 " flags: %o", &descriptor->position, &flags) < 2)
		return;
	descriptor->nonblocking = flags & O_NONBLOCK;

	/* Without DONT_SYNC a network file system would ask its server. */
	snprintf(path, sizeof(path), "/proc/%d/task/%d/fd/%d", pid, tid, fd);
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, &file) != 0)
		return;

	if (S_ISREG(file.stx_mode)) {
		descriptor->kind = PROC_DESCRIPTOR_FILE;
		descriptor->size = file.stx_size;
		return;
	}
	if (S_ISSOCK(file.stx_mode))
		inspect_socket_name(path, descriptor);
	else if (S_ISFIFO(file.stx_mode))
		descriptor->kind = PROC_DESCRIPTOR_PIPE;
	else if (S_ISCHR(file.stx_mode))
		descriptor->kind = device_kind(makedev(file.stx_rdev_major, file.stx_rdev_minor));

	/* A pty's master tells the settings of its slave, but does not read by them. */
	if (file.stx_rdev_major == TTYAUX_MAJOR && file.stx_rdev_minor == MINOR_PTMX)
		return;
	if (descriptor->kind != PROC_DESCRIPTOR_OTHER &&
	    descriptor->kind != PROC_DESCRIPTOR_ENDLESS && !descriptor->nonblocking)
		inspect_through_copy(pid, fd, file.stx_mode, descriptor);
}
