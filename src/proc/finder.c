/* Tells what the descriptor of a wait leads to, within a budget of CPU time. */
#include "finder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#define MEMORY_US (5 * G_USEC_PER_SEC)
#define MAX_CREDIT_NS 200000000
#define CREDIT_NS_PER_US 30

#define SOCKET_PREFIX "socket:["

struct proc_finder *proc_finder_new(void)
{
	struct proc_finder *finder = g_new0(struct proc_finder, 1);

	finder->listings = g_hash_table_new_full(NULL, NULL, NULL, holder_listing_free);
	finder->holders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	finder->socket_tables =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, socket_table_free);
	finder->now_us = finder->cleared_us = g_get_monotonic_time();
	finder->credit_ns = MAX_CREDIT_NS;
	return finder;
}

void proc_finder_free(struct proc_finder *finder)
{
	g_hash_table_unref(finder->listings);
	g_hash_table_unref(finder->holders);
	g_hash_table_unref(finder->socket_tables);
	g_free(finder);
}

static int64_t used_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

bool finder_may_search(const struct proc_finder *finder)
{
	return used_cpu_ns() < finder->cpu_limit_ns;
}

static void begin_search(struct proc_finder *finder)
{
	int64_t now_us = g_get_monotonic_time();

	finder->credit_ns += (now_us - finder->now_us) * CREDIT_NS_PER_US;
	finder->cpu_limit_ns = used_cpu_ns() + MIN(finder->credit_ns, MAX_CREDIT_NS);
	finder->now_us = now_us;
	if (now_us - finder->cleared_us > MEMORY_US) {
		g_hash_table_remove_all(finder->listings);
		g_hash_table_remove_all(finder->holders);
		g_hash_table_remove_all(finder->socket_tables);
		finder->cleared_us = now_us;
	}
}

/* Looking up what is known is not a search, so it runs up no lasting debt. */
static void end_search(struct proc_finder *finder)
{
	int64_t left_ns = finder->cpu_limit_ns - used_cpu_ns();

	finder->credit_ns = MAX(left_ns, -MAX_CREDIT_NS);
}

static enum proc_object_kind kind_of_file(pid_t pid, pid_t tid, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/fd/%d", pid, tid, fd);
	struct statx file;

	/* The thread may be waiting for a file server that is down: do not ask it. */
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0)
		return PROC_OBJECT_FILE;
	return S_ISFIFO(file.stx_mode) ? PROC_OBJECT_PIPE_IN : PROC_OBJECT_FILE;
}

static enum proc_object_kind kind_of(pid_t pid, pid_t tid, const struct proc_wait *wait)
{
	if (g_str_has_prefix(wait->path, "pipe:["))
		return PROC_OBJECT_PIPE_IN;
	if (g_str_has_prefix(wait->path, SOCKET_PREFIX))
		return PROC_OBJECT_SOCKET;
	if (wait->path[0] != '/' && wait->path[0] != '.')
		return PROC_OBJECT_OTHER;
	if (wait->state == 'D' || !holder_access(pid, tid, wait->fd, wait->path))
		return PROC_OBJECT_FILE;
	return kind_of_file(pid, tid, wait->fd);
}

static void find_pipe(struct proc_finder *finder, pid_t pid, pid_t tid,
		      const struct proc_wait *wait, struct proc_object *object)
{
	struct holder_search search = { pid, tid, wait->path, S_IWUSR };
	mode_t access = holder_access(pid, tid, wait->fd, wait->path);

	if (wait->what == ARCH_WAIT_WRITE || access == S_IWUSR) {
		object->kind = PROC_OBJECT_PIPE_OUT;
		search.access = S_IRUSR;
	}
	if (access)
		object->peer = holder_find(finder, &search);
}

static void find_socket(struct proc_finder *finder, pid_t pid, pid_t tid,
			const struct proc_wait *wait, struct proc_object *object)
{
	if (!holder_access(pid, tid, wait->fd, wait->path))
		return;

	uint64_t inode = strtoull(wait->path + strlen(SOCKET_PREFIX), NULL, 10);
	uint64_t peer_inode = socket_describe(finder, pid, tid, wait->fd, inode, object);
	g_autofree char *link = g_strdup_printf(SOCKET_PREFIX "%" PRIu64 "]", peer_inode);

	if (peer_inode)
		object->peer =
			holder_find(finder, &(struct holder_search){ pid, tid, link, S_IRUSR });
}

void proc_find_object(struct proc_finder *finder, pid_t pid, pid_t tid,
		      const struct proc_wait *wait, struct proc_object *object)
{
	*object = (struct proc_object){ .kind = kind_of(pid, tid, wait) };
	begin_search(finder);
	if (object->kind == PROC_OBJECT_PIPE_IN)
		find_pipe(finder, pid, tid, wait, object);
	else if (object->kind == PROC_OBJECT_SOCKET)
		find_socket(finder, pid, tid, wait, object);
	end_search(finder);
}
