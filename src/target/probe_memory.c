#include <stacktally/target/probe_memory.h>

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stacktally/base/ids.h>
#include <stacktally/proc/access.h>
#include <stacktally/proc/children.h>
#include <stacktally/proc/process.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

/* A mapping's name has the key, which with the size tells ours from the program's own. */
#define KEY_PREFIX 0x7a110000
#define NAME_PREFIX "/SYSV7a11"
#define KEYS 0x10000

#define PAGE_MULTIPLE 0x10000

/* The threads that come first get the most room. */
static const struct tier {
	uint32_t threads, arcs, records;
} tiers[PROBE_MEMORY_SIZES][4] = {
	[PROBE_MEMORY_ROOMY] = { { 2, 1 << 16, 1 << 19 },
				 { 6, 1 << 15, 1 << 16 },
				 { 24, 1 << 13, 1 << 13 },
				 { 224, 1 << 10, 1 << 10 } },
	[PROBE_MEMORY_COMPACT] = { { 4, 1 << 11, 1 << 12 }, { 28, 1 << 8, 1 << 9 } },
};

static size_t lay_out(enum probe_memory_size size, struct arch_probe_setup *layout)
{
	size_t used = sizeof(struct probe_directory);

	*layout = (struct arch_probe_setup){ 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(tiers[size]); i++) {
		const struct tier *tier = &tiers[size][i];

		for (size_t thread = 0; thread < tier->threads; thread++) {
			size_t ring =
				used + (tier->arcs + PROBE_ARC_TRIES) * sizeof(struct probe_arc);

			layout->rooms[layout->room_count++] =
				(struct probe_room){ (uint32_t)used, tier->arcs - 1, (uint32_t)ring,
						     tier->records - 1 };
			used = ring + sizeof(struct probe_ring) +
			       tier->records * sizeof(struct probe_record);
		}
	}
	return (used + PAGE_MULTIPLE - 1) / PAGE_MULTIPLE * PAGE_MULTIPLE;
}

size_t probe_memory_bytes(enum probe_memory_size size)
{
	struct arch_probe_setup layout;

	return lay_out(size, &layout);
}

static int create(size_t bytes)
{
	int id = -1;

	errno = EEXIST;
	for (int i = 0; id < 0 && errno == EEXIST && i < KEYS; i++)
		id = shmget(KEY_PREFIX + (getpid() + i) % KEYS, bytes,
			    IPC_CREAT | IPC_EXCL | SHM_NORESERVE | 0600);
	return id;
}

/* Linux lets memory be attached after it has been marked. */
struct probe_memory *probe_memory_new(enum probe_memory_size size, uid_t owner)
{
	struct probe_memory memory = { .size = size };
	struct shmid_ds status;

	memory.id = create(lay_out(size, &memory.layout));
	if (memory.id < 0)
		return NULL;
	memory.directory = shmat(memory.id, NULL, 0);

	int cause = errno;

	shmctl(memory.id, IPC_RMID, NULL);
	errno = cause;
	if (memory.directory == MAP_FAILED)
		return NULL;
	if (shmctl(memory.id, IPC_STAT, &status) == 0) {
		status.shm_perm.uid = owner;
		shmctl(memory.id, IPC_SET, &status);
	}
	madvise(memory.directory, probe_memory_bytes(size), MADV_DONTFORK);
	return g_memdup(&memory, sizeof(memory));
}

void probe_memory_free(struct probe_memory *memory)
{
	madvise(memory->directory, probe_memory_bytes(memory->size), MADV_REMOVE);
	shmdt(memory->directory);
	g_free(memory);
}

struct probe_arc *probe_memory_arcs(const struct probe_memory *memory, size_t room, size_t *count)
{
	*count = memory->layout.rooms[room].arc_mask + 1 + PROBE_ARC_TRIES;
	return (void *)((char *)memory->directory + memory->layout.rooms[room].arcs_offset);
}

struct probe_ring *probe_memory_ring(const struct probe_memory *memory, size_t room)
{
	return (void *)((char *)memory->directory + memory->layout.rooms[room].ring_offset);
}

bool probe_memory_is_abandoned(const struct probe_memory *memory)
{
	struct shmid_ds status;

	return shmctl(memory->id, IPC_STAT, &status) == 0 && status.shm_nattch <= 1;
}

/* With `id` -1, any. The kernel shows a segment's id as the inode. */
static bool find_attachment(const struct proc_maps *maps, int id, struct probe_attachment *found)
{
	struct proc_mapping mapping = { 0 };
	char path[PATH_MAX];

	while (maps && proc_maps_find(maps, PROC_MAPS_NEXT, mapping.end, &mapping, path)) {
		if (!mapping.shared || !g_str_has_prefix(path, NAME_PREFIX) ||
		    (id >= 0 && mapping.inode != (uint64_t)id))
			continue;
		for (enum probe_memory_size size = 0; size < PROBE_MEMORY_SIZES; size++) {
			*found = (struct probe_attachment){ (int)mapping.inode, size,
							    mapping.start };
			if (mapping.end - mapping.start == probe_memory_bytes(size))
				return true;
		}
	}
	return false;
}

bool probe_memory_find(const struct proc_maps *maps, struct probe_attachment *found)
{
	return find_attachment(maps, -1, found);
}

/* Sets errno to EACCES if that cannot be told. */
static bool has_attached(pid_t pid, int id)
{
	struct proc_maps *maps = proc_maps_open(pid, proc_live_thread(pid));
	const int cause = maps ? 0 : errno;
	struct probe_attachment found;
	bool attached = find_attachment(maps, id, &found);

	proc_maps_close(maps);
	errno = cause;
	return attached;
}

pid_t probe_memory_user(int id)
{
	struct shmid_ds status;

	if (shmctl(id, IPC_STAT, &status) != 0 || status.shm_cpid <= 0)
		return 0;
	return has_attached(status.shm_cpid, id) || errno == EACCES ? status.shm_cpid : 0;
}

static unsigned count_others(int id, const struct probe_directory *own)
{
	struct shmid_ds status;

	if (shmctl(id, IPC_STAT, &status) != 0)
		return 0;
	return (unsigned)status.shm_nattch - (status.shm_nattch && own);
}

/* A child of vfork() shares its parent's attachment, so the count cannot tell of it. */
GArray *probe_memory_sharers(int id, const struct probe_directory *own, pid_t likely,
			     unsigned *missing)
{
	g_autoptr(GArray) candidates = count_others(id, own) == 1 && has_attached(likely, id)
					       ? proc_all_children(likely)
					       : NULL;
	GArray *sharers = table_new(pid_t);

	if (candidates)
		g_array_prepend_val(candidates, likely);
	else
		candidates = count_others(id, own) ? proc_processes() : table_new(pid_t);
	for (guint i = 0; i < candidates->len; i++) {
		pid_t pid = g_array_index(candidates, pid_t, i);

		if (pid != getpid() && has_attached(pid, id))
			table_add(sharers, &pid);
	}

	unsigned attached = count_others(id, own);

	*missing = attached - MIN(attached, sharers->len);
	return sharers;
}
