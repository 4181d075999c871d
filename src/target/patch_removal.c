#include <stacktally/target/patch_removal.h>

#include <stacktally/base/ids.h>
#include <stacktally/base/time.h>
#include <stacktally/proc/resume_points.h>
#include <stacktally/target/probe_memory.h>

/* How long a thread may take to get a CPU, and a signal handler to return. */
#define THREAD_PATIENCE_NS (2 * SECOND)
#define HANDLER_PATIENCE_NS (200 * MS)

/* A process that is being forked, or is ending, has the memory but does not show it. */
#define FORK_PATIENCE_NS (100 * MS)
#define PAUSE_NS (2 * MS)

/* A program that forks for ever cannot keep us. */
#define MAX_ROUNDS 64

struct removal {
	int memory_id;
	struct probe_directory *directory;
	const GPtrArray *open;
	GPtrArray *patchers, *opened;
	GArray *pids;
	unsigned unreached;
	bool has_waited;
};

static struct patcher *patcher_for(struct removal *removal, pid_t pid)
{
	struct patch_refusal refusal;

	for (guint i = 0; i < removal->open->len; i++)
		if (patcher_pid(removal->open->pdata[i]) == pid &&
		    patcher_is_current(removal->open->pdata[i]))
			return removal->open->pdata[i];

	struct patcher *patcher = patcher_open(pid, &refusal);

	if (patcher)
		g_ptr_array_add(removal->opened, patcher);
	else
		removal->unreached += refusal.cause != PATCH_GONE;
	return patcher;
}

/* Returns whether any was patched: one of those may have forked meanwhile. */
static bool restore_sites(struct removal *removal, enum site_kind kind)
{
	const pid_t likely = removal->open->len ? patcher_pid(removal->open->pdata[0]) : 0;
	size_t restored = 0;

	g_ptr_array_set_size(removal->patchers, 0);
	g_ptr_array_set_size(removal->opened, 0);
	g_clear_pointer(&removal->pids, g_array_unref);
	removal->pids = probe_memory_sharers(removal->memory_id, removal->directory, likely,
					     &removal->unreached);
	for (guint i = 0; i < removal->pids->len; i++) {
		struct patcher *patcher =
			patcher_for(removal, g_array_index(removal->pids, pid_t, i));

		if (patcher) {
			g_ptr_array_add(removal->patchers, patcher);
			patcher_use_lease(patcher, removal->directory);
			restored += patcher_restore_sites(patcher, kind);
		}
	}
	return restored > 0;
}

/* A thread that has taken a short jump may be preempted at the trampoline, or be taken from there
 * to a signal handler. So the threads must have moved on both before and after the search for such
 * frames. Returns whether any was restored, or may be in a later round. */
static bool restore_trampolines(struct removal *removal, uint64_t began_ns)
{
	g_autoptr(GHashTable) trampolines = ids_new();
	g_autoptr(GHashTable) kept = ids_new();
	const uint64_t until_ns = now_ns() + THREAD_PATIENCE_NS;
	size_t restored = 0;

	for (guint i = 0; i < removal->patchers->len; i++)
		patcher_list_trampolines(removal->patchers->pdata[i], trampolines);

	/* Without any, it still lets the threads leave the probes while those can be unwound. */
	if ((g_hash_table_size(trampolines) || !removal->has_waited) &&
	    !resume_points_await_threads(removal->pids, trampolines, until_ns))
		return false;
	removal->has_waited = true;
	if (!g_hash_table_size(trampolines))
		return false;
	for (guint i = 0; i < removal->pids->len; i++)
		resume_points_search_stacks(g_array_index(removal->pids, pid_t, i), trampolines,
					    kept);
	if (!resume_points_await_threads(removal->pids, trampolines, until_ns))
		return false;
	for (guint i = 0; i < removal->patchers->len; i++)
		restored += patcher_restore_trampolines(removal->patchers->pdata[i], kept);
	return restored || now_ns() < began_ns + HANDLER_PATIENCE_NS;
}

unsigned patch_remove(int memory_id, struct probe_directory *directory, const GPtrArray *open)
{
	struct removal removal = {
		.memory_id = memory_id,
		.directory = directory,
		.open = open,
		.patchers = g_ptr_array_new(),
		.opened = g_ptr_array_new_with_free_func((GDestroyNotify)patcher_close),
	};
	uint64_t changed_ns = now_ns();

	for (int round = 0; round < MAX_ROUNDS; round++) {
		if (restore_sites(&removal, SITES_THAT_RECORD)) {
			changed_ns = now_ns();
			continue;
		}
		if (!restore_trampolines(&removal, changed_ns) &&
		    (!removal.unreached || now_ns() > changed_ns + FORK_PATIENCE_NS))
			break;
		nanosleep(&(struct timespec){ 0, PAUSE_NS }, NULL);
	}
	for (int round = 0; round < MAX_ROUNDS; round++) {
		if (!restore_sites(&removal, SITES_THAT_GUARD) &&
		    (!removal.unreached || round * PAUSE_NS > FORK_PATIENCE_NS))
			break;
		nanosleep(&(struct timespec){ 0, removal.unreached ? PAUSE_NS : 0 }, NULL);
	}
	g_ptr_array_unref(removal.patchers);
	g_ptr_array_unref(removal.opened);
	g_array_unref(removal.pids);
	return removal.unreached;
}
