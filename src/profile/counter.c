/* Sums cells into rows, with their error margins.
 *
 * The kernel's counters fix how long each thread ran and was blocked. Sampling only divides those
 * two sums among the rows, so each is a stratum with a binomial variance of its own. */
#include "ids.h"
#include "tally.h"

#include <math.h>

#define Z_95 1.96

enum {
	SELF,
	TOTAL,
};

/* One row's self or total time. */
struct sum {
	struct profile_time time;
	double sampled_ns[STRATUM_COUNT]; /* of the current thread */
	uint64_t samples;
	uint64_t cell_count; /* of the current thread */
};

struct variance {
	double cpu, wall;
	double cpu_look_ns, wall_look_ns; /* the heaviest look that could have fallen otherwise */
};

struct counter {
	const struct profile *profile;
	enum profile_scope scope;
	GStringChunk *names;
	GArray *rows;
	GArray *sums[2], *variances[2], *touched[2];

	const struct profile_cell *cell;
	enum stratum_kind stratum;
	double sampled_ns;
};

static bool all_idle(const struct profile *profile)
{
	return profile->totals.idle_threads == profile->totals.threads;
}

bool scope_has(const struct profile *profile, enum profile_scope scope, uint32_t thread)
{
	return scope == PROFILE_ALL_THREADS || profile->thread_ran[thread] || all_idle(profile);
}

struct profile_time profile_basis(const struct profile *profile, enum profile_scope scope)
{
	return scope == PROFILE_ALL_THREADS || all_idle(profile) ? profile->totals.all_threads
								 : profile->totals.active_threads;
}

struct counter *counter_new(const struct profile *profile, enum profile_scope scope)
{
	struct counter *counter = g_new0(struct counter, 1);

	counter->profile = profile;
	counter->scope = scope;
	counter->names = g_string_chunk_new(4096);
	counter->rows = table_new(struct profile_row);
	for (int part = SELF; part <= TOTAL; part++) {
		counter->sums[part] = table_new(struct sum);
		counter->variances[part] = table_new(struct variance);
		counter->touched[part] = table_new(uint32_t);
	}
	return counter;
}

uint32_t counter_add_row(struct counter *counter)
{
	static const struct profile_row blank = { .library = PROFILE_NONE,
						  .function = PROFILE_NONE,
						  .frame = PROFILE_NONE,
						  .thread = PROFILE_NONE,
						  .process = PROFILE_NONE,
						  .wait = PROFILE_NONE,
						  .helper = PROFILE_NONE };

	for (int part = SELF; part <= TOTAL; part++) {
		table_add(counter->sums[part], &(struct sum){ 0 });
		table_add(counter->variances[part], &(struct variance){ 0 });
	}
	return table_add(counter->rows, &blank);
}

struct profile_row *counter_row(struct counter *counter, uint32_t row)
{
	return &g_array_index(counter->rows, struct profile_row, row);
}

const char *counter_name(struct counter *counter, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *name = g_strdup_vprintf(format, args);
	va_end(args);
	return g_string_chunk_insert(counter->names, name);
}

static void add_variance(struct variance *variance, const struct stratum *stratum, double part_ns)
{
	/* Looks of unequal weight count for fewer equal ones. One alone says nothing of spread. */
	double looks = stratum->wall_ns * stratum->wall_ns / stratum->squares;
	double share = MIN(part_ns / stratum->wall_ns, 1);
	double relative = looks < 2 ? 0.25 : share * (1 - share) / (looks - 1);

	variance->cpu += stratum->cpu_ns * stratum->cpu_ns * relative;
	variance->wall += stratum->wall_ns * stratum->wall_ns * relative;
	variance->cpu_look_ns = MAX(variance->cpu_look_ns, stratum->cpu_ns / looks);
	variance->wall_look_ns = MAX(variance->wall_look_ns, stratum->wall_ns / looks);
}

