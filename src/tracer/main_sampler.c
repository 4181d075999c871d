#include <stacktally/tracer/main_sampler.h>

#include <stacktally/proc/access.h>
#include <stacktally/tracer/cpu_samplers.h>
#include <stacktally/tracer/parking.h>
#include <stacktally/tracer/timed.h>

#define PROGRESS_NS (100 * MS)
#define BEHIND_RETRY_NS (10 * MS)
#define SAMPLES_DONE_NS (400 * US)

/* How long a round of a thread dump waits for the stacks of threads that have no CPU. */
#define ROUND_GRACE_NS SECOND

struct state {
	struct main_sampler public;
	const struct services *services;
	struct accounting *accounting;
	struct cpu_samplers *others;
	struct parking parking;
	GAsyncQueue *commands;
	struct tick tick; /* the next */
	bool has_ticked;
	enum cause late_cause;
	uint64_t progress_ns, looked_ns;
};

void main_sampler_post(struct main_sampler *main, const struct capture_command *command)
{
	g_async_queue_push(((struct state *)main)->commands, g_memdup(command, sizeof(*command)));
	if (command->kind == CAPTURE_REMAPPED)
		sampler_wake(main->sampler);
}

static void obey_commands(struct state *state)
{
	for (struct capture_command *command; (command = g_async_queue_try_pop(state->commands));
	     g_free(command)) {
		struct thread *thread = targets_find_thread(state->public.targets, command->tid);

		if (thread && command->kind == CAPTURE_REMAPPED)
			mappings_refresh(thread->process->mappings, command->tid);
		else if (thread)
			stack_post_hint(&thread->stack, command);
	}
}

/* This sampler has the CPU where the target is least busy. But no stop may wait for it, and the
 * other samplers need the mappings until their samples are done. Returns when to be called again.
 */
static uint64_t catch_up_on_mappings(struct state *state, uint64_t until_ns)
{
	GAsyncQueue *aging = state->services->aging_mappings;
	struct targets *targets = state->public.targets;
	const bool busy = sampler_is_attached(state->public.sampler);
	const int kept = busy ? (int)targets_processes(targets)->len : 0;

	if (now_ns() < state->looked_ns + SAMPLES_DONE_NS && g_async_queue_length(aging) > kept)
		return MIN(until_ns, state->looked_ns + SAMPLES_DONE_NS);
	while (g_async_queue_length(aging) > kept) {
		const pid_t pid = GPOINTER_TO_INT(g_async_queue_pop(aging));
		const struct process *process = targets_find_process(targets, pid);

		if (process && !busy && now_ns() < until_ns)
			mappings_catch_up(process->mappings, proc_live_thread(pid));
	}
	return until_ns;
}

static void send_progress(struct state *state, uint64_t time_ns)
{
	const struct services *services = state->services;

	if (time_ns < state->progress_ns)
		return;
	state->progress_ns = time_ns + PROGRESS_NS;
	mapped_files_expire(services->files);

	/* No sample that is still to be taken starts before the next tick. */
	channel_send(services->channel,
		     &(struct capture_event){ .kind = CAPTURE_EVENT_PROGRESS,
					      .time_ns = MIN(time_ns, state->tick.planned_ns),
					      .totals = budget_totals(services->budget) },
		     NULL, 0);
}

static void rest(struct state *state, uint64_t until_ns)
{
	const struct services *services = state->services;
	uint64_t time_ns = now_ns(), limit_ns = schedule_limit_ns(services->schedule);

	if ((state->has_ticked && time_ns >= limit_ns) || channel_is_broken(services->channel) ||
	    (!services->command && !targets_processes(state->public.targets)->len)) {
		schedule_end(services->schedule, time_ns);
		return;
	}
	obey_commands(state);
	until_ns = catch_up_on_mappings(state, until_ns);
	send_progress(state, time_ns);
	until_ns = MIN(MIN(until_ns, limit_ns), time_ns + PROGRESS_NS);
	sampler_rest(state->public.sampler, channel_flush(services->channel, until_ns));
}

static void run_tick(struct state *state, uint64_t time_ns)
{
	const struct services *services = state->services;
	struct sampler *sampler = state->public.sampler;
	const struct tick *tick = &state->tick;

	schedule_enter(services->schedule, tick);
	sampler_begin_tick(sampler, tick, state->late_cause);
	parking_begin_tick(&state->parking, tick);
	sampler_look(sampler);
	cpu_samplers_stand_in(state->others, sampler);
	discovery_update(state->public.discovery, time_ns);
	sampler_look(sampler);
	parking_end_tick(&state->parking, tick);
	sampler_serve_pending(sampler);
	placement_review(services->placement, time_ns);
	sampler_end_tick(sampler);
	accounting_review(state->accounting, time_ns);
	budget_count_ticks(services->budget, tick->number + 1);
	budget_review(services->budget, time_ns);
	state->has_ticked = true;
	state->looked_ns = time_ns;
	state->late_cause = CAUSE_LATE;
	state->tick = schedule_next(services->schedule, MAX(time_ns, tick->planned_ns + 1));
}

