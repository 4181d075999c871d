/* The front end's picture of the target: its files, processes and threads, as events tell them. */
#pragma once

#include "ledger.h"
#include "lockstep.h"

struct roster_process {
	pid_t pid, parent;
	int rank;
	char *name, *command;
	uint32_t id; /* in the recording; PROFILE_NONE until it has a sample there */
	struct unwind_space *space;
};

struct roster_thread {
	pid_t tid;
	struct roster_process *process;
	char name[PROC_NAME_SIZE];
	bool renamed;

	/* In the recording. A thread has a new id there after an exec. */
	struct ledger *ledger; /* NULL until it has a sample */
	uint32_t id, process_id;

	struct lockstep_thread lockstep;
	uint64_t hinted_top, hinted_ns;
};

struct roster {
	const struct image_search *search;
	GHashTable *images, *processes, *threads; /* by file id, pid and tid */
};

void roster_init(struct roster *roster, const struct image_search *search);
void roster_clear(struct roster *roster);

/* Takes in an event about a file, process, mapping or thread. Close a thread's ledger before its
 * end comes here. */
void roster_update(struct roster *roster, const struct capture_event *event);

struct roster_thread *roster_thread(const struct roster *roster, pid_t tid);
