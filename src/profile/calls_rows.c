/* Adds counted calls up by function, and slow calls by cause. */
#include "calls.h"

#include <math.h>

/* Far above any real count, and safe to convert. */
#define MAX_ESTIMATE 1e18

uint64_t profile_calls_estimate(const struct profile_calls *calls)
{
	if (!calls->rotated_ns || !calls->watched_ns)
		return calls->seen;

	double scale = 1 + (double)calls->rotated_ns / (double)calls->watched_ns;

	return (uint64_t)round(MIN((double)calls->seen * scale, MAX_ESTIMATE));
}

static void clear_row(void *data)
{
	struct profile_call_row *row = data;

	profile_calls_clear(&row->calls);
	g_ptr_array_unref(row->counters);
}

static int compare_descending(double left, double right)
{
	return (left < right) - (left > right);
}

static int by_time(gconstpointer a, gconstpointer b)
{
	const struct profile_call_row *left = a, *right = b;

	return compare_descending((double)left->count * profile_mean_ns(&left->calls.durations),
				  (double)right->count * profile_mean_ns(&right->calls.durations));
}

static int by_calls(gconstpointer a, gconstpointer b)
{
	const struct profile_counter *const *left = a, *const *right = b;

	return compare_descending((double)(*left)->calls.seen, (double)(*right)->calls.seen);
}

GArray *profile_call_rows(const struct profile *profile)
{
	GArray *rows = table_new(struct profile_call_row);
	g_autoptr(GHashTable) ids = ids_new();

	g_array_set_clear_func(rows, clear_row);
	for (size_t i = 0; i < profile->counter_count; i++) {
		const struct profile_counter *counter = &profile->counters[i];

		if (!counter->selected)
			continue;

		uint32_t id = ids_intern(ids, counter->function);

		if (id == rows->len)
			table_add(rows,
				  &(struct profile_call_row){ .function = counter->function,
							      .counters = g_ptr_array_new() });

		struct profile_call_row *row = &g_array_index(rows, struct profile_call_row, id);

		row->count += profile_calls_estimate(&counter->calls);
		calls_add_beside(&row->calls, &counter->calls);
		if (counter->calls.seen)
			g_ptr_array_add(row->counters, (gpointer)counter);
	}
	for (guint i = 0; i < rows->len; i++)
		g_ptr_array_sort(g_array_index(rows, struct profile_call_row, i).counters,
				 by_calls);
	g_array_sort(rows, by_time);
	return rows;
}

/* ---- Causes ---- */

static enum profile_state main_state(const struct profile_time *time)
{
	if (time->cpu_ns >= MAX(time->runnable_ns, time->blocked_ns))
		return PROFILE_RUNNING;
	return time->runnable_ns > time->blocked_ns ? PROFILE_PREEMPTED : PROFILE_BLOCKED;
}

static uint32_t charged_function(const struct profile *profile, uint32_t stack)
{
	return profile_node_frame(profile, profile_charged_node(profile, stack))->function;
}

/* The longest glimpse of the function that held the call longest in `state`, or NULL. */
static const struct profile_glimpse *find_culprit(const struct profile *profile,
						  const struct profile_slow_call *call,
						  enum profile_state state)
{
	g_autoptr(GHashTable) ids = ids_new();
	struct suspect {
		uint64_t ns;
		const struct profile_glimpse *longest;
	} suspects[PROFILE_MAX_GLIMPSES], *worst = NULL;

	memset(suspects, 0, call->glimpse_count * sizeof(*suspects));
	for (uint32_t i = 0; i < call->glimpse_count; i++) {
		const struct profile_glimpse *glimpse = &profile->glimpses[call->first_glimpse + i];

		if ((glimpse->wait != PROFILE_NONE) != (state == PROFILE_BLOCKED))
			continue;

		struct suspect *suspect =
			&suspects[ids_intern(ids, charged_function(profile, glimpse->stack))];

		suspect->ns += glimpse->ns;
		if (!suspect->longest || glimpse->ns > suspect->longest->ns)
			suspect->longest = glimpse;
		if (!worst || suspect->ns > worst->ns)
			worst = suspect;
	}
	return worst ? worst->longest : NULL;
}

static void clear_cause(void *cause)
{
	g_ptr_array_unref(((struct profile_slow_cause *)cause)->calls);
}

static int by_count(gconstpointer a, gconstpointer b)
{
	const struct profile_slow_cause *left = a, *right = b;

	return compare_descending(left->calls->len, right->calls->len);
}

static int by_start(gconstpointer a, gconstpointer b)
{
	const struct profile_slow_call *const *left = a, *const *right = b;

	return compare_descending((double)(*right)->start_ns, (double)(*left)->start_ns);
}

static struct profile_slow_cause *cause_of(const struct profile *profile, GArray *causes,
					   GHashTable *ids, const struct profile_slow_call *call)
{
	struct profile_slow_cause cause = { .function = profile->counters[call->counter].function,
					    .state = main_state(&call->time) };

	cause.glimpse = find_culprit(profile, call, cause.state);
	cause.culprit =
		cause.glimpse ? charged_function(profile, cause.glimpse->stack) : PROFILE_NONE;

	g_autofree char *key =
		g_strdup_printf("%u %d %u %s", cause.function, cause.state, cause.culprit,
				cause.glimpse && cause.state == PROFILE_BLOCKED
					? profile->waits[cause.glimpse->wait].text
					: "");
	uint32_t id = ids_find(ids, key);

	if (id == PROFILE_NONE) {
		cause.calls = g_ptr_array_new();
		id = table_add(causes, &cause);
		ids_add(ids, g_steal_pointer(&key), id);
	}

	struct profile_slow_cause *found = &g_array_index(causes, struct profile_slow_cause, id);

	if (cause.glimpse && cause.glimpse->ns > found->glimpse->ns)
		found->glimpse = cause.glimpse;
	return found;
}

GArray *profile_slow_causes(const struct profile *profile)
{
	GArray *causes = table_new(struct profile_slow_cause);
	g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	g_array_set_clear_func(causes, clear_cause);
	for (size_t i = 0; i < profile->slow_call_count; i++) {
		const struct profile_slow_call *call = &profile->slow_calls[i];

		if (profile->counters[call->counter].selected)
			g_ptr_array_add(cause_of(profile, causes, ids, call)->calls,
					(gpointer)call);
	}
	for (guint i = 0; i < causes->len; i++)
		g_ptr_array_sort(g_array_index(causes, struct profile_slow_cause, i).calls,
				 by_start);
	g_array_sort(causes, by_count);
	return causes;
}