static void sample_at_ticks(void *data, struct sampler *sampler)
{
	struct state *state = data;
	const struct services *services = state->services;

	if (!state->has_ticked)
		state->tick = schedule_next(services->schedule, 0);
	while (sampler_goes_on(sampler)) {
		uint64_t time_ns = now_ns();
		bool due = time_ns >= state->tick.planned_ns &&
			   (!state->has_ticked || time_ns < schedule_limit_ns(services->schedule));

		/* A stop whose stack nobody can take would cost the target for nothing. */
		if (due && channel_is_behind(services->channel)) {
			state->late_cause = CAUSE_DROPPED;
			rest(state, time_ns + BEHIND_RETRY_NS);
			continue;
		}
		if (due)
			run_tick(state, time_ns);
		rest(state, state->tick.planned_ns);
	}
	if (schedule_ended_ns(services->schedule)) {
		accounting_finish(state->accounting);
		cpu_samplers_wake(state->others);
	}
}

static bool take_from_tick(void *data, struct thread *thread, const struct tick *tick)
{
	struct state *state = data;

	if (parking_take(&state->parking, thread, tick))
		return true;
	if (!thread->task.gone)
		return cpu_samplers_pass_on(state->others, PLACEMENT_MAIN, thread, tick);
	targets_remove(state->public.targets, thread, tick);
	return true;
}

static bool is_round_complete(struct state *state)
{
	const GPtrArray *processes = targets_processes(state->public.targets);
	bool complete = true;

	for (guint i = 0; i < processes->len; i++) {
		const struct process *process = processes->pdata[i];

		for (const GList *link = process->threads.head; link; link = link->next) {
			struct thread *thread = link->data;

			if (thread->samples.owed)
				timed_collect(thread, &state->tick);
			complete &= !thread->samples.owed || thread->task.gone;
		}
	}
	return complete;
}

/* Each round is a part of its own, so that every thread is sampled afresh. */
static void run_round(struct state *state, struct sampler *sampler)
{
	const struct services *services = state->services;
	const uint64_t began_ns = now_ns(), round = state->tick.number;

	discovery_update(state->public.discovery, began_ns);
	sampler_begin_tick(sampler, &(struct tick){ round, now_ns(), round, 0 }, CAUSE_LATE);
	sampler_look(sampler);
	sampler_end_tick(sampler);
	while (!is_round_complete(state) && now_ns() < began_ns + ROUND_GRACE_NS &&
	       !schedule_ended_ns(services->schedule))
		sampler_rest(sampler, now_ns() + MS);
	state->tick.number++;

	/* Rounds that caught up on a delay would leave a thread no time to move. */
	state->tick.planned_ns = now_ns() + budget_period_ns(services->budget);
	budget_count_ticks(services->budget, state->tick.number);
	if (state->tick.number >= services->options->rounds)
		schedule_end(services->schedule, now_ns());
}

static void sample_in_rounds(void *data, struct sampler *sampler)
{
	struct state *state = data;

	if (!state->tick.number)
		state->tick = schedule_next(state->services->schedule, 0);
	while (sampler_goes_on(sampler)) {
		if (now_ns() >= state->tick.planned_ns)
			run_round(state, sampler);
		else
			rest(state, state->tick.planned_ns);
	}
}

static bool take_from_round(void *data, struct thread *thread, const struct tick *tick)
{
	bool gone = thread->task.gone;

	if (gone)
		targets_remove(((struct state *)data)->public.targets, thread, tick);
	return gone;
}

struct main_sampler *main_sampler_new(const struct services *services, int ended_fd)
{
	struct state *state = g_new0(struct state, 1);
	struct main_sampler *main = &state->public;
	struct sampler_setup setup = { services,       PLACEMENT_MAIN, sample_at_ticks,
				       take_from_tick, state,	       ended_fd };

	if (services->options->schedule == CAPTURE_DUMP) {
		setup.loop = sample_in_rounds;
		setup.take = take_from_round;
	}
	state->services = services;
	state->accounting = accounting_new(services);
	state->commands = g_async_queue_new();
	state->late_cause = CAUSE_LATE;
	main->sampler = sampler_new(&setup);
	main->targets = targets_new(services, state->accounting, main->sampler);
	main->discovery = discovery_new(services, main->targets, main->sampler);
	state->others = cpu_samplers_new(services, main->sampler);
	state->parking =
		(struct parking){ main->targets, main->sampler, .budget = services->budget };
	return main;
}

void main_sampler_finish(struct main_sampler *main)
{
	struct state *state = (struct state *)main;

	cpu_samplers_join(state->others);
	targets_finish(main->targets, &state->tick);
}
