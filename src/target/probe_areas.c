#include "probe_areas.h"

#include <errno.h>
#include <limits.h>
#include <stacktally/base/ids.h>
#include <stacktally/proc/access.h>
#include <stacktally/proc/maps.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The kernel joins neighbouring anonymous mappings, so an area is sought at each multiple of this.
 */
#define AREA_ALIGNMENT UINT64_C(0x10000)

/* Null pointers with an offset must go on faulting. */
#define LOWEST_ADDRESS UINT64_C(0x100000)

/* Beyond this, a mapping is a compiler's. */
#define MAX_SEARCHED_BYTES (256 * PROBE_AREA_BYTES)

/* The kernel keeps this many pages free below a stack. */
#define STACK_GUARD_PAGES 256

/* Below an unlimited stack, it leaves many times this much. */
#define MAX_STACK_BYTES (UINT64_C(1) << 36)

#define MAX_ERRNO 4095

static size_t read_probes(int memory_fd, uint64_t area, GPtrArray *probes)
{
	uint8_t page[64 * ARCH_PROBE_BYTES];
	size_t used = ARCH_PROBE_HEAD_BYTES;

	while (used < PROBE_AREA_BYTES &&
	       pread(memory_fd, page, sizeof(page), (off_t)(area + used)) == sizeof(page)) {
		for (size_t at = 0; at < sizeof(page); at += ARCH_PROBE_BYTES) {
			struct arch_probe probe = { .address = area + used };

			if (!page[at])
				return used;
			memcpy(probe.bytes, page + at, ARCH_PROBE_BYTES);
			g_ptr_array_add(probes, g_memdup(&probe, sizeof(probe)));
			used += ARCH_PROBE_BYTES;
		}
	}
	return PROBE_AREA_BYTES;
}

void probe_areas_read(pid_t pid, int memory_fd, GArray *areas, GPtrArray *probes,
		      struct arch_probe_setup *setup)
{
	struct proc_maps *maps = proc_maps_open(pid, proc_live_thread(pid));
	struct proc_mapping mapping = { 0 };
	uint8_t head[ARCH_PROBE_HEAD_BYTES];

	while (maps && proc_maps_find(maps, PROC_MAPS_NEXT_CODE, mapping.end, &mapping, NULL)) {
		if (mapping.inode || mapping.protection != (PROT_READ | PROT_EXEC) ||
		    mapping.end - mapping.start > MAX_SEARCHED_BYTES)
			continue;
		for (uint64_t at = (mapping.start + AREA_ALIGNMENT - 1) & -AREA_ALIGNMENT;
		     at + PROBE_AREA_BYTES <= mapping.end; at += AREA_ALIGNMENT) {
			if (pread(memory_fd, head, sizeof(head), (off_t)at) != sizeof(head) ||
			    !arch_probe_read_head(head, setup))
				continue;
			table_add(areas,
				  &(struct probe_area){ at, read_probes(memory_fd, at, probes) });
			at += PROBE_AREA_BYTES - AREA_ALIGNMENT;
		}
	}
	proc_maps_close(maps);
}

void probe_areas_link(int memory_fd, const GArray *areas)
{
	const struct probe_area *all = &g_array_index(areas, struct probe_area, 0);
	uint64_t listed[ARCH_PROBE_MAX_AREAS];

	for (guint i = 0; i < areas->len; i++) {
		const uint64_t list = all[i].address + ARCH_PROBE_AREAS_OFFSET;

		if (pread(memory_fd, listed, sizeof(listed), (off_t)list) != sizeof(listed))
			continue;
		for (guint k = 0; k < areas->len; k++) {
			size_t at = 0;

			while (at < ARCH_PROBE_MAX_AREAS && listed[at] &&
			       listed[at] != all[k].address)
				at++;
			if (at == ARCH_PROBE_MAX_AREAS || listed[at])
				continue;
			listed[at] = all[k].address;
			if (pwrite(memory_fd, &listed[at], sizeof(*listed),
				   (off_t)(list + at * sizeof(*listed))) < 0)
				return;
		}
	}
}

