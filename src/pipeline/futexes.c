/* Tells what a futex stands for. The kernel does not know: to it a futex is one word. So the
 * function that waits on it decides, and for a mutex glibc's layout must fit as well. */
#include "naming.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>

#define MAX_REMEMBERED 4096
#define MAX_THREAD_ID (4 * 1024 * 1024)

/* glibc's struct __pthread_mutex_s, as words, and the bits of its `__kind`. */
enum {
	MUTEX_LOCK,
	MUTEX_COUNT,
	MUTEX_OWNER,
	MUTEX_USERS_64,
	MUTEX_KIND_64,
	MUTEX_KIND_32 = MUTEX_USERS_64,
	MUTEX_USERS_32 = MUTEX_KIND_64,
};

#define MUTEX_CONTENDED 2
#define KIND_TYPE 0x003
#define KIND_RECURSIVE 0x001
#define KIND_ROBUST 0x010
#define KIND_PROTECTED 0x040
#define KIND_SHARED 0x080
#define KIND_ANY 0x3f3
#define PRIORITY_CEILING 0xfff80000

/* glibc's struct new_sem on a 64-bit machine. */
enum {
	SEMAPHORE_VALUE,
	SEMAPHORE_WAITERS,
	SEMAPHORE_SHARED,
};

enum primitive {
	PRIMITIVE_UNNAMED = 1, /* no function on the way to the call is one of those below */
	PRIMITIVE_FUTEX,
	PRIMITIVE_MUTEX,
	PRIMITIVE_CONDITION,
	PRIMITIVE_SEMAPHORE,
	PRIMITIVE_RWLOCK,
	PRIMITIVE_BARRIER,
	PRIMITIVE_JOIN,
};

static const struct {
	enum proc_wait_kind kind;
	const char *verb, *noun;
	uint64_t size; /* the futex lies this far into the object at most */
} words_for[] = {
	[PRIMITIVE_FUTEX] = { PROC_WAIT_FUTEX, "waiting on", "futex", 0 },
	[PRIMITIVE_MUTEX] = { PROC_WAIT_MUTEX, "locking", "mutex", 0 },
	[PRIMITIVE_CONDITION] = { PROC_WAIT_FUTEX, "waiting on", "condition variable", 48 },
	[PRIMITIVE_SEMAPHORE] = { PROC_WAIT_SEMAPHORE, "waiting on", "semaphore", 0 },
	[PRIMITIVE_RWLOCK] = { PROC_WAIT_MUTEX, "locking", "read-write lock", 16 },
	[PRIMITIVE_BARRIER] = { PROC_WAIT_FUTEX, "waiting at", "barrier", 8 },
};

static void remember(GHashTable *table, void *key, int value)
{
	if (g_hash_table_size(table) == MAX_REMEMBERED)
		g_hash_table_remove_all(table);
	g_hash_table_insert(table, key, GINT_TO_POINTER(value));
}

/* ---- Which primitive ---- */

static enum primitive primitive_of_function(const char *name)
{
	static const struct {
		const char *prefix;
		enum primitive primitive;
	} functions[] = {
		{ "syscall", PRIMITIVE_FUTEX },
		{ "lll_lock_wait_private", PRIMITIVE_FUTEX },
		{ "pthread_once", PRIMITIVE_FUTEX },
		{ "pthread_mutex_", PRIMITIVE_MUTEX },
		{ "pthread_cond_", PRIMITIVE_CONDITION },
		{ "sem_", PRIMITIVE_SEMAPHORE },
		{ "new_sem_", PRIMITIVE_SEMAPHORE },
		{ "pthread_rwlock_", PRIMITIVE_RWLOCK },
		{ "pthread_barrier_", PRIMITIVE_BARRIER },
		{ "pthread_join", PRIMITIVE_JOIN },
		{ "pthread_clockjoin", PRIMITIVE_JOIN },
		{ "pthread_timedjoin", PRIMITIVE_JOIN },
	};

	/* Since glibc 2.41 every cancellable call passes through __syscall_cancel(). */
	if (!name || strstr(name, "syscall_cancel"))
		return PRIMITIVE_UNNAMED;
	name += strspn(name, "_GI");
	for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
		if (g_str_has_prefix(name, functions[i].prefix))
			return functions[i].primitive;
	return PRIMITIVE_UNNAMED;
}

