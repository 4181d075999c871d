/* Puts a sleeping thread's wait into words. */
#pragma once

#include <stacktally/profile.h>

struct wait_site {
	pid_t pid, tid;
	const struct proc_wait *wait;
	const struct unwind_stack *stack;
	const struct unwind_space *space;
};

struct wait_namer;

struct wait_namer *wait_namer_new(void);
void wait_namer_free(struct wait_namer *namer);

/* From now on, tell objects apart by what a long recording leaves out because it keeps changing:
 * a client's port, the address of a futex without a name. */
void wait_namer_be_exact(struct wait_namer *namer);

/* Call it soon after the sample: it looks at the live processes. The strings of `out` are valid
 * until the next call. */
void wait_namer_describe(struct wait_namer *namer, const struct wait_site *site,
			 struct profile_wait *out);
