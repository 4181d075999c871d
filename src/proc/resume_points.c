#include <stacktally/proc/resume_points.h>

#include <fcntl.h>
#include <limits.h>
#include <stacktally/base/ids.h>
#include <stacktally/base/time.h>
#include <stacktally/proc/access.h>
#include <stacktally/proc/files.h>
#include <stacktally/proc/maps.h>
#include <stacktally/proc/pages.h>
#include <stacktally/proc/process.h>
#include <stacktally/proc/task.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAUSE_NS (500 * US)

/* More than the kernel takes for an interrupt or a page fault on a thread's behalf. */
#define PROGRESS_NS (200 * US)

/* Larger mappings that are no thread's stack share this many reads, about a tenth of a second. */
#define MAX_HEAP_BYTES (16 * 1024 * 1024)
#define LARGE_HEAP_READS 65536

struct watched_thread {
	struct task task;
	uint64_t first_ns; /* its CPU time when it was first read */
	uint64_t later_ns; /* the first other value, or 0 */
};

/* A thread's CPU time lags, so only its second change is surely of time since the first look. */
static bool has_moved_on(struct watched_thread *thread, GHashTable *addresses)
{
	struct task *task = &thread->task;
	struct task_sleep sleep;

	if (task_read_sleep(task, &sleep) && !sleep.refusal)
		return !g_hash_table_contains(addresses, (void *)sleep.pc);
	if (!task_read_counters(task))
		return true;
	if (!thread->later_ns && task->counters.cpu_ns != thread->first_ns)
		thread->later_ns = task->counters.cpu_ns;
	return thread->later_ns && task->counters.cpu_ns > thread->later_ns + PROGRESS_NS;
}

static void add_threads(GArray *watched, pid_t pid)
{
	g_autoptr(GArray) tids = proc_threads(pid);

	for (guint i = 0; i < tids->len; i++) {
		struct watched_thread thread = { 0 };

		task_init(&thread.task, pid, g_array_index(tids, pid_t, i), 0);
		if (task_read_stat(&thread.task) && !thread.task.stat.ending &&
		    task_read_counters(&thread.task)) {
			thread.first_ns = thread.task.counters.cpu_ns;
			table_add(watched, &thread);
		}
	}
}

bool resume_points_await_threads(const GArray *pids, GHashTable *addresses, uint64_t until_ns)
{
	g_autoptr(GArray) watched = table_new(struct watched_thread);

	for (guint i = 0; i < pids->len; i++)
		add_threads(watched, g_array_index(pids, pid_t, i));
	for (;;) {
		for (guint i = watched->len; i-- > 0;)
			if (has_moved_on(&g_array_index(watched, struct watched_thread, i),
					 addresses))
				g_array_remove_index_fast(watched, i);
		if (!watched->len || now_ns() >= until_ns)
			return !watched->len;
		nanosleep(&(struct timespec){ 0, PAUSE_NS }, NULL);
	}
}

struct search {
	pid_t tid;
	int pagemap_fd;
	GHashTable *addresses, *found;
	uint64_t lowest, highest; /* of the addresses */
};

static void search_page(const struct search *search, uint64_t page, uint64_t from, uint64_t *words)
{
	size_t count = proc_read_memory(search->tid, page, words, (size_t)getpagesize()) / 8;

	for (size_t i = from > page ? (from - page) / 8 : 0; i < count; i++)
		if (words[i] >= search->lowest && words[i] <= search->highest &&
		    g_hash_table_contains(search->addresses, (void *)words[i]))
			g_hash_table_add(search->found, (void *)words[i]);
}

/* Reading a page that has never been touched would make the process larger. */
static void search_range(const struct search *search, uint64_t from, uint64_t end, int64_t *reads)
{
	const uint64_t page = (uint64_t)getpagesize();
	g_autofree uint64_t *words = g_malloc(page);
	uint64_t entries[PROC_PAGES_AT_ONCE];
	size_t count = 1;

	for (uint64_t at = from - from % page; at < end && count && --*reads > 0;
	     at += count * page) {
		count = proc_page_entries(search->pagemap_fd, at, end, entries);
		for (size_t i = 0; i < count; i++)
			if (entries[i] & PROC_PAGE_IN_USE && --*reads > 0)
				search_page(search, at + i * page, from, words);
	}
}

