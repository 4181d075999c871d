/* Sums the selected cells by library, function, line, thread, wait or cost. */
#pragma once

#include <stacktally/analysis/rows.h>

struct profile_tally *profile_tally_new(const struct profile *profile, enum profile_by by,
					enum profile_scope scope);
void profile_tally_free(struct profile_tally *tally);

typedef struct profile_tally profile_tally;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_tally, profile_tally_free)

/* The same with two additions, each of which may be NULL. It appends to `members` in the order of
 * the cells; by cost, a cell's first row is the one whose self time it is. Without `namer`, rows by
 * wait have empty names. */
struct profile_tally *profile_tally_full(const struct profile *profile, enum profile_by by,
					 enum profile_scope scope, GArray *members,
					 wait_row_namer *namer);

/* By library: 0 for the one with most CPU time and so on, or PROFILE_NONE for a runtime or a
 * marker. Free it. */
uint32_t *profile_library_ranks(const struct profile *profile);

enum row_order {
	ORDER_BY_SELF,
	ORDER_BY_TOTAL,
};

/* The largest first. Equal rows keep their order. */
void sort_rows(struct profile_tally *tally, enum row_order order, enum profile_clock clock);

/* Whether most of its self time is a wait for work. */
bool row_is_mainly_idle(const struct profile_row *row);

/* Among the first `count` rows. The others keep their order. */
void put_idle_rows_last(struct profile_tally *tally, size_t count);