static enum primitive primitive_of_frame(struct wait_namer *namer, const struct unwind_frame *frame)
{
	void *key = GSIZE_TO_POINTER(image_info(frame->image)->serial << 40 ^ frame->address);
	enum primitive primitive = GPOINTER_TO_INT(g_hash_table_lookup(namer->primitives, key));
	struct image_location location;

	if (primitive)
		return primitive;
	image_locate(frame->image, frame->address, &location);
	primitive = primitive_of_function(location.sources[location.depth - 1].function);
	remember(namer->primitives, key, primitive);
	return primitive;
}

static bool is_glibc(struct image *image)
{
	const char *name = image_info(image)->name;

	return g_str_has_prefix(name, "libc.so.") || g_str_has_prefix(name, "libc-2.") ||
	       g_str_has_prefix(name, "libpthread");
}

static enum primitive primitive_of_stack(struct wait_namer *namer, const struct unwind_stack *stack)
{
	const struct unwind_frame *frame = stack->frames;
	const struct unwind_frame *end = frame + MIN(stack->count, FUTEX_FRAMES);

	/* A 32-bit program enters the kernel through the vDSO. */
	if (frame->image && image_info(frame->image)->kind == IMAGE_VDSO && frame + 1 < end)
		frame++;

	struct image *image = frame->image;

	for (; image && frame < end && frame->image == image; frame++) {
		enum primitive primitive = primitive_of_frame(namer, frame);

		if (primitive != PRIMITIVE_UNNAMED)
			return primitive;
	}
	return image && is_glibc(image) ? PRIMITIVE_UNNAMED : PRIMITIVE_FUTEX;
}

static int command_of(const struct proc_wait *wait)
{
	return (int)wait->call.arg[1] & FUTEX_CMD_MASK;
}

static bool is_private(const struct proc_wait *wait)
{
	return wait->call.arg[1] & FUTEX_PRIVATE_FLAG;
}

static bool inherits_priority(const struct proc_wait *wait)
{
	return command_of(wait) == FUTEX_LOCK_PI || command_of(wait) == FUTEX_LOCK_PI2;
}

/* The owner as the target numbers it, or 0 unless every word fits a held glibc mutex. */
static pid_t mutex_owner(const struct proc_wait *wait)
{
	const uint32_t *words = wait->words;
	bool wide = wait->call.abi == ARCH_ABI_64;
	uint32_t kind = words[wide ? MUTEX_KIND_64 : MUTEX_KIND_32];
	uint32_t users = words[wide ? MUTEX_USERS_64 : MUTEX_USERS_32];
	uint32_t ceiling = kind & KIND_PROTECTED ? PRIORITY_CEILING : 0;
	uint32_t expected = (uint32_t)wait->call.arg[2] & ~ceiling;
	uint32_t owner = words[MUTEX_OWNER];

	/* Here the kernel itself requires the word to hold the owner. */
	if (inherits_priority(wait))
		return (pid_t)(words[MUTEX_LOCK] & FUTEX_TID_MASK);
	if (owner > MAX_THREAD_ID || users == 0 || users > MAX_THREAD_ID ||
	    kind & ~(KIND_ANY | ceiling))
		return 0;
	if (kind & KIND_ROBUST)
		return expected & FUTEX_WAITERS && (words[MUTEX_LOCK] & FUTEX_TID_MASK) == owner
			       ? (pid_t)owner
			       : 0;

	bool fits = expected == MUTEX_CONTENDED && words[MUTEX_LOCK] != 0 &&
		    (words[MUTEX_LOCK] & ~ceiling) <= MUTEX_CONTENDED &&
		    is_private(wait) == !(kind & KIND_SHARED) &&
		    (words[MUTEX_COUNT] == 0 || ceiling || (kind & KIND_TYPE) == KIND_RECURSIVE);

	return fits ? (pid_t)owner : 0;
}

