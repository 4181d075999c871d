/* What the views of counted calls share. */
#pragma once

#include "report.h"

struct doubt_text {
	enum profile_doubt doubt;
	const char *name; /* one word */
	const char *reason;
};

/* Ends with an entry of all zero. */
extern const struct doubt_text doubt_texts[];

/* A thread's own count does not depend on the threads that it starts. */
static inline unsigned own_doubts(const struct profile_calls *calls)
{
	return calls->doubts & ~(unsigned)PROFILE_DOUBT_SPAWNED;
}

/* Calls that took from `from_ns` up to `to_ns`, neighbours in 1, 2, 5, 10 or in 1, 10, 100. */
struct band {
	double from_ns, to_ns;
	uint64_t count;
};

/* An array of struct band, from the first that has calls to the last. */
GArray *calls_bands(const struct profile_calls *calls);

const char *state_name(enum profile_state state);

/* Prints the slow calls by cause, if they were asked for. */
void print_slow_calls(const struct view_output *out, const struct profile *profile,
		      const GArray *rows);

/* Prints the counts as JSON. */
void print_calls_json(FILE *file, const struct profile *profile, const GArray *rows);
