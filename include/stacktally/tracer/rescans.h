/* When one process's mappings are due to be read again. The caller has the lock. */
#pragma once

#include <stacktally/proc/maps.h>
#include <stacktally/proc/pages.h>
#include <stacktally/tracer/services.h>

/* Start with the first three set, `statm_fd` to -1, and the rest 0. */
struct rescans {
	const struct services *services;
	pid_t pid;
	int statm_fd;
	struct proc_pages pages, scanned_pages;
	uint64_t sized_ns; /* when `pages` was read */
	uint64_t scanned_ns, scan_cost_ns;
	uint64_t page_faults, faults_read_ns;
	uint64_t put_aside_ns; /* 0 unless a look is awaited */
};

void rescans_clear(struct rescans *rescans);

enum rescan_need {
	RESCAN_NONE,
	RESCAN_NOW,
	/* No change is known of, and a look for one would keep a thread from its CPU for long. Ask
	 * rescans_are_due() where it does not, within a few ticks. */
	RESCAN_ASIDE,
};

/* `maps` are the present ones, or NULL. */
enum rescan_need rescans_check(struct rescans *rescans, pid_t tid, const struct proc_maps *maps);

/* Given the process's count of page faults. */
bool rescans_are_due(struct rescans *rescans, uint64_t page_faults);

/* Around each reading. `spent_ns` went into it before it began. */
void rescans_begin(struct rescans *rescans, uint64_t time_ns);
void rescans_end(struct rescans *rescans, uint64_t spent_ns);