/* The kernel clears the word that holds a thread's id when the thread ends. */
static pid_t joined_thread(const struct proc_wait *wait)
{
	uint32_t expected = (uint32_t)wait->call.arg[2];
	bool fits = !is_private(wait) && expected == wait->words[0] && expected <= MAX_THREAD_ID;

	return fits ? (pid_t)expected : 0;
}

static bool fits_semaphore(const struct proc_wait *wait)
{
	const uint32_t *words = wait->words;

	return command_of(wait) == FUTEX_WAIT_BITSET && (uint32_t)wait->call.arg[2] == 0 &&
	       words[SEMAPHORE_WAITERS] > 0 && words[SEMAPHORE_WAITERS] <= MAX_THREAD_ID &&
	       words[SEMAPHORE_SHARED] == (is_private(wait) ? 0 : FUTEX_PRIVATE_FLAG);
}

static bool is_sibling(const struct wait_site *site, pid_t tid, struct proc_stat *stat)
{
	return tid > 0 && proc_stat(site->pid, tid, stat);
}

static enum primitive primitive_of(struct wait_namer *namer, const struct wait_site *site)
{
	const struct proc_wait *wait = site->wait;
	struct proc_stat stat;

	if (inherits_priority(wait))
		return PRIMITIVE_MUTEX;

	enum primitive primitive = primitive_of_stack(namer, site->stack);

	/* A thread woken from a condition variable goes on to take the mutex back. */
	if (primitive == PRIMITIVE_CONDITION && command_of(wait) == FUTEX_WAIT && mutex_owner(wait))
		return PRIMITIVE_MUTEX;
	if (primitive != PRIMITIVE_UNNAMED)
		return primitive;

	/* These three leave their exported function by a jump, which a stripped libc cannot name.
	 */
	if (mutex_owner(wait))
		return PRIMITIVE_MUTEX;
	if (fits_semaphore(wait))
		return PRIMITIVE_SEMAPHORE;
	if (joined_thread(wait) &&
	    is_sibling(site, proc_translate_id(site->pid, joined_thread(wait)), &stat))
		return PRIMITIVE_JOIN;
	return PRIMITIVE_FUTEX;
}

/* ---- Its name ---- */

static bool find_shared_mapping(struct wait_namer *namer, const struct wait_site *site,
				struct proc_mapping *mapping, char *path)
{
	if (is_private(site->wait))
		return false;
	if (!namer->maps || namer->maps_pid != site->pid) {
		proc_maps_close(namer->maps);
		namer->maps = proc_maps_open(site->pid, site->tid);
		namer->maps_pid = site->pid;
	}
	return namer->maps &&
	       proc_maps_find(namer->maps, PROC_MAPS_AT, site->wait->call.arg[0], mapping, path) &&
	       mapping->shared;
}

/* A place that every process names alike, wherever it has mapped the memory. */
static char *name_shared(struct wait_namer *namer, const struct wait_site *site, uint64_t address)
{
	struct proc_mapping mapping;
	char path[PATH_MAX];

	if (!find_shared_mapping(namer, site, &mapping, path))
		return NULL;
	if (g_str_has_suffix(path, " (deleted)"))
		*strrchr(path, ' ') = '\0';

	bool unnamed = g_str_equal(path, "/dev/zero") || g_str_has_prefix(path, "/SYSV") || !*path;

	return g_strdup_printf("%s+0x%" PRIx64, unnamed ? "[shared memory]" : path,
			       address - mapping.start + mapping.offset);
}

/* NULL if it has none. An object with two futexes side by side gets one name. */
static char *name_futex(struct wait_namer *namer, const struct wait_site *site, uint64_t size)
{
	uint64_t address = site->wait->call.arg[0] & (size ? ~UINT64_C(7) : UINT64_MAX);
	char *name = unwind_space_variable_at(site->space, address);
	char *offset = name ? g_strrstr(name, "+0x") : NULL;

	if (offset && g_ascii_strtoull(offset + 1, NULL, 16) < size)
		*offset = '\0';
	if (!name)
		name = name_shared(namer, site, address);
	if (!name && namer->exact)
		name = g_strdup_printf("0x%" PRIx64, address);
	return name;
}

/* ---- Its holder ---- */

