/* The statistics of counted calls. They take the same room however many calls there are. */
#include "calls.h"

#include <math.h>

/* Each doubling of the duration has 2^this buckets, so a quantile is within 0.8%. */
#define PRECISION_BITS 6

static unsigned bucket_of(uint64_t ns)
{
	unsigned shift = g_bit_storage(ns >> PRECISION_BITS | 1) - 1;

	return (shift << PRECISION_BITS) + (unsigned)(ns >> shift);
}

static double bucket_middle_ns(unsigned bucket)
{
	unsigned shift = MAX(bucket >> PRECISION_BITS, 1) - 1;

	return ldexp(bucket - (shift << PRECISION_BITS) + 0.5, (int)shift) - 0.5;
}

void calls_add_to_bucket(struct profile_calls *calls, unsigned bucket, uint64_t count)
{
	void *key = GUINT_TO_POINTER(bucket);

	if (!calls->buckets)
		calls->buckets = g_hash_table_new(NULL, NULL);
	count += GPOINTER_TO_SIZE(g_hash_table_lookup(calls->buckets, key));
	g_hash_table_insert(calls->buckets, key, GSIZE_TO_POINTER(count));
}

static void widen(struct profile_extent *extent, const struct profile_extent *other)
{
	if (!other->count)
		return;
	extent->min_ns = extent->count ? MIN(extent->min_ns, other->min_ns) : other->min_ns;
	extent->max_ns = MAX(extent->max_ns, other->max_ns);
	extent->count += other->count;
	extent->sum_ns += other->sum_ns;
}

void profile_calls_add_time(struct profile_calls *calls, const struct profile_time *time)
{
	uint64_t ns = profile_wall_ns(time);

	widen(&calls->durations, &(struct profile_extent){ 1, ns, ns, ns });
	calls->runnable_ns += time->runnable_ns;
	calls->blocked_ns += time->blocked_ns;
	calls_add_to_bucket(calls, bucket_of(ns), 1);
}

/* What joining two sets of periods adds to the squared deviations of each. */
static double squares_between(const struct profile_extent *a, const struct profile_extent *b)
{
	double gap_ns = profile_mean_ns(a) - profile_mean_ns(b);
	double count = (double)a->count + (double)b->count;

	return count > 0 ? gap_ns * gap_ns * (double)a->count * (double)b->count / count : 0;
}

void profile_calls_add_period(struct profile_calls *calls, uint64_t ns)
{
	const struct profile_extent period = { 1, ns, ns, ns };

	calls->period_squares += squares_between(&calls->periods, &period);
	widen(&calls->periods, &period);
}

void calls_add_beside(struct profile_calls *sum, const struct profile_calls *part)
{
	GHashTableIter buckets;
	void *bucket, *count;

	sum->doubts |= part->doubts;
	sum->seen += part->seen;
	sum->slow += part->slow;
	sum->lost_hits += part->lost_hits;
	sum->watched_ns += part->watched_ns;
	sum->rotated_ns += part->rotated_ns;
	sum->blind_ns += part->blind_ns;
	sum->runnable_ns += part->runnable_ns;
	sum->blocked_ns += part->blocked_ns;
	sum->period_squares += part->period_squares;
	widen(&sum->durations, &part->durations);
	widen(&sum->periods, &part->periods);
	if (!part->buckets)
		return;
	g_hash_table_iter_init(&buckets, part->buckets);
	while (g_hash_table_iter_next(&buckets, &bucket, &count))
		calls_add_to_bucket(sum, GPOINTER_TO_UINT(bucket), GPOINTER_TO_SIZE(count));
}

void calls_add_later(struct profile_calls *sum, const struct profile_calls *part)
{
	sum->period_squares += squares_between(&sum->periods, &part->periods);
	calls_add_beside(sum, part);
}

void profile_calls_clear(struct profile_calls *calls)
{
	g_clear_pointer(&calls->buckets, g_hash_table_unref);
	*calls = (struct profile_calls){ 0 };
}

static int by_duration(gconstpointer a, gconstpointer b)
{
	const struct profile_bin *left = a, *right = b;

	return (left->ns > right->ns) - (left->ns < right->ns);
}

GArray *profile_calls_histogram(const struct profile_calls *calls)
{
	GArray *bins = table_new(struct profile_bin);
	GHashTableIter buckets;
	void *bucket, *count;

	if (!calls->buckets)
		return bins;
	g_hash_table_iter_init(&buckets, calls->buckets);
	while (g_hash_table_iter_next(&buckets, &bucket, &count)) {
		double ns = bucket_middle_ns(GPOINTER_TO_UINT(bucket));

		ns = CLAMP(ns, (double)calls->durations.min_ns, (double)calls->durations.max_ns);
		table_add(bins, &(struct profile_bin){ ns, GPOINTER_TO_SIZE(count) });
	}
	g_array_sort(bins, by_duration);
	return bins;
}

double profile_calls_quantile_ns(const struct profile_calls *calls, double share)
{
	g_autoptr(GArray) bins = profile_calls_histogram(calls);
	double rank = ceil(share * (double)calls->durations.count), below = 0;

	for (guint i = 0; i < bins->len && rank < (double)calls->durations.count; i++) {
		below += (double)g_array_index(bins, struct profile_bin, i).count;
		if (below >= rank)
			return g_array_index(bins, struct profile_bin, i).ns;
	}
	return (double)calls->durations.max_ns;
}

double profile_calls_mean_cpu_ns(const struct profile_calls *calls)
{
	struct profile_extent cpu = calls->durations;

	cpu.sum_ns -= MIN(cpu.sum_ns, calls->runnable_ns + calls->blocked_ns);
	return profile_mean_ns(&cpu);
}

double profile_calls_jitter_ns(const struct profile_calls *calls)
{
	return calls->periods.count ? sqrt(calls->period_squares / (double)calls->periods.count)
				    : 0;
}

double profile_calls_coverage(const struct profile_calls *calls)
{
	double unwatched_ns = (double)calls->rotated_ns + (double)calls->blind_ns;

	return unwatched_ns > 0
		       ? (double)calls->watched_ns / ((double)calls->watched_ns + unwatched_ns)
		       : 1;
}
