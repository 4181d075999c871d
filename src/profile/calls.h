/* What the files about counted calls share. */
#pragma once

#include "ids.h"

/* Enough for any 64-bit duration. */
#define CALLS_BUCKETS 3776

void calls_add_to_bucket(struct profile_calls *calls, unsigned bucket, uint64_t count);

/* Adds the same thread's later calls; or another thread's, whose period is its own affair. */
void calls_add_later(struct profile_calls *sum, const struct profile_calls *part);
void calls_add_beside(struct profile_calls *sum, const struct profile_calls *part);
