/* Keeps a thread's recent samples, and writes each slow call with those that fell within it. */
#include "counted.h"

/* A call that outlasts half as many is explained by its later part. */
#define MAX_SIGHTINGS 16384

struct sighting {
	uint64_t tick_ns;     /* it stands for the time from here on */
	uint64_t time_ns;     /* when it was taken, which decides the call that it belongs to */
	uint32_t stack, wait; /* both PROFILE_NONE if the sampler saw nothing */
};

/* It waits here for its samples, which the tracer sends in batches. */
struct slow_call {
	uint32_t site;
	uint64_t start_ns, end_ns;
	struct profile_time time;
};

static const struct sighting *sighting_at(const struct counted_thread *thread, guint index)
{
	return &g_array_index(thread->trail, struct sighting, index);
}

static void begin_trail(struct counted_thread *thread)
{
	if (thread->trail)
		return;
	thread->trail = g_array_new(FALSE, FALSE, sizeof(struct sighting));
	thread->slow_calls = g_array_new(FALSE, FALSE, sizeof(struct slow_call));
}

void trail_add_sample(struct counted_thread *thread, uint64_t tick_ns,
		      const struct ledger_entry *entry)
{
	uint64_t time_ns = tick_ns + entry->sample->late_ns;
	const struct sighting sighting = { tick_ns, time_ns, entry->stack, entry->wait };

	begin_trail(thread);
	if (thread->trail->len == MAX_SIGHTINGS)
		g_array_remove_range(thread->trail, 0, MAX_SIGHTINGS / 2);

	/* The stop-free source's samples come a tick after the others. */
	guint index = thread->trail->len;

	while (index > 0 && sighting_at(thread, index - 1)->time_ns > time_ns)
		index--;
	g_array_insert_val(thread->trail, index, sighting);
}

void trail_add_slow_call(struct counting *counting, struct counted_thread *thread,
			 const struct open_call *call, uint64_t end_ns,
			 const struct profile_time *time)
{
	const struct slow_call slow = { call->account->probe->function->site, call->start.time_ns,
					end_ns, *time };

	if (counting->slow_calls == PIPELINE_MAX_SLOW_CALLS)
		return;
	counting->slow_calls++;
	begin_trail(thread);
	g_array_append_val(thread->slow_calls, slow);
}

static void add_glimpse(GArray *glimpses, const struct profile_glimpse *new)
{
	for (guint i = 0; i < glimpses->len; i++) {
		struct profile_glimpse *glimpse =
			&g_array_index(glimpses, struct profile_glimpse, i);

		if (glimpse->stack == new->stack && glimpse->wait == new->wait) {
			glimpse->ns += new->ns;
			return;
		}
	}
	if (glimpses->len < PROFILE_MAX_GLIMPSES)
		g_array_append_vals(glimpses, new, 1);
}

static guint first_sighting_from(const struct counted_thread *thread, uint64_t time_ns)
{
	guint index = 0;

	while (index < thread->trail->len && sighting_at(thread, index)->time_ns < time_ns)
		index++;
	return index;
}

/* The kernel has a thread down as blocked from a sampling stop until it gets a CPU again. On a
 * crowded machine that adds up, but then the samples have it running throughout. */
static struct profile_time without_stops(struct profile_time time, const GArray *glimpses)
{
	uint64_t running_ns = 0;

	for (guint i = 0; i < glimpses->len; i++) {
		if (g_array_index(glimpses, struct profile_glimpse, i).wait != PROFILE_NONE)
			return time;
		running_ns += g_array_index(glimpses, struct profile_glimpse, i).ns;
	}
	if (running_ns <= profile_wall_ns(&time) / 2)
		return time;
	return (struct profile_time){ time.cpu_ns, time.runnable_ns + time.blocked_ns, 0 };
}

/* A sample holds until the next, or until the call's end. */
static void write_slow_call(struct counting *counting, const struct counted_thread *thread,
			    uint32_t id, const struct slow_call *call)
{
	g_autoptr(GArray) glimpses = g_array_new(FALSE, FALSE, sizeof(struct profile_glimpse));
	guint end = first_sighting_from(thread, call->end_ns);

	for (guint i = first_sighting_from(thread, call->start_ns); i < end; i++) {
		const struct sighting *sighting = sighting_at(thread, i);
		uint64_t until_ns = i + 1 < thread->trail->len
					    ? MIN(sighting[1].tick_ns, call->end_ns)
					    : call->end_ns;
		uint64_t from_ns = MIN(MAX(sighting->tick_ns, call->start_ns), until_ns);

		if (sighting->stack != PROFILE_NONE)
			add_glimpse(glimpses,
				    &(struct profile_glimpse){ sighting->stack, sighting->wait,
							       until_ns - from_ns });
	}

	const struct profile_time time = without_stops(call->time, glimpses);

	profile_write_slow_call(counting->host.writer, id, call->site,
				call->start_ns - counting->origin_ns, &time,
				(const struct profile_glimpse *)glimpses->data, glimpses->len);
}

void trail_flush(struct counting *counting, struct counted_thread *thread, uint32_t id,
		 uint64_t sampled_ns)
{
	uint64_t needed_from_ns = thread->settled_ns;
	guint written = 0;

	if (!thread->trail)
		return;
	for (guint i = 0; i < thread->slow_calls->len; i++) {
		const struct slow_call *call =
			&g_array_index(thread->slow_calls, struct slow_call, i);

		if (call->end_ns < sampled_ns) {
			write_slow_call(counting, thread, id, call);
			written++;
		} else {
			needed_from_ns = MIN(needed_from_ns, call->start_ns);
		}
	}
	g_array_remove_range(thread->slow_calls, 0, written);
	if (thread->open_calls->len)
		needed_from_ns =
			MIN(needed_from_ns,
			    g_array_index(thread->open_calls, struct open_call, 0).start.time_ns);
	g_array_remove_range(thread->trail, 0, first_sighting_from(thread, needed_from_ns));
}
