/* The parts of the aggregation. */
#pragma once

#include "store.h"

/* A tally in the making. Take each of its cells, and add it to any number of rows. */
struct counter;

struct counter *counter_new(const struct profile *profile, enum profile_scope scope);

/* From now on, each addition to a total is noted in `members`. */
void counter_note_members(struct counter *counter, GArray *members);

/* A row with no name and no ids. Pointers to rows last until the next is added. */
uint32_t counter_add_row(struct counter *counter);
struct profile_row *counter_row(struct counter *counter, uint32_t row);
const char *counter_name(struct counter *counter, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Moves on to the next cell in the scope, or returns NULL. */
const struct profile_cell *counter_next(struct counter *counter);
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
void count_function_costs(struct counter *counter, const struct profile *profile);

/* ---- spread.c ---- */

/* Compares the rows' self or total times across ranks and across a team's threads. */
struct spreader;

/* The chosen threads, with those of one rank together. */
GArray *threads_by_rank(const struct profile *profile);

struct spreader *spreader_new(const struct profile *profile, const GArray *threads);
void spreader_free(struct spreader *spreader);
size_t spreader_members(const struct spreader *spreader, enum profile_across across);

/* Adds to the row `id`. Threads must come in the order of `threads`. */
void spreader_add(struct spreader *spreader, uint32_t id, uint32_t thread, uint64_t wall_ns);

/* Fills PROFILE_ACROSS_COUNT spreads, once for each row. */
void spreader_get(struct spreader *spreader, uint32_t id, struct profile_spread *spreads);
