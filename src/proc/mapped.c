/* Finds the very file that a process maps, whatever has happened to its path. */
#include <stacktally/proc.h>

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

/* These file systems give stat() another device than the one in the mappings. */
static bool disguises_device(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 &&
	       (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* Keeps `handle` if it is the mapped file. O_PATH cannot hang on a FIFO or wake a device. */
static int keep_if_mapped(int handle, const struct proc_mapping *mapping, struct stat *status)
{
	if (handle < 0)
		return -1;
	if (fstat(handle, status) == 0 && S_ISREG(status->st_mode) &&
	    status->st_ino == mapping->inode &&
	    (status->st_dev == mapping->device || disguises_device(handle)))
		return handle;
	close(handle);
	return -1;
}

static int find_among_descriptors(pid_t tid, const struct proc_mapping *mapping, const char *path,
				  struct stat *status)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/fd", tid);
	g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
	const char *name;
	int handle = -1;

	while (handle < 0 && dir && (name = g_dir_read_name(dir))) {
		g_autofree char *link = g_build_filename(folder, name, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (g_strcmp0(target, path) == 0)
			handle = keep_if_mapped(open(link, O_PATH | O_CLOEXEC), mapping, status);
	}
	return handle;
}

/* The path is relative to the target's root if that is in another
 * mount namespace, and to ours if it is only a chroot. */
int proc_find_mapped_file(pid_t tid, const struct proc_mapping *mapping, const char *path,
			  struct stat *status)
{
	char name[PATH_MAX + 8];
	int handle;

	snprintf(name, sizeof(name), "root%s", path);
	handle = keep_if_mapped(proc_open(tid, 0, name, O_PATH), mapping, status);
	if (handle < 0)
		handle = keep_if_mapped(open(path, O_PATH | O_CLOEXEC), mapping, status);
	if (handle < 0)
		handle = keep_if_mapped(proc_open(tid, 0, "exe", O_PATH), mapping, status);

	/* This one takes privilege. */
	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->end);
	if (handle < 0)
		handle = keep_if_mapped(proc_open(tid, 0, name, O_PATH), mapping, status);
	return handle < 0 ? find_among_descriptors(tid, mapping, path, status) : handle;
}

int proc_open_for_reading(int handle)
{
	char name[32];

	snprintf(name, sizeof(name), "/proc/self/fd/%d", handle);
	return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
