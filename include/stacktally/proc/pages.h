/* The size of a process's memory, which is far cheaper to read than its mappings, and which of its
 * pages exist. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Bits of an entry in `pagemap`. A page in use is present or swapped. */
#define PROC_PAGE_IN_USE (UINT64_C(3) << 62)
#define PROC_PAGE_OF_FILE (UINT64_C(1) << 61)

#define PROC_PAGES_AT_ONCE 512

/* Reads the entries of the pages from `start` towards `end`, and returns how many those are, or 0
 * if the memory is gone. An entry that cannot be read has every bit set. */
size_t proc_page_entries(int pagemap_fd, uint64_t start, uint64_t end,
			 uint64_t entries[PROC_PAGES_AT_ONCE]);

/* Allocating memory changes only `data`. A new library changes both, but an unmapping can hide that
 * in `fixed`. */
struct proc_pages {
	uint64_t fixed, data;
};

/* Zeros if they cannot be read. `fd` and `keep_below` are as for proc_reread(). */
struct proc_pages proc_pages(int *fd, int keep_below, pid_t pid, pid_t tid);
