/* The System V shared memory that probes write to. It is marked for deletion from the start, so it
 * lasts only as long as some process has it attached. What it holds is untrusted. */
#pragma once

#include <glib.h>
#include <stacktally/arch/probe.h>
#include <stacktally/proc/maps.h>

enum probe_memory_size {
	PROBE_MEMORY_ROOMY,
	PROBE_MEMORY_COMPACT, /* for a process that would have to lock it */
	PROBE_MEMORY_SIZES,
};

/* Read only. */
struct probe_memory {
	int id;
	enum probe_memory_size size;
	struct arch_probe_setup layout; /* only its rooms */
	struct probe_directory *directory;
};

/* Attached to our process, and open to the user `owner`. Sets errno on failure. */
struct probe_memory *probe_memory_new(enum probe_memory_size size, uid_t owner);

/* Gives the pages back, which the processes that keep it attached then see as zeros. */
void probe_memory_free(struct probe_memory *memory);

size_t probe_memory_bytes(enum probe_memory_size size);
struct probe_arc *probe_memory_arcs(const struct probe_memory *memory, size_t room, size_t *count);
struct probe_ring *probe_memory_ring(const struct probe_memory *memory, size_t room);

/* Whether no process but ours has it attached. */
bool probe_memory_is_abandoned(const struct probe_memory *memory);

/* Such memory as a process has it attached, by whichever run. */
struct probe_attachment {
	int id;
	enum probe_memory_size size;
	uint64_t address;
};

bool probe_memory_find(const struct proc_maps *maps, struct probe_attachment *found);

/* The stacktally that made memory `id`, if it is still using it; else 0. */
pid_t probe_memory_user(int id);

/* The processes (pid_t) that have it attached, but for ours, which has it at `own` unless that is
 * NULL. Sets `missing` to the number that cannot be seen. `likely` is looked at first. */
GArray *probe_memory_sharers(int id, const struct probe_directory *own, pid_t likely,
			     unsigned *missing);