static void end_thread(struct counter *counter, int part)
{
	const struct stratum *strata =
		store_thread(store_of(counter->profile), counter->cell->thread)->strata;

	for (size_t i = 0; i < counter->touched[part]->len; i++) {
		uint32_t row = g_array_index(counter->touched[part], uint32_t, i);
		struct sum *sum = &g_array_index(counter->sums[part], struct sum, row);

		for (int kind = 0; kind < STRATUM_COUNT; kind++) {
			if (sum->sampled_ns[kind] > 0 && strata[kind].squares > 0)
				add_variance(&g_array_index(counter->variances[part],
							    struct variance, row),
					     &strata[kind], sum->sampled_ns[kind]);
			sum->sampled_ns[kind] = 0;
		}
		sum->cell_count = 0;
	}
	g_array_set_size(counter->touched[part], 0);
}

bool counter_take(struct counter *counter, const struct profile_cell *cell)
{
	if (!scope_has(counter->profile, counter->scope, cell->thread))
		return false;
	if (counter->cell && counter->cell->thread != cell->thread) {
		end_thread(counter, SELF);
		end_thread(counter, TOTAL);
	}
	counter->cell = cell;
	counter->stratum = cell_stratum(cell);
	counter->sampled_ns = cell->cause == PROFILE_SEEN && cell->looks
				      ? (double)(profile_wall_ns(&cell->time) - cell->exact_ns)
				      : 0;
	return true;
}

static inline void add(struct counter *counter, int part, uint32_t row)
{
	struct sum *sum = &g_array_index(counter->sums[part], struct sum, row);

	if (sum->cell_count++ == 0)
		table_add(counter->touched[part], &row);
	profile_time_add(&sum->time, &counter->cell->time);
	sum->sampled_ns[counter->stratum] += counter->sampled_ns;
	sum->samples += counter->cell->samples;
}

void counter_add_self(struct counter *counter, uint32_t row)
{
	add(counter, SELF, row);
}

void counter_add_total(struct counter *counter, uint32_t row)
{
	add(counter, TOTAL, row);
}

/* The plain interval is too narrow for a row with very few of the looks, or nearly all of them. Two
 * looks' worth of variance more mends that, much as Wilson's interval does. */
static struct profile_margin margin(const struct counter *counter, int part, uint32_t row)
{
	const struct variance *v = &g_array_index(counter->variances[part], struct variance, row);

	return (struct profile_margin){
		Z_95 * sqrt(v->cpu + 2 * v->cpu_look_ns * v->cpu_look_ns),
		Z_95 * sqrt(v->wall + 2 * v->wall_look_ns * v->wall_look_ns),
	};
}

static int by_total(gconstpointer a, gconstpointer b)
{
	const struct profile_row *left = a, *right = b;
	uint64_t left_ns = profile_wall_ns(&left->total), right_ns = profile_wall_ns(&right->total);

	return left_ns != right_ns ? (left_ns < right_ns) - (left_ns > right_ns)
				   : strcmp(left->name, right->name);
}

struct profile_tally *counter_finish(struct counter *counter)
{
	struct profile_tally *tally = g_new0(struct profile_tally, 1);

	for (int part = SELF; part <= TOTAL && counter->cell; part++)
		end_thread(counter, part);
	for (uint32_t i = 0; i < counter->rows->len; i++) {
		const struct sum *total = &g_array_index(counter->sums[TOTAL], struct sum, i);
		struct profile_row row = *counter_row(counter, i);

		row.self = g_array_index(counter->sums[SELF], struct sum, i).time;
		row.total = total->time;
		row.samples = total->samples;
		row.self_margin = margin(counter, SELF, i);
		row.total_margin = margin(counter, TOTAL, i);
		if (row.samples)
			*counter_row(counter, tally->count++) = row;
	}
	g_array_sort(g_array_set_size(counter->rows, tally->count), by_total);
	tally->rows = (struct profile_row *)g_array_free(counter->rows, FALSE);
	tally->basis = profile_basis(counter->profile, counter->scope);
	tally->names = counter->names;
	for (int part = SELF; part <= TOTAL; part++) {
		g_array_unref(counter->sums[part]);
		g_array_unref(counter->variances[part]);
		g_array_unref(counter->touched[part]);
	}
	g_free(counter);
	return tally;
}

void profile_tally_free(struct profile_tally *tally)
{
	if (!tally)
		return;
	g_free(tally->rows);
	g_string_chunk_free(tally->names);
	g_free(tally);
}
