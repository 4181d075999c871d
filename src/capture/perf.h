/* The kernel's perf events and their rings, for the stop-free source and the breakpoints. */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int perf_open(struct perf_event_attr *attr, pid_t tid)
{
	return (int)syscall(SYS_perf_event_open, attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* The largest ring between the two sizes that the memlock limit allows, or NULL. */
static inline struct perf_event_mmap_page *perf_map(int fd, size_t most_bytes, size_t least_bytes,
						    size_t *mapped_bytes)
{
	for (size_t size = most_bytes; size >= least_bytes; size /= 2) {
		*mapped_bytes = size + (size_t)getpagesize();

		void *page = mmap(NULL, *mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (page != MAP_FAILED)
			return page;
	}
	return NULL;
}

/* Copies from the ring, which wraps around. */
static inline void perf_read(const struct perf_event_mmap_page *page, uint64_t position,
			     void *buffer, size_t size)
{
	const uint8_t *data = (const uint8_t *)page + page->data_offset;
	size_t at = position % page->data_size;
	size_t first = MIN(size, page->data_size - at);

	memcpy(buffer, data + at, first);
	memcpy((uint8_t *)buffer + first, data, size - first);
}