static uint64_t distance(uint64_t address, const struct arch_code *code)
{
	return MAX(address + PROBE_AREA_BYTES, code->address + code->size) -
	       MIN(address, code->address);
}

/* The rest of the reach is for the data that the code refers to. */
bool probe_area_is_near(uint64_t address, const struct arch_code *code)
{
	return distance(address, code) < arch_probe_traits()->reach / 4 * 3;
}

/* The bottom of the gap below the stack, or 0 if the stack may grow that far. */
static uint64_t address_below_stack(pid_t pid, uint64_t free_from, uint64_t stack_end)
{
	const uint64_t bottom = (free_from + AREA_ALIGNMENT - 1) & -AREA_ALIGNMENT;
	struct rlimit limit;

	if (prlimit(pid, RLIMIT_STACK, NULL, &limit) != 0)
		return 0;

	const uint64_t taken =
		bottom + PROBE_AREA_BYTES + STACK_GUARD_PAGES * (uint64_t)getpagesize();
	const uint64_t needed = limit.rlim_cur == RLIM_INFINITY ? MAX_STACK_BYTES : limit.rlim_cur;

	return stack_end - MIN(stack_end, taken) >= needed ? bottom : 0;
}

/* The top of a gap, as the kernel would choose. The heap grows into the first gap above the program
 * and the stack into the one below it, so a gap above the code is taken only if it is small. But
 * large arrays or many threads' stacks leave no gap near the libraries except the stack's. */
static uint64_t choose_address(pid_t pid, const struct arch_code *code)
{
	struct proc_maps *maps = proc_maps_open(pid, proc_live_thread(pid));
	struct proc_mapping mapping = { 0 };
	uint64_t best = 0, free_from = LOWEST_ADDRESS;
	char path[PATH_MAX];

	while (maps && proc_maps_find(maps, PROC_MAPS_NEXT, mapping.end, &mapping, path)) {
		const uint64_t place =
			g_str_equal(path, "[stack]")
				? address_below_stack(pid, free_from, mapping.end)
				: (mapping.start - PROBE_AREA_BYTES) & -AREA_ALIGNMENT;

		if (place >= free_from && place < mapping.start &&
		    place + PROBE_AREA_BYTES <= mapping.start && !g_str_equal(path, "[heap]") &&
		    probe_area_is_near(place, code) && (place < code->address || !best))
			best = place;
		free_from = MAX(free_from, mapping.end);
	}
	proc_maps_close(maps);
	return best;
}

static struct remote_call call_for(pid_t pid, enum arch_syscall_id id, uint64_t address)
{
	const enum arch_abi abi = arch_probe_traits()->abi;

	return (struct remote_call){
		.pid = pid,
		.call = { arch_syscall_number(id, abi),
			  { address, PROBE_AREA_BYTES, PROT_READ | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1, 0 },
			  abi },
	};
}

/* The address is only a hint, since the program may have taken it meanwhile. */
uint64_t probe_area_map(pid_t pid, const struct arch_code *code, remote_caller *caller, void *data,
			struct patch_refusal *refusal)
{
	const uint64_t wanted = choose_address(pid, code);
	struct remote_call call = call_for(pid, ARCH_SYS_mmap, wanted);

	*refusal = (struct patch_refusal){ PATCH_NO_CODE_MEMORY, pid, .errnum = ENOMEM };
	if (!wanted)
		return 0;
	caller(data, &call);
	if (call.refusal.cause != PATCH_ALLOWED) {
		*refusal = call.refusal;
	} else if (call.result < 0 && call.result >= -MAX_ERRNO) {
		refusal->errnum = (int)-call.result;
	} else if ((uint64_t)call.result != wanted) {
		call = call_for(pid, ARCH_SYS_munmap, (uint64_t)call.result);
		call.replaced = (struct proc_mapping){ call.call.arg[0],
						       .protection = PROT_READ | PROT_EXEC };
		caller(data, &call);
		refusal->cause = PATCH_NO_THREAD;
	} else {
		return wanted;
	}
	return 0;
}
