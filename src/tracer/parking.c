/*
 * When a process's CPU clock gains more than the counters of the threads that are being read, all
 * are read. That clock lags by a kernel tick, so it is no proof of idleness, and parked threads
 * also take turns.
 *
 * A small process's clock costs nearly as much as its threads' counters. So where there are
 * hundreds, those that have slept for seconds are read less often, until one of them is found to
 * have woken.
 */
#include <stacktally/tracer/parking.h>

#include <stacktally/tracer/look.h>

#define LARGE_ABOVE_THREADS 16

#define MANY_PROCESSES 100
#define SMALL_ASLEEP_NS (2 * SECOND)
#define SMALL_READS_PER_SECOND 20000
#define ALERT_NS SECOND

/* Up to this many reads a second, every parked thread is read at every tick. */
#define AFFORDABLE_READS_PER_SECOND 10000
#define TURNS_PER_SECOND 1000

/* The kernel adds up every thread for the clock, so it is read at most this share of the time. */
#define CLOCK_COST_RATIO 150

/* Other samplers read their threads' counters a moment apart from the clock. */
#define CLOCK_SLACK_NS (100 * US)

static bool is_large(const struct process *process)
{
	return process->threads.length > LARGE_ABOVE_THREADS;
}

static bool should_park(const struct parking *parking, const struct thread *thread,
			const struct tick *tick)
{
	if (thread->task.gone || !look_found_dormant(thread, tick))
		return false;
	return is_large(thread->process) ||
	       (targets_processes(parking->targets)->len > MANY_PROCESSES &&
		(!thread->look.has_run ||
		 tick->planned_ns > thread->samples.tick.planned_ns + SMALL_ASLEEP_NS));
}

bool parking_take(struct parking *parking, struct thread *thread, const struct tick *tick)
{
	struct process *process = thread->process;
	const bool parks = should_park(parking, thread, tick);

	if (thread->parked && !parks && !is_large(process))
		parking->alert_until_ns = tick->planned_ns + ALERT_NS;
	parking->count += (size_t)parks - (size_t)thread->parked;
	thread->parked = parks;
	if (parks)
		g_queue_push_tail_link(&process->parking.threads, &thread->link);
	return parks;
}

static void unpark(const struct parking *parking, struct process_parking *parked, guint count)
{
	for (count = MIN(count, parked->threads.length); count > 0; count--)
		sampler_give(parking->sampler, g_queue_pop_head_link(&parked->threads)->data);
}

static void read_clock(struct process *process)
{
	struct process_parking *parked = &process->parking;
	uint64_t began_ns = now_ns();

	process_read_clock(process->pid, &parked->clock_ns);

	/* The cost may include a preemption, so it can only double from one reading to the next. */
	parked->clock_cost_ns = MIN(now_ns() - began_ns, 2 * parked->clock_cost_ns + 100 * US);
}

static void take_turns(const struct parking *parking, struct process *process,
		       const struct tick *tick, double turns)
{
	struct process_parking *parked = &process->parking;

	parked->watches =
		tick->planned_ns - parked->watched_ns > parked->clock_cost_ns * CLOCK_COST_RATIO;
	if (parked->watches)
		read_clock(process);
	parked->turns_due += turns;
	unpark(parking, parked, (guint)parked->turns_due);
	parked->turns_due -= (guint)parked->turns_due;
}

static size_t count_small(const struct parking *parking)
{
	const GPtrArray *processes = targets_processes(parking->targets);
	size_t count = 0;

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		count += is_large(process) ? 0 : process->parking.threads.length;
	}
	return count;
}

void parking_begin_tick(struct parking *parking, const struct tick *tick)
{
	if (!parking->count)
		return;

	const GPtrArray *processes = targets_processes(parking->targets);
	const double period_s = (double)budget_period_ns(parking->budget) / SECOND;
	const size_t small = count_small(parking);
	const double large = (double)(parking->count - small);
	const bool reads_small =
		tick->planned_ns < parking->alert_until_ns ||
		tick->planned_ns >=
			parking->small_read_ns + small * SECOND / SMALL_READS_PER_SECOND;

	if (reads_small)
		parking->small_read_ns = tick->planned_ns;
	for (guint i = 0; i < processes->len; i++) {
		struct process *process = processes->pdata[i];
		struct process_parking *parked = &process->parking;
		const GList *first = parked->threads.head;

		parked->clock_ns = 0;
		parked->watches = true;
		if (!first ||
		    ((const struct thread *)first->data)->samples.tick.part != tick->part ||
		    (is_large(process) ? large <= AFFORDABLE_READS_PER_SECOND * period_s
				       : reads_small))
			unpark(parking, parked, G_MAXUINT);
		else if (is_large(process))
			take_turns(parking, process, tick,
				   TURNS_PER_SECOND * period_s * parked->threads.length / large);
		else
			parked->watches = false;
	}
}

void parking_end_tick(struct parking *parking, const struct tick *tick)
{
	const GPtrArray *processes = targets_processes(parking->targets);

	for (guint i = 0; i < processes->len && parking->count; i++) {
		struct process *process = processes->pdata[i];
		struct process_parking *parked = &process->parking;
		uint64_t gain_ns = process->counted_ns - parked->base_counted_ns;

		if (parked->clock_ns >
		    parked->base_clock_ns + gain_ns + MIN(gain_ns, CLOCK_SLACK_NS)) {
			unpark(parking, parked, G_MAXUINT);
			sampler_look(parking->sampler);
			parked->base_counted_ns = process->counted_ns;
			read_clock(process);
			parked->base_clock_ns = parked->clock_ns;
		}
		if (parked->watches)
			parked->watched_ns = tick->planned_ns;
	}
}
