/* Counted calls as JSON. */
#include "calls.h"

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_if_known(json_t *object, const char *key, const struct profile_extent *known,
			 double ns)
{
	json_object_set_new(object, key, known->count ? json_seconds(ns) : json_null());
}

void json_add_calls(json_t *object, const struct profile_call_row *row)
{
	const struct profile_extent *durations =
		row ? &row->calls.durations : &(struct profile_extent){ 0 };

	json_object_set_new(object, "calls",
			    row ? json_integer((json_int_t)row->count) : json_null());
	json_object_set_new(object, "calls_exact",
			    row ? json_boolean(!row->calls.doubts) : json_null());
	set_if_known(object, "mean_s", durations, profile_mean_ns(durations));
}

static void add_count(json_t *object, const struct profile_calls *calls, uint64_t count,
		      unsigned doubts)
{
	json_t *names = json_array();

	for (const struct doubt_text *doubt = doubt_texts; doubt->doubt; doubt++)
		if (doubts & doubt->doubt)
			json_array_append_new(names, json_string(doubt->name));
	set_count(object, "calls", count);
	json_object_set_new(object, "exact", json_boolean(!doubts));
	json_object_set_new(object, "estimated", json_boolean(doubts & PROFILE_DOUBTS_BOTH_WAYS));
	json_object_set_new(object, "doubts", names);
	json_object_set_new(object, "coverage", json_real(profile_calls_coverage(calls)));
	set_count(object, "seen_calls", calls->seen);
	set_count(object, "timed_calls", calls->durations.count);
	set_count(object, "slow_calls", calls->slow);
	set_count(object, "lost_events", calls->lost_hits);
}

static void add_times(json_t *object, const struct profile_calls *calls)
{
	const struct profile_extent *durations = &calls->durations, *periods = &calls->periods;
	double count = (double)MAX(durations->count, 1);

	set_if_known(object, "mean_s", durations, profile_mean_ns(durations));
	set_if_known(object, "mean_running_s", durations, profile_calls_mean_cpu_ns(calls));
	set_if_known(object, "mean_preempted_s", durations, (double)calls->runnable_ns / count);
	set_if_known(object, "mean_blocked_s", durations, (double)calls->blocked_ns / count);
	set_if_known(object, "min_s", durations, (double)durations->min_ns);
	set_if_known(object, "median_s", durations, profile_calls_quantile_ns(calls, 0.5));
	set_if_known(object, "p99_s", durations, profile_calls_quantile_ns(calls, 0.99));
	set_if_known(object, "max_s", durations, (double)durations->max_ns);
	set_if_known(object, "period_s", periods, profile_mean_ns(periods));
	set_if_known(object, "jitter_s", periods, profile_calls_jitter_ns(calls));
	set_if_known(object, "min_period_s", periods, (double)periods->min_ns);
	set_if_known(object, "max_period_s", periods, (double)periods->max_ns);
}

static json_t *thread_json(const struct profile *profile, uint32_t id)
{
	const struct profile_thread *thread = &profile->threads[id];

	return json_pack("{si si ss}", "pid", profile->processes[thread->process].pid, "tid",
			 thread->tid, "thread", thread->name);
}

static json_t *row_json(const struct profile *profile, const struct profile_call_row *row)
{
	g_autoptr(GArray) bands = calls_bands(&row->calls);
	json_t *object = json_object(), *histogram = json_array(), *threads = json_array();

	json_add_name(object, profile, PROFILE_BY_FUNCTION, row->function);
	json_object_set_new(
		object, "path",
		json_string(profile->libraries[profile->functions[row->function].library].path));
	add_count(object, &row->calls, row->count, row->calls.doubts);
	add_times(object, &row->calls);
	for (guint i = 0; i < bands->len; i++) {
		const struct band *band = &g_array_index(bands, struct band, i);

		json_array_append_new(histogram,
				      json_pack("{so so sI}", "from_s", json_seconds(band->from_ns),
						"to_s", json_seconds(band->to_ns), "calls",
						(json_int_t)band->count));
	}
	for (guint i = 0; i < row->counters->len; i++) {
		const struct profile_counter *counter = row->counters->pdata[i];
		json_t *thread = thread_json(profile, counter->thread);

		add_count(thread, &counter->calls, profile_calls_estimate(&counter->calls),
			  own_doubts(&counter->calls));
		add_times(thread, &counter->calls);
		json_array_append_new(threads, thread);
	}
	json_object_set_new(object, "histogram", histogram);
	json_object_set_new(object, "threads", threads);
	return object;
}