static bool maps_same_memory(struct wait_namer *namer, const struct wait_site *site, pid_t tid)
{
	struct proc_mapping ours, theirs = { 0 };
	bool found = false;

	if (!find_shared_mapping(namer, site, &ours, NULL))
		return false;

	void *key = GSIZE_TO_POINTER((uint64_t)tid << 40 ^ ours.inode);

	if (g_hash_table_contains(namer->sharers, key))
		return true;

	struct proc_maps *maps = proc_maps_open(tid, 0);

	while (maps && !found && proc_maps_find(maps, PROC_MAPS_NEXT, theirs.end, &theirs, NULL))
		found = theirs.shared && theirs.inode == ours.inode && theirs.device == ours.device;
	proc_maps_close(maps);
	if (found)
		remember(namer->sharers, key, true);
	return found;
}

/* The holder may just have unlocked it and ended; but then the mutex no longer names it. */
static bool is_abandoned(struct wait_namer *namer, const struct wait_site *site, pid_t owner)
{
	struct proc_wait now = *site->wait;
	struct proc_mapping mapping;

	return !find_shared_mapping(namer, site, &mapping, NULL) &&
	       proc_read_memory(site->tid, now.call.arg[0], now.words, sizeof(now.words)) ==
		       sizeof(now.words) &&
	       mutex_owner(&now) == owner;
}

static void name_thread(struct wait_answer *answer, pid_t tid, const struct proc_stat *stat)
{
	answer->peer_id = tid;
	answer->peer_name = g_strdup(stat->name);
}

static void name_holder(struct wait_namer *namer, const struct wait_site *site,
			struct wait_answer *answer)
{
	pid_t owner = mutex_owner(site->wait);
	pid_t tid = owner ? proc_translate_id(site->pid, owner) : -1;
	struct proc_stat stat;

	if (site->wait->call.arg[3])
		g_string_append(answer->text, " " PROFILE_WAIT_TIMED);
	if (is_sibling(site, tid, &stat) ||
	    (tid > 0 && proc_stat(tid, tid, &stat) && maps_same_memory(namer, site, tid))) {
		g_string_append(answer->text, " held by");
		name_thread(answer, tid, &stat);
	} else if (tid >= 0 && is_abandoned(namer, site, owner)) {
		g_string_append(answer->text, " held by a thread that is gone");
	}
}

static void describe_join(const struct wait_site *site, struct wait_answer *answer)
{
	pid_t id = joined_thread(site->wait);
	pid_t tid = id ? proc_translate_id(site->pid, id) : 0;
	struct proc_stat stat;

	answer->kind = PROC_WAIT_FUTEX;
	g_string_append(answer->text,
			site->wait->call.arg[3] ? "joining " PROFILE_WAIT_TIMED " " : "joining ");
	if (is_sibling(site, tid, &stat))
		name_thread(answer, tid, &stat);
	g_string_append(answer->text, answer->peer_id ? "thread" : "a thread");
}

void futex_describe(struct wait_namer *namer, const struct wait_site *site,
		    struct wait_answer *answer)
{
	enum primitive primitive = primitive_of(namer, site);

	if (primitive == PRIMITIVE_JOIN) {
		describe_join(site, answer);
		return;
	}

	/* When the kernel refuses a priority-inheriting mutex, libc parks the thread on a zero. */
	if (primitive == PRIMITIVE_MUTEX && !inherits_priority(site->wait) &&
	    (uint32_t)site->wait->call.arg[2] == 0) {
		answer->kind = PROC_WAIT_MUTEX;
		g_string_append(answer->text, site->wait->call.arg[3]
						      ? "locking a mutex " PROFILE_WAIT_TIMED
						      : PROFILE_WAIT_REFUSED);
		return;
	}

	g_autofree char *name = name_futex(namer, site, words_for[primitive].size);

	answer->kind = words_for[primitive].kind;
	g_string_append_printf(answer->text, "%s %s%s", words_for[primitive].verb, name ? "" : "a ",
			       words_for[primitive].noun);
	if (name)
		g_string_append_printf(answer->text, " %s", name);
	if (primitive == PRIMITIVE_MUTEX)
		name_holder(namer, site, answer);
}
