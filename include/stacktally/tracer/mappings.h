/* Keeps the front end's view of one process's executable mappings true. For any pthread; `tid` is
 * the thread through which to look. */
#pragma once

#include <stacktally/tracer/services.h>

struct mappings;

struct mappings *mappings_new(const struct services *services, pid_t pid,
			      const struct proc_stat *stat);
void mappings_free(struct mappings *mappings);

/* Before a stack is copied: sends the mappings if they have changed. Returns the time after that.
 */
uint64_t mappings_prepare(struct mappings *mappings, pid_t tid);

/* The same, when a change is known of. */
void mappings_refresh(struct mappings *mappings, pid_t tid);

/* The same, for a process that has come up in the services' `aging_mappings`. */
void mappings_catch_up(struct mappings *mappings, pid_t tid);

enum mappings_check {
	MAPPINGS_UNCHECKED,
	MAPPINGS_SAME,
	MAPPINGS_REPLACED,
};

/* Whether the mappings that the copy touches are the known ones, while its thread stands still.
 * That is for a thread which may take the caller's CPU when it is let go, and have changed them and
 * changed them back before mappings_confirm(). */
enum mappings_check mappings_check_held(struct mappings *mappings, pid_t tid,
					const struct stack_copy *copy);

struct mappings_moment {
	uint64_t prepared_ns, taken_ns; /* the copy was made between these two */
	bool computing;			/* the thread has long made no system call */
	enum mappings_check held;
};

/* After it: the same for the mappings that the copy touches. False if one of them may have been
 * another at that moment. Hold the lock from before this until the sample has been sent. */
bool mappings_confirm(struct mappings *mappings, const struct stack_copy *copy,
		      const struct mappings_moment *moment);

/* False if another sampler is taking long over them. */
bool mappings_lock(struct mappings *mappings, pid_t tid);
void mappings_unlock(struct mappings *mappings);

struct mappings_facts {
	struct proc_maps *maps; /* the caller's to close; NULL if they could not be read */
	uint64_t generation;
	uint64_t main_stack; /* the main thread's first stack pointer */
	enum arch_abi abi;
	bool checks_leaks; /* it has LeakSanitizer */
};

enum mappings_detail {
	MAPPINGS_WITHOUT_MAPS,
	MAPPINGS_WITH_MAPS,
};

/* It waits for no reading of the mappings, so it can be called while a thread stands still. */
struct mappings_facts mappings_facts(struct mappings *mappings, enum mappings_detail detail);
