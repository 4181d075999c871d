#include <stacktally/tracer/rescans.h>

#include <stacktally/proc/thread.h>
#include <unistd.h>

#define INTERVAL_NS SECOND

/* Mappings that are not live are read again after a page fault, in at most this share of the time.
 */
#define COST_RATIO 50

/* The same for a change of data alone, which is mostly an allocation. */
#define DATA_COST_RATIO 500

/* Libraries come in runs, so for this long after a change the sizes are read for every sample. */
#define LOADING_NS (5 * MS)

/* A longer reading would show in a cyclic thread's frames. */
#define SLOW_NS (200 * US)
#define ASIDE_TICKS 4

void rescans_clear(struct rescans *rescans)
{
	if (rescans->statm_fd >= 0)
		close(rescans->statm_fd);
}

static bool is_old(const struct rescans *rescans, uint64_t time_ns)
{
	uint64_t interval_ns = INTERVAL_NS;

	if (rescans->pages.data != rescans->scanned_pages.data)
		interval_ns = MIN(interval_ns, rescans->scan_cost_ns * DATA_COST_RATIO);
	return time_ns - rescans->scanned_ns > interval_ns;
}

static bool may_count_faults(const struct rescans *rescans, uint64_t time_ns)
{
	return time_ns - MAX(rescans->faults_read_ns, rescans->scanned_ns) >=
	       rescans->scan_cost_ns * COST_RATIO;
}

/* A reading that is put aside comes a tick later, which must add little to the time between two. */
static bool can_go_aside(const struct rescans *rescans, uint64_t time_ns)
{
	const uint64_t period_ns = budget_period_ns(rescans->services->budget);

	return rescans->scan_cost_ns > MAX(SLOW_NS, 2 * period_ns / COST_RATIO) &&
	       time_ns - (rescans->put_aside_ns ?: time_ns) <
		       ASIDE_TICKS * period_ns + 2 * rescans->scan_cost_ns;
}

/* No library can be loaded, nor any new code be run, without a page fault. */
bool rescans_are_due(struct rescans *rescans, uint64_t page_faults)
{
	const bool faulted = page_faults != rescans->page_faults;

	rescans->page_faults = page_faults;
	rescans->faults_read_ns = now_ns();
	/* If they are due, it stays put aside until they have been read. */
	if (faulted || is_old(rescans, rescans->faults_read_ns))
		return true;
	rescans->put_aside_ns = 0;
	return false;
}

enum rescan_need rescans_check(struct rescans *rescans, pid_t tid, const struct proc_maps *maps)
{
	const uint64_t time_ns = now_ns();
	struct proc_stat stat;

	if (time_ns - rescans->sized_ns > RECHECK_NS ||
	    time_ns - rescans->scanned_ns < LOADING_NS) {
		rescans->pages = proc_pages(&rescans->statm_fd, rescans->services->keep_below,
					    rescans->pid, tid);
		rescans->sized_ns = time_ns;
	}

	/* It need not be code: a new stack, or a sanitizer's shadow, bears on the next stop too. */
	if (rescans->pages.fixed != rescans->scanned_pages.fixed)
		return RESCAN_NOW;

	const bool old = is_old(rescans, time_ns);
	const bool counts_faults =
		maps && !proc_maps_are_live(maps) && may_count_faults(rescans, time_ns);

	if (maps && (old || counts_faults) && can_go_aside(rescans, time_ns)) {
		if (rescans->put_aside_ns)
			return RESCAN_NONE;
		rescans->put_aside_ns = time_ns;
		return RESCAN_ASIDE;
	}
	return old || (counts_faults && proc_stat(rescans->pid, 0, &stat) &&
		       rescans_are_due(rescans, stat.page_faults))
		       ? RESCAN_NOW
		       : RESCAN_NONE;
}

void rescans_begin(struct rescans *rescans, uint64_t time_ns)
{
	rescans->scanned_ns = time_ns;
	rescans->put_aside_ns = 0;
	rescans->scanned_pages = rescans->pages;
}

void rescans_end(struct rescans *rescans, uint64_t spent_ns)
{
	rescans->scan_cost_ns = spent_ns + now_ns() - rescans->scanned_ns;
}