static json_t *wait_json(const struct profile *profile, const struct profile_glimpse *glimpse)
{
	if (!glimpse || glimpse->wait == PROFILE_NONE)
		return json_null();

	g_autofree char *text = profile_wait_text(&profile->waits[glimpse->wait]);

	return json_string(text);
}

static json_t *glimpse_json(const struct profile *profile, const struct profile_glimpse *glimpse)
{
	json_t *frames = json_array();

	for (uint32_t node = glimpse->stack; node != PROFILE_NONE;
	     node = profile->nodes[node].parent)
		json_array_append_new(frames,
				      json_string(profile_node_function(profile, node)->name));
	return json_pack("{so so so}", "time_s", json_seconds((double)glimpse->ns), "wait",
			 wait_json(profile, glimpse), "frames", frames);
}

static json_t *slow_call_json(const struct profile *profile, const struct profile_slow_call *call)
{
	json_t *object = thread_json(profile, profile->counters[call->counter].thread);
	json_t *stacks = json_array();

	for (uint32_t i = 0; i < call->glimpse_count; i++)
		json_array_append_new(
			stacks, glimpse_json(profile, &profile->glimpses[call->first_glimpse + i]));
	json_object_set_new(object, "start_s", json_seconds((double)call->start_ns));
	json_object_set_new(object, "duration_s",
			    json_seconds((double)profile_wall_ns(&call->time)));
	json_object_set_new(object, "running_s", json_seconds((double)call->time.cpu_ns));
	json_object_set_new(object, "preempted_s", json_seconds((double)call->time.runnable_ns));
	json_object_set_new(object, "blocked_s", json_seconds((double)call->time.blocked_ns));
	json_object_set_new(object, "stacks", stacks);
	return object;
}

static json_t *cause_json(const struct profile *profile, const struct profile_slow_cause *cause)
{
	json_t *object = json_object(), *calls = json_array();

	for (guint i = 0; i < cause->calls->len; i++)
		json_array_append_new(calls, slow_call_json(profile, cause->calls->pdata[i]));
	json_add_name(object, profile, PROFILE_BY_FUNCTION, cause->function);
	json_object_set_new(object, "state", json_string(state_name(cause->state)));
	json_object_set_new(object, "culprit",
			    cause->glimpse ? json_string(profile->functions[cause->culprit].name)
					   : json_null());
	json_object_set_new(object, "wait", wait_json(profile, cause->glimpse));
	json_object_set_new(object, "calls", calls);
	return object;
}

void print_calls_json(FILE *file, const struct profile *profile, const GArray *rows)
{
	g_autoptr(GArray) causes = profile_slow_causes(profile);
	json_t *summary = view_summary_json(profile), *list = json_array(), *slow = json_array();

	json_object_set_new(summary, "hit_s", json_seconds((double)profile->counting.hit_ns));
	json_object_set_new(summary, "slow_s", json_seconds((double)profile->counting.slow_ns));
	for (guint i = 0; i < rows->len; i++)
		json_array_append_new(
			list, row_json(profile, &g_array_index(rows, struct profile_call_row, i)));
	for (guint i = 0; i < causes->len; i++)
		json_array_append_new(
			slow,
			cause_json(profile, &g_array_index(causes, struct profile_slow_cause, i)));
	view_print_json(file,
			json_pack("{so so so}", "summary", summary, "rows", list, "slow", slow));
}
