/*
 * One thread's hardware breakpoints, as perf events. The kernel notes each hit in a ring and lets
 * the thread run on: no signal, no stop, no changed code. They vanish with their descriptors.
 */
#include "perf.h"
#include "tracer.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kernel switches a breakpoint off after this many hits that nobody has read, so a stopped or
 * starved reader cannot leave the thread slowed. A ring overflows long before. */
#define CREDIT_HITS 32768
#define REFILL_HITS 1024
#define MAX_RING_BYTES (1024 * 1024)

#define TRIAL_HITS 32

struct breakpoint {
	uint64_t address; /* 0 if the slot is free */
	int fd;
	int spent; /* of its credit */
};

struct breakpoints {
	pid_t tid;
	int fd; /* owns the ring, and reports switches, mappings and births */
	struct perf_event_mmap_page *page;
	size_t mapped_bytes;
	struct breakpoint slots[ARCH_BREAKPOINTS];
	uint64_t hits, hits_read; /* as the closed events counted them; and from the ring */
};

/* As much of a record as is needed. All but a hit end with their time. */
struct record {
	struct perf_event_header header;
	union {
		struct {
			uint64_t time_ns, abi;
			uint64_t regs[ARCH_HIT_REGS_COUNT];
			uint64_t stack_size, stack_word, stack_valid;
		} hit;
		struct {
			uint32_t pid, tid;
			uint64_t start, length, offset;
			uint32_t major, minor;
			uint64_t inode;
		} mapping;
		struct {
			uint32_t pid, parent_pid, tid;
		} task;
	};
};

static struct perf_event_attr common_attr(uint32_t type)
{
	return (struct perf_event_attr){ .size = sizeof(struct perf_event_attr),
					 .type = type,
					 .sample_type = PERF_SAMPLE_TIME,
					 .sample_id_all = 1,
					 .use_clockid = 1,
					 .clockid = CLOCK_MONOTONIC,
					 .exclude_kernel = 1,
					 .exclude_hv = 1 };
}

static bool open_ring(struct breakpoints *breakpoints, size_t ring_bytes)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE);

	attr.config = PERF_COUNT_SW_DUMMY;
	attr.context_switch = attr.task = attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = 1;
	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)ring_bytes / 8;
	breakpoints->fd = perf_open(&attr, breakpoints->tid);
	if (breakpoints->fd < 0)
		return false;
	breakpoints->page = perf_map(breakpoints->fd, ring_bytes, (size_t)getpagesize(),
				     &breakpoints->mapped_bytes);
	if (breakpoints->page)
		return true;
	close(breakpoints->fd);
	errno = ENOMEM;
	return false;
}

struct breakpoints *breakpoints_open(pid_t tid, size_t ring_bytes, int epoll_fd)
{
	struct breakpoints breakpoints = { .tid = tid };
	size_t size = (size_t)getpagesize();

	while (2 * size <= MIN(ring_bytes, MAX_RING_BYTES))
		size *= 2;
	if (!open_ring(&breakpoints, size))
		return NULL;
	if (epoll_fd >= 0)
		epoll_ctl(epoll_fd, EPOLL_CTL_ADD, breakpoints.fd,
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
	return g_memdup2(&breakpoints, sizeof(breakpoints));
}

size_t breakpoints_ring_bytes(const struct breakpoints *breakpoints)
{
	return breakpoints->mapped_bytes;
}

static struct breakpoint *slot_of(struct breakpoints *breakpoints, uint64_t address)
{
	for (size_t i = 0; i < ARCH_BREAKPOINTS; i++)
		if (breakpoints->slots[i].address == address)
			return &breakpoints->slots[i];
	return NULL;
}

bool breakpoints_set(struct breakpoints *breakpoints, uint64_t address)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_BREAKPOINT);
	struct breakpoint *slot = slot_of(breakpoints, 0);

	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = address;
	attr.bp_len = sizeof(long);
	attr.sample_period = 1;
	attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = ARCH_HIT_REGS_MASK;
	attr.sample_stack_user = sizeof(uint64_t);
	attr.disabled = 1;
	errno = ENOSPC;

	int fd = slot ? perf_open(&attr, breakpoints->tid) : -1;

	if (fd < 0)
		return false;

	/* The kernel refuses another task's ring, so a reused id is never armed. */
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, breakpoints->fd) != 0 ||
	    ioctl(fd, PERF_EVENT_IOC_REFRESH, CREDIT_HITS) != 0) {
		close(fd);
		errno = ESRCH;
		return false;
	}
	*slot = (struct breakpoint){ .address = address, .fd = fd };
	return true;
}

void breakpoints_clear(struct breakpoints *breakpoints, uint64_t address)
{
	struct breakpoint *slot = address ? slot_of(breakpoints, address) : NULL;
	uint64_t count;

	if (!slot)
		return;
	ioctl(slot->fd, PERF_EVENT_IOC_DISABLE, 0);
	if (read(slot->fd, &count, sizeof(count)) == sizeof(count))
		breakpoints->hits += count;
	close(slot->fd);
	slot->address = 0;
}