static GArray *sleepers_stack_pointers(pid_t pid)
{
	g_autoptr(GArray) tids = proc_threads(pid);
	GArray *pointers = table_new(uint64_t);
	struct task_sleep sleep;
	struct task task;

	for (guint i = 0; i < tids->len; i++) {
		task_init(&task, pid, g_array_index(tids, pid_t, i), 0);
		if (task_read_sleep(&task, &sleep) && !sleep.refusal)
			table_add(pointers, &sleep.sp);
		task_clear(&task);
	}
	return pointers;
}

/* What lies below a sleeper's SP on its own stack is dead. */
static uint64_t lowest_live(const GArray *pointers, const struct proc_mapping *stack)
{
	uint64_t lowest = stack->end;

	for (guint i = 0; i < pointers->len; i++)
		if (g_array_index(pointers, uint64_t, i) >= stack->start)
			lowest = MIN(lowest, g_array_index(pointers, uint64_t, i));
	return lowest == stack->end ? stack->start : lowest;
}

static void widen(void *address, void *unused G_GNUC_UNUSED, void *data)
{
	struct search *search = data;

	search->lowest = MIN(search->lowest, (uint64_t)address);
	search->highest = MAX(search->highest, (uint64_t)address);
}

static bool is_large_heap(const struct proc_maps *maps, uint64_t address)
{
	struct proc_mapping mapping;

	return proc_maps_find(maps, PROC_MAPS_AT, address, &mapping, NULL) &&
	       mapping.end - mapping.start > MAX_HEAP_BYTES;
}

/* A handler's own signal is blocked while it runs, and only a sleeper shows its stack. */
static bool may_handle_signal_in_large_heap(pid_t pid, const struct proc_maps *maps)
{
	g_autoptr(GArray) tids = proc_threads(pid);
	struct proc_status status;
	struct task_sleep sleep;
	struct task task;
	bool may = false;

	for (guint i = 0; i < tids->len && !may; i++) {
		task_init(&task, pid, g_array_index(tids, pid_t, i), 0);
		may = proc_status(pid, g_array_index(tids, pid_t, i), &status) &&
		      status.blocked & status.caught &&
		      (!task_read_sleep(&task, &sleep) || sleep.refusal ||
		       is_large_heap(maps, sleep.sp));
		task_clear(&task);
	}
	return may;
}

static void add_address(void *address, void *unused G_GNUC_UNUSED, void *set)
{
	g_hash_table_add(set, address);
}

/* A handler may have been reset while it runs, so the search does not depend on there being one. */
void resume_points_search_stacks(pid_t pid, GHashTable *addresses, GHashTable *found)
{
	const pid_t tid = proc_live_thread(pid);
	struct search search = { tid,	     proc_open(pid, tid, "pagemap", O_RDONLY),
				 addresses,  found,
				 UINT64_MAX, 0 };
	g_autoptr(GArray) pointers = sleepers_stack_pointers(pid);
	struct proc_maps *maps = proc_maps_open(pid, tid);
	struct proc_mapping mapping = { 0 }, below = { 0 };
	int64_t large_reads = LARGE_HEAP_READS, reads = INT64_MAX;
	char path[PATH_MAX];

	g_hash_table_foreach(addresses, widen, &search);
	for (; maps && proc_maps_find(maps, PROC_MAPS_NEXT, mapping.end, &mapping, path);
	     below = mapping) {
		const bool is_main = g_str_equal(path, "[stack]");
		const bool guarded = below.end == mapping.start && below.protection == PROT_NONE;

		if (!(mapping.protection & PROT_WRITE) || mapping.shared)
			continue;
		if (is_main || guarded)
			search_range(&search, lowest_live(pointers, &mapping), mapping.end, &reads);
		else
			search_range(&search, mapping.start, mapping.end,
				     mapping.end - mapping.start > MAX_HEAP_BYTES ? &large_reads
										  : &reads);
	}
	if (large_reads <= 0 && may_handle_signal_in_large_heap(pid, maps))
		g_hash_table_foreach(addresses, add_address, found);
	proc_maps_close(maps);
	close(search.pagemap_fd);
}
