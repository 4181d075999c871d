/* Records in, compressed frames out. */
#pragma once

#include "format.h"

struct output;

/* Either of `fd` and `live` may be absent. */
struct output *output_new(int fd, struct profile *live, int64_t started_unix_ns);
void output_free(struct output *output);

struct output *writer_output(const struct profile_writer *writer);

void output_numbers(struct output *output, enum record_kind kind, const uint64_t *fields,
		    size_t count);
void output_text(struct output *output, const char *text);

#define OUTPUT_RECORD(output, kind, ...)                                \
	output_numbers(output, kind, (const uint64_t[]){ __VA_ARGS__ }, \
		       sizeof((const uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

/* Once it has failed it writes no more, but still feeds `live`. */
bool output_flush(struct output *output, GError **error);