static void take_hit(struct breakpoints *breakpoints, const struct record *record,
		     struct arch_hit *hit)
{
	*hit = arch_hit(record->hit.regs, record->hit.stack_valid ? record->hit.stack_word : 0,
			record->hit.abi == PERF_SAMPLE_REGS_ABI_32 ? ARCH_ABI_32 : ARCH_ABI_64);
	breakpoints->hits_read++;

	struct breakpoint *slot = slot_of(breakpoints, hit->pc);

	if (slot && ++slot->spent == REFILL_HITS) {
		ioctl(slot->fd, PERF_EVENT_IOC_REFRESH, REFILL_HITS);
		slot->spent = 0;
	}
}

static enum breakpoint_event_kind switch_kind(uint16_t misc)
{
	if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
		return BREAKPOINT_RESUMED;
	return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? BREAKPOINT_PREEMPTED
							  : BREAKPOINT_BLOCKED;
}

/* False for a record of no interest. */
static bool translate(struct breakpoints *breakpoints, const struct record *record,
		      struct breakpoint_event *event)
{
	switch (record->header.type) {
	case PERF_RECORD_SAMPLE:
		event->kind = BREAKPOINT_HIT;
		take_hit(breakpoints, record, &event->hit);
		return true;
	case PERF_RECORD_SWITCH:
		event->kind = switch_kind(record->header.misc);
		return true;
	case PERF_RECORD_MMAP2:
		event->kind = BREAKPOINT_MAPPED;
		event->mapping = (struct proc_mapping){
			.start = record->mapping.start,
			.end = record->mapping.start + record->mapping.length,
			.offset = record->mapping.offset,
			.inode = record->mapping.inode,
		};
		return true;
	case PERF_RECORD_COMM:
		event->kind = BREAKPOINT_EXECUTED;
		return record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
	case PERF_RECORD_FORK:
		event->kind = record->task.pid == record->task.parent_pid ? BREAKPOINT_NEW_THREAD
									  : BREAKPOINT_NEW_PROCESS;
		return true;
	case PERF_RECORD_EXIT:
		event->kind = BREAKPOINT_EXITED;
		return true;
	case PERF_RECORD_LOST:
	case PERF_RECORD_THROTTLE:
		event->kind = BREAKPOINT_OVERFLOW;
		return true;
	default:
		return false;
	}
}

void breakpoints_read(struct breakpoints *breakpoints, uint64_t until_ns, GArray *events)
{
	struct perf_event_mmap_page *page = breakpoints->page;
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = page->data_tail;
	struct breakpoint_event event = { .tid = breakpoints->tid };

	/* The kernel tells of a loss only with the next record that fits. */
	bool full = page->data_size - (head - tail) <= 2 * sizeof(struct record);

	for (struct record record; tail < head; tail += record.header.size) {
		perf_read(page, tail, &record, sizeof(record));
		if (record.header.type == PERF_RECORD_SAMPLE)
			event.time_ns = record.hit.time_ns;
		else
			perf_read(page, tail + record.header.size - sizeof(uint64_t),
				  &event.time_ns, sizeof(uint64_t));
		if (event.time_ns > until_ns && !full)
			break;
		if (translate(breakpoints, &record, &event))
			g_array_append_val(events, event);
	}
	__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
	event.kind = BREAKPOINT_OVERFLOW;
	if (full)
		g_array_append_val(events, event);
}

uint64_t breakpoints_close(struct breakpoints *breakpoints)
{
	g_autoptr(GArray) rest = g_array_new(FALSE, FALSE, sizeof(struct breakpoint_event));

	for (size_t i = 0; i < ARCH_BREAKPOINTS; i++)
		breakpoints_clear(breakpoints, breakpoints->slots[i].address);
	breakpoints_read(breakpoints, UINT64_MAX, rest);

	uint64_t lost = breakpoints->hits - MIN(breakpoints->hits, breakpoints->hits_read);

	munmap(breakpoints->page, breakpoints->mapped_bytes);
	close(breakpoints->fd);
	g_free(breakpoints);
	return lost;
}

static void trial_function(void)
{
	__asm__ volatile("");
}

/* The least time between two hits in a row; UINT64_MAX if there were none. */
static uint64_t time_hits(struct breakpoints *breakpoints)
{
	g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct breakpoint_event));
	void (*volatile call)(void) = trial_function;
	uint64_t least_ns = UINT64_MAX, last_ns = 0;

	for (int i = 0; i < TRIAL_HITS; i++)
		call();
	breakpoints_read(breakpoints, UINT64_MAX, events);
	for (guint i = 0; i < events->len; i++) {
		const struct breakpoint_event *event =
			&g_array_index(events, struct breakpoint_event, i);

		if (event->kind != BREAKPOINT_HIT)
			continue;
		if (last_ns)
			least_ns = MIN(least_ns, event->time_ns - last_ns);
		last_ns = event->time_ns;
	}
	return least_ns;
}

bool breakpoints_try(uint64_t *hit_ns)
{
	struct breakpoints *breakpoints = breakpoints_open(0, 0, -1);

	if (!breakpoints)
		return false;

	bool set = breakpoints_set(breakpoints, (uintptr_t)trial_function);
	int cause = set ? EOPNOTSUPP : errno;

	*hit_ns = time_hits(breakpoints);
	breakpoints_close(breakpoints);
	errno = cause;
	return *hit_ns != UINT64_MAX;
}
