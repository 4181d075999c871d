/* Counted calls in a recording: writes their records, and reads them into the store. */
#include "calls.h"
#include "decoder.h"
#include "output.h"

#include <math.h>

static void put(GArray *record, const uint64_t *fields, size_t count)
{
	g_array_append_vals(record, fields, count);
}

#define PUT(record, ...)                               \
	put(record, (const uint64_t[]){ __VA_ARGS__ }, \
	    sizeof((const uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

static void put_extent(GArray *record, const struct profile_extent *extent)
{
	PUT(record, extent->count, extent->sum_ns, extent->min_ns, extent->max_ns);
}

static void get_extent(struct fields *fields, struct profile_extent *extent)
{
	extent->count = get_number(fields);
	extent->sum_ns = get_number(fields);
	extent->min_ns = get_number(fields);
	extent->max_ns = get_number(fields);
}

/* ---- The settings ---- */

void profile_write_counting(struct profile_writer *writer, const struct profile_counting *counting)
{
	OUTPUT_RECORD(writer_output(writer), RECORD_COUNTING, counting->slow_ns, counting->hit_ns);
}

void read_counting(struct decoder *decoder, struct fields *fields)
{
	decoder->store->profile.counting.slow_ns = get_number(fields);
	decoder->store->profile.counting.hit_ns = get_number(fields);
}

/* ---- One thread's calls of one function, since the last such record ---- */

void profile_write_calls(struct profile_writer *writer, uint32_t thread, uint32_t site,
			 uint64_t start_ns, uint64_t end_ns, const struct profile_calls *calls)
{
	g_autoptr(GArray) record = table_new(uint64_t);
	GHashTableIter buckets;
	void *bucket, *count;

	PUT(record, thread, site, start_ns / 1000, end_ns / 1000, calls->doubts, calls->seen,
	    calls->slow, calls->lost_hits, calls->watched_ns, calls->rotated_ns, calls->blind_ns,
	    calls->runnable_ns, calls->blocked_ns);
	put_extent(record, &calls->durations);
	put_extent(record, &calls->periods);
	PUT(record, (uint64_t)round(profile_calls_jitter_ns(calls)),
	    calls->buckets ? g_hash_table_size(calls->buckets) : 0);
	if (calls->buckets) {
		g_hash_table_iter_init(&buckets, calls->buckets);
		while (g_hash_table_iter_next(&buckets, &bucket, &count))
			PUT(record, GPOINTER_TO_UINT(bucket), GPOINTER_TO_SIZE(count));
	}
	output_numbers(writer_output(writer), RECORD_CALLS, (uint64_t *)record->data, record->len);
}

/* The id of the counter for the record's thread and site. */
static uint32_t get_counter(struct decoder *decoder, struct fields *fields)
{
	struct store *store = decoder->store;
	struct profile_counter counter = { .thread = get_id(decoder, fields, ID_THREAD) };
	uint32_t frame = get_id(decoder, fields, ID_SITE);

	if (fields->bad)
		return PROFILE_NONE;
	counter.function = g_array_index(store->frames, struct profile_frame, frame).function;

	uint32_t id = ids_intern(store->counter_ids, ids_pair(counter.thread, counter.function));

	if (id == store->counters->len)
		table_add(store->counters, &counter);
	return id;
}

static void get_calls(struct fields *fields, struct profile_calls *calls)
{
	calls->doubts = (unsigned)get_below(fields, UINT_MAX);
	calls->seen = get_number(fields);
	calls->slow = get_number(fields);
	calls->lost_hits = get_number(fields);
	calls->watched_ns = get_number(fields);
	calls->rotated_ns = get_number(fields);
	calls->blind_ns = get_number(fields);
	calls->runnable_ns = get_number(fields);
	calls->blocked_ns = get_number(fields);
	get_extent(fields, &calls->durations);
	get_extent(fields, &calls->periods);
	calls->period_squares = pow((double)get_number(fields), 2) * (double)calls->periods.count;
	for (uint64_t n = get_below(fields, CALLS_BUCKETS + 1); n > 0 && !fields->bad; n--) {
		unsigned bucket = (unsigned)get_below(fields, CALLS_BUCKETS);

		calls_add_to_bucket(calls, bucket, get_number(fields));
	}
}

/* How much of [start_ns, end_ns) the options want. */
static uint64_t wanted_ns(const struct store *store, uint64_t start_ns, uint64_t end_ns)
{
	end_ns = MIN(end_ns, store->options.until_ns ?: UINT64_MAX);
	return end_ns - MIN(end_ns, MAX(start_ns, store->options.since_ns));
}

/* A record does not say when each call was made, so one that --since or --until cuts is scaled. */
static void keep_share(struct profile_calls *calls, uint64_t kept_ns, uint64_t whole_ns)
{
	double share = (double)kept_ns / (double)whole_ns;
	struct profile_calls part = { .doubts = calls->doubts | PROFILE_DOUBT_CLIPPED,
				      .seen = (uint64_t)round((double)calls->seen * share),
				      .watched_ns = (uint64_t)((double)calls->watched_ns * share),
				      .rotated_ns = (uint64_t)((double)calls->rotated_ns * share),
				      .blind_ns = (uint64_t)((double)calls->blind_ns * share) };

	profile_calls_clear(calls);
	*calls = part;
}

void read_calls(struct decoder *decoder, struct fields *fields)
{
	struct store *store = decoder->store;
	uint32_t id = get_counter(decoder, fields);
	uint64_t start_ns = decoder->offset_ns + get_ns(fields);
	uint64_t end_ns = decoder->offset_ns + get_ns(fields);
	struct profile_calls calls = { 0 };

	end_ns = MAX(end_ns, start_ns + 1);
	get_calls(fields, &calls);

	uint64_t kept_ns = wanted_ns(store, start_ns, end_ns);

	if (!fields->bad && kept_ns) {
		if (kept_ns < end_ns - start_ns)
			keep_share(&calls, kept_ns, end_ns - start_ns);
		calls_add_later(&g_array_index(store->counters, struct profile_counter, id).calls,
				&calls);
	}
	profile_calls_clear(&calls);
}

/* ---- One slow call ---- */

void profile_write_slow_call(struct profile_writer *writer, uint32_t thread, uint32_t site,
			     uint64_t start_ns, const struct profile_time *time,
			     const struct profile_glimpse *glimpses, size_t count)
{
	g_autoptr(GArray) record = table_new(uint64_t);

	PUT(record, thread, site, start_ns / 1000, time->cpu_ns, time->runnable_ns,
	    time->blocked_ns, count);
	for (size_t i = 0; i < count; i++)
		PUT(record, glimpses[i].stack,
		    glimpses[i].wait == PROFILE_NONE ? 0 : glimpses[i].wait + 1,
		    glimpses[i].ns / 1000);
	output_numbers(writer_output(writer), RECORD_SLOW_CALL, (uint64_t *)record->data,
		       record->len);
}

void read_slow_call(struct decoder *decoder, struct fields *fields)
{
	struct store *store = decoder->store;
	struct profile_slow_call call = { .first_glimpse = store->glimpses->len };

	call.counter = get_counter(decoder, fields);
	call.start_ns = decoder->offset_ns + get_ns(fields);
	call.time.cpu_ns = get_number(fields);
	call.time.runnable_ns = get_number(fields);
	call.time.blocked_ns = get_number(fields);
	call.glimpse_count = (uint32_t)get_below(fields, PROFILE_MAX_GLIMPSES + 1);
	for (uint32_t i = 0; i < call.glimpse_count && !fields->bad; i++) {
		struct profile_glimpse glimpse;

		glimpse.stack = get_stack(decoder, fields);
		glimpse.wait = get_id(decoder, fields, ID_WAIT);
		glimpse.ns = get_ns(fields);
		fields->bad |= glimpse.stack == PROFILE_NONE;
		table_add(store->glimpses, &glimpse);
	}
	if (!fields->bad && wanted_ns(store, call.start_ns, call.start_ns + 1))
		table_add(store->slow_calls, &call);
}
