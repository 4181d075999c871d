/*
 * Keeps thousands of sleeping threads cheap. An unchanged reading vouches for the whole time since
 * the last, so threads that have slept for long are parked and read less often. For the main
 * sampler.
 */
#pragma once

#include <stacktally/tracer/targets.h>

/* Start with the first three set, and the rest 0. */
struct parking {
	struct targets *targets;
	struct sampler *sampler;
	const struct budget *budget;
	size_t count;
	uint64_t small_read_ns;	 /* when the parked threads of small processes were last read */
	uint64_t alert_until_ns; /* till then they are read at every tick */
};

/* A sampler_taker, but for its first argument. */
bool parking_take(struct parking *parking, struct thread *thread, const struct tick *tick);

/* Before the tick's looks: gives the sampler the parked threads whose turn it is. */
void parking_begin_tick(struct parking *parking, const struct tick *tick);

/* After them: has it look at the others too, in each process where one of them has run. */
void parking_end_tick(struct parking *parking, const struct tick *tick);
