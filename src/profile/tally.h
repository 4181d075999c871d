/* The parts of the aggregation. */
#pragma once

#include "store.h"

/* A tally in the making. Give it the cells in their order, each to any number of rows. */
struct counter;

struct counter *counter_new(const struct profile *profile, enum profile_scope scope);

/* A row with no name and no ids. Pointers to rows last until the next is added. */
uint32_t counter_add_row(struct counter *counter);
struct profile_row *counter_row(struct counter *counter, uint32_t row);
const char *counter_name(struct counter *counter, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Makes `cell` the current one, unless it is outside the scope. */
bool counter_take(struct counter *counter, const struct profile_cell *cell);
void counter_add_self(struct counter *counter, uint32_t row);
void counter_add_total(struct counter *counter, uint32_t row);

static inline void counter_add(struct counter *counter, uint32_t row)
{
	counter_add_self(counter, row);
	counter_add_total(counter, row);
}

/* Frees the counter. */
struct profile_tally *counter_finish(struct counter *counter);

/* Whether `scope` takes in the thread. */
bool scope_has(const struct profile *profile, enum profile_scope scope, uint32_t thread);

/* A stack's keys, each once. */
struct link {
	uint32_t key;  /* the node's own */
	uint32_t next; /* the nearest node above whose key occurs no higher, or PROFILE_NONE */
	bool first;    /* its own key occurs no higher */
};

/* By node, from a key below `key_count` for each frame. Free it. */
struct link *link_nodes(const struct profile *profile, const uint32_t *keys, size_t key_count);

/* By frame: its library or its function. Free it. */
uint32_t *frame_keys(const struct profile *profile, enum profile_by by);

void count_waits(struct counter *counter, const struct profile *profile);
void count_costs(struct counter *counter, const struct profile *profile, enum profile_scope scope);

/* By cell: whether it is a thread's wait for work, and so no cost of the code. Free it. */
bool *find_pauses(const struct profile *profile);
