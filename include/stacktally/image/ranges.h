/* Address ranges that may nest: symbols, unwind entries and DWARF scopes. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct range {
	uint64_t start, end;
	uint64_t reach; /* the highest end up to and including this range */
	const char *name;
	uint64_t tag;
};

GArray *ranges_new(void);
void ranges_add(GArray *ranges, uint64_t start, uint64_t end, const char *name, uint64_t tag);

/* Makes room for that many more, so that adding them copies nothing. */
void ranges_expect(GArray *ranges, size_t count);
void ranges_sort(GArray *ranges);

/* The innermost range around `addr`, or NULL. Of equal ranges, the one added last. */
const struct range *ranges_find(const GArray *ranges, uint64_t addr);

/* The distinct starts (uint64_t) of two sorted arrays of ranges, ascending. */
GArray *ranges_starts(const GArray *some, const GArray *others);
