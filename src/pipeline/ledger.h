/* One thread's samples, held back for up to a second so that their weights can be made to add up to
 * the kernel's own accounting. */
#pragma once

#include <stacktally/profile.h>

/* What all the ledgers of a recording share. */
struct books {
	struct profile_writer *writer;
	double period_ns; /* the mean time between ticks */
};

struct ledger_entry {
	uint64_t start_ns;
	const struct capture_sample *sample;
	uint32_t stack, wait;
};

struct ledger;

/* `books` outlives the ledger. */
struct ledger *ledger_new(const struct books *books, uint32_t thread);

void ledger_add(struct ledger *ledger, const struct ledger_entry *entry);

/* Writes a sample of a census at once. See PROFILE_ROUND_NS. */
void ledger_add_unweighed(struct ledger *ledger, const struct ledger_entry *entry);

/* The stops in system calls that are still held back prove nothing. */
void ledger_distrust_calls(struct ledger *ledger);

/* Writes every sample that has ended, and a sleep that has not as an idle run. */
void ledger_settle(struct ledger *ledger);

/* Writes the rest, which lasts until `end_ns` and tick `end_tick`, and frees the ledger. */
void ledger_close(struct ledger *ledger, uint64_t end_ns, uint64_t end_tick);
