/* Which libraries, functions and threads a user means. */
#pragma once

#include <stacktally/analysis/profile.h>

/* Each list is NULL or NULL-terminated, and keeps what matches any of its entries. An entry is a
 * name, or a pattern with * and ?. */
struct profile_filter {
	char **libraries; /* stacks that pass through it; as library_name_matches() */
	char **functions; /* stacks that pass through it; also LIBRARY:FUNCTION */
	char **threads;	  /* also a thread id */
	char **processes; /* also a process id */

	/* These keep everything. They name functions whose waits are idle, or are not. */
	char **idle_in, **busy_in;
	bool ignores_idle; /* all time counts as work, which saves telling the two apart */
};

/* Whether a filter's entry matches. */
bool profile_library_matches(const struct profile *profile, uint32_t library, const char *entry);
bool profile_function_matches(const struct profile *profile, uint32_t function, const char *entry);

/* Whether any of `entries`, which may be NULL, matches. */
bool function_is_among(const struct profile *profile, uint32_t function, char **entries);

bool filter_has_library(const struct profile_filter *filter, const struct profile *profile,
			uint32_t library);
bool filter_has_function(const struct profile_filter *filter, const struct profile *profile,
			 uint32_t function);
bool filter_has_thread(const struct profile_filter *filter, const struct profile *profile,
		       uint32_t thread);
