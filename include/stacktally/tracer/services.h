/* What all pthreads of the tracer process share. Each part has its own lock. The tracer's times are
 * on CLOCK_MONOTONIC. */
#pragma once

#include <stacktally/base/time.h>
#include <stacktally/target/command.h>
#include <stacktally/tracer/budget.h>
#include <stacktally/tracer/mapped_files.h>
#include <stacktally/tracer/placement.h>
#include <stacktally/tracer/schedule.h>
#include <stacktally/tracer/wakeups.h>

#define TRACER_NAME "stacktally-trc"

/* At high rates, what rarely changes is checked no more often than this. */
#define RECHECK_NS MS

struct services {
	const struct capture_options *options;
	struct host host;
	bool allows[SOURCE_COUNT]; /* false if neither this host nor the mode does for any target */
	int keep_below;		   /* descriptors from here up are left for short use */
	pid_t self, front_end, front_end_group;
	struct command *command; /* or NULL */

	/* See privilege_may_stay_lost(). That takes milliseconds, so the first pthread asks it only
	 * once a sampler has spared a process, and has said so through the eventfd. */
	_Atomic bool *spares_young_processes;
	int spared_fd;

	_Atomic uint64_t *ring_refused_ns; /* when the memlock limit last denied a perf ring */

	struct channel *channel;
	struct budget *budget;
	struct schedule *schedule;
	struct placement *placement;
	struct wakeups *wakeups;
	struct mapped_files *files;
	GAsyncQueue *aging_mappings; /* of pids, for the main sampler: see mappings_catch_up() */
};
