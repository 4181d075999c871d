/* What waits.c and futexes.c share. */
#pragma once

#include "waits.h"

/* How many of the innermost frames tell what a futex is. */
#define FUTEX_FRAMES 6

struct wait_namer {
	struct proc_finder *finder;
	GHashTable *primitives; /* an image's address: what its function waits on, of futexes.c */
	GHashTable *sharers;	/* a set of threads, each with a file that it is known to map */
	GHashTable *answers;	/* GBytes of a wait's facts: struct wait_answer */
	int64_t answers_expire_us;
	struct proc_maps *maps; /* of `maps_pid`, for as long as the answers last */
	pid_t maps_pid;
	bool exact;
};

struct wait_answer {
	enum proc_wait_kind kind;
	GString *text;
	pid_t peer_id;
	char *peer_name;
};

void futex_describe(struct wait_namer *namer, const struct wait_site *site,
		    struct wait_answer *answer);
