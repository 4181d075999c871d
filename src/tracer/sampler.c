#include <stacktally/tracer/sampler.h>

#include <errno.h>
#include <stacktally/base/kernel.h>
#include <stacktally/tracer/first_looks.h>
#include <stacktally/tracer/look.h>
#include <stacktally/tracer/preempter.h>
#include <stacktally/tracer/runner.h>
#include <stacktally/tracer/samples.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How long the end waits for a repair or a sleeper to come to its stop, and for a thread that only
 * needs a CPU. */
#define SLEEPER_GRACE_NS (200 * MS)
#define RUNNER_GRACE_NS (2 * SECOND)
#define GRACE_STEP_NS (20 * MS)

/* A thread comes and goes between CPUs, and waking a sampler for it would displace it. */
#define EMPTY_TICKS_TO_DOZE 64

/* After a late tick, others stand in for this many. They give it this long to begin each. */
#define DISTRUSTED_TICKS 64
#define STAND_IN_NS (20 * US)

#define PREEMPTED_NS (100 * US)
#define LOOKS_BETWEEN_STOPS 8

struct sampler {
	struct sampler_setup setup;
	struct placement_seat seat;
	struct turn turn;
	struct task own;
	uint64_t delay_ns;
	struct preempter *preempter; /* from its first late tick */
	unsigned empty_ticks;
	GPtrArray *running;
	_Atomic uint64_t begun_tick, distrusted_until;

	GMutex lock; /* held through a tick; for `threads` and their `movable` */
	GQueue threads;

	GMutex inbox_lock; /* for the rest */
	GCond changed;
	GQueue inbox;
	pthread_t pthread, previous;
	_Atomic bool dozing;
	bool has_previous, ended;
};

struct sampler *sampler_new(const struct sampler_setup *setup)
{
	struct sampler *sampler = g_new0(struct sampler, 1);

	sampler->setup = *setup;
	sampler->seat.cpu = setup->cpu;
	sampler->turn.buffer = g_malloc(stack_buffer_size(setup->services->options));
	sampler->running = g_ptr_array_new();
	return sampler;
}

void sampler_wake(struct sampler *sampler)
{
	g_mutex_lock(&sampler->inbox_lock);
	if (!sampler->ended)
		holder_wake(sampler->pthread);
	g_mutex_unlock(&sampler->inbox_lock);
}

void sampler_give(struct sampler *sampler, struct thread *thread)
{
	g_mutex_lock(&sampler->inbox_lock);
	g_queue_push_tail_link(&sampler->inbox, &thread->link);
	if (sampler->dozing && !sampler->ended)
		holder_wake(sampler->pthread);
	sampler->dozing = false;
	g_mutex_unlock(&sampler->inbox_lock);
}

bool sampler_doze(struct sampler *sampler)
{
	if (sampler->empty_ticks < EMPTY_TICKS_TO_DOZE || !sampler_goes_on(sampler))
		return false;
	g_mutex_lock(&sampler->inbox_lock);

	bool dozes = !sampler->inbox.length;

	sampler->dozing = dozes;
	g_mutex_unlock(&sampler->inbox_lock);
	if (dozes)
		sampler_rest(sampler, now_ns() + 3600 * SECOND);
	sampler->empty_ticks = 0;
	return dozes;
}

bool sampler_goes_on(const struct sampler *sampler)
{
	return !schedule_ended_ns(sampler->setup.services->schedule) &&
	       !holder_wants_new_pthread(sampler->turn.holder);
}

/* How long the sampler has waited for a CPU that it shares with the target, since the last call. */
static uint64_t time_queued_ns(struct sampler *sampler)
{
	uint64_t before_ns = sampler->delay_ns;

	sampler->delay_ns = sampler->seat.shared && task_read_counters(&sampler->own)
				    ? sampler->own.counters.delay_ns
				    : 0;
	return before_ns && sampler->delay_ns > before_ns ? sampler->delay_ns - before_ns : 0;
}

void sampler_begin_tick(struct sampler *sampler, const struct tick *tick, enum cause late_cause)
{
	struct turn *turn = &sampler->turn;

	sampler->begun_tick = tick->number;
	g_mutex_lock(&sampler->lock);
	turn->tick = *tick;
	turn->woke_ns = now_ns();
	turn->cpu = sched_getcpu();
	turn->late_cause = late_cause;
	turn->late_ns = tick->number ? turn->woke_ns - tick->planned_ns : 0;
	turn->queued_ns = time_queued_ns(sampler);
	turn->queued_ns = MIN(turn->queued_ns, turn->late_ns);
	if (sampler->seat.shared)
		wakeups_publish(sampler->setup.services->wakeups, turn->cpu, tick->number,
				&sampler->own, turn->queued_ns);
	if (look_is_late(turn))
		sampler->distrusted_until = tick->number + DISTRUSTED_TICKS;
}

bool sampler_is_attached(const struct sampler *sampler)
{
	return holder_is_busy(sampler->turn.holder);
}

void sampler_serve_pending(struct sampler *sampler)
{
	if (sampler->turn.holder)
		runner_serve_pending(&sampler->turn);
}

static void empty_inbox(struct sampler *sampler)
{
	g_mutex_lock(&sampler->inbox_lock);
	while (sampler->inbox.length)
		g_queue_push_tail_link(&sampler->threads, g_queue_pop_head_link(&sampler->inbox));
	g_mutex_unlock(&sampler->inbox_lock);
}

/* A stop changes what the other threads do, so all are looked at before any is stopped. */
void sampler_look(struct sampler *sampler)
{
	const struct turn *turn = &sampler->turn;
	unsigned looks = 0, runnable = 0;

	empty_inbox(sampler);
	g_ptr_array_set_size(sampler->running, 0);
	if (sampler->setup.services->options->schedule == CAPTURE_DUMP)
		first_looks_share(&sampler->threads, turn);
	for (GList *link = sampler->threads.head; link; link = link->next) {
		struct thread *thread = link->data;

		if (thread->look.any && thread->look.tick >= turn->tick.number)
			continue;

		enum look_result result = look_at(thread, turn);

		runnable += result != LOOK_RESTING;
		if (result == LOOK_RUNNING)
			g_ptr_array_add(sampler->running, thread);
		if (++looks % LOOKS_BETWEEN_STOPS == 0)
			runner_serve_pending(turn);
	}

	/* Reading a new library can take long, so that is done before any thread is interrupted. */
	for (guint i = 0; i < sampler->running->len; i++)
		if (!((struct thread *)sampler->running->pdata[i])->timed.source)
			samples_prepare(sampler->running->pdata[i]);
	for (guint i = 0; i < sampler->running->len; i++) {
		struct thread *thread = sampler->running->pdata[i];

		/* A stop that came in meanwhile may have sampled it. */
		if (!thread->task.gone && (thread->samples.owed || !thread->samples.holds ||
					   thread->samples.tick.planned_ns < turn->tick.planned_ns))
			runner_sample(thread, turn);
		if (i > 0)
			runner_serve_pending(turn);
	}
	if (runnable)
		budget_count_running(sampler->setup.services->budget, runnable);
}

/* A thread that has exited while attached cannot be detached. */
static void offer(struct sampler *sampler, struct thread *thread)
{
	if (thread->task.gone && hold_check(thread->hold) != HOLD_FREE)
		hold_abandon(thread->hold);
	thread->movable = thread->task.gone || hold_can_change_hands(thread->hold);
	g_queue_unlink(&sampler->threads, &thread->link);
	if (!thread->movable ||
	    !sampler->setup.take(sampler->setup.data, thread, &sampler->turn.tick))
		g_queue_push_tail_link(&sampler->threads, &thread->link);
}

void sampler_end_tick(struct sampler *sampler)
{
	const struct services *services = sampler->setup.services;
	const int cpu = sampler->setup.cpu;

	for (guint left = sampler->threads.length; left > 0; left--)
		offer(sampler, sampler->threads.head->data);

	/* The main sampler may have taken this CPU over. */
	if (sampler->threads.length)
		sampler->empty_ticks = 0;
	else if (placement_sampler_of(services->placement, cpu) == cpu)
		sampler->empty_ticks++;
	else
		sampler->empty_ticks = EMPTY_TICKS_TO_DOZE;
	g_mutex_unlock(&sampler->lock);
	placement_apply(services->placement, &sampler->seat);
	if (!sampler->preempter && sampler->turn.queued_ns > PREEMPTED_NS)
		sampler->preempter = preempter_new(services->placement, cpu);
}

/* A real-time thread may have taken its CPU, and then it cannot move itself. */
static void rescue(struct sampler *other)
{
	const int cpu = other->setup.cpu;
	cpu_set_t own;

	if (placement_sampler_of(other->setup.services->placement, cpu) == cpu)
		return;
	sched_getaffinity(0, sizeof(own), &own);
	g_mutex_lock(&other->inbox_lock);
	if (!other->ended)
		pthread_setaffinity_np(other->pthread, sizeof(own), &own);
	g_mutex_unlock(&other->inbox_lock);
}

void sampler_stand_in(struct sampler *sampler, struct sampler *other)
{
	const struct tick *tick = &sampler->turn.tick;

	/* One that has not begun the last ticks either is being kept from its CPU, or dozes. */
	if (other == sampler || other->dozing ||
	    (other->distrusted_until < tick->number && other->begun_tick + 2 >= tick->number))
		return;
	while (other->begun_tick < tick->number && now_ns() < tick->planned_ns + STAND_IN_NS)
		;
	if (other->begun_tick < tick->number && sampler->setup.cpu == PLACEMENT_MAIN)
		rescue(other);
	if (other->begun_tick >= tick->number || !g_mutex_trylock(&other->lock))
		return;
	empty_inbox(other);
	for (GList *link = other->threads.head, *next; link; link = next) {
		const struct thread *thread = link->data;

		next = link->next;
		if (thread->movable && thread->look.has_run && !thread->parked) {
			g_queue_unlink(&other->threads, link);
			g_queue_push_tail_link(&sampler->threads, link);
		}
	}
	g_mutex_unlock(&other->lock);
	sampler_look(sampler);
}

void sampler_rest(struct sampler *sampler, uint64_t until_ns)
{
	struct thread *thread;

	bool busy = holder_is_busy(sampler->turn.holder);

	if (sampler->preempter)
		preempter_set(sampler->preempter, busy && sampler->seat.shared ? until_ns : 0);
	if (!busy)
		time_queued_ns(sampler);
	if (!runner_serve(&sampler->turn, until_ns, &thread) || !thread ||
	    (hold_state(thread->hold) != HOLD_FREE && !thread->task.gone))
		return;
	g_mutex_lock(&sampler->lock);
	offer(sampler, thread);
	g_mutex_unlock(&sampler->lock);
}

static void wind_down(struct sampler *sampler)
{
	const uint64_t began_ns = now_ns();
	struct holder *holder = sampler->turn.holder;
	struct thread *thread;

	/* No stand-in may take a thread that is still attached, or is being served. */
	g_mutex_lock(&sampler->lock);
	for (;;) {
		runner_serve_pending(&sampler->turn);

		uint64_t waited_ns = now_ns() - began_ns;
		enum holder_wait wait = holder_wind_down(holder, waited_ns);

		if (wait == HOLDER_DONE ||
		    waited_ns > (wait == HOLDER_AWAITS_RUNNER ? RUNNER_GRACE_NS : SLEEPER_GRACE_NS))
			break;
		runner_serve(&sampler->turn, now_ns() + GRACE_STEP_NS, &thread);
	}
	g_clear_pointer(&sampler->turn.holder, holder_free);
	g_mutex_unlock(&sampler->lock);
}

static void give_up(const struct services *services, int errnum)
{
	channel_send_note(services->channel, NOTE_OTHER,
			  "Sampling ended: a thread or a timer could not be made (%s).",
			  g_strerror(errnum));
	schedule_end(services->schedule, now_ns());
}

/* A tracee belongs to one pthread, and that pthread's end detaches it without waking it. Nothing
 * else can let go of a thread that cannot stop, or of a leader that has exited. */
static void *run(void *data)
{
	struct sampler *sampler = data;
	const struct services *services = sampler->setup.services;
	bool follows = services->options->mode == CAPTURE_AUTO &&
		       services->options->schedule != CAPTURE_DUMP;

	if (sampler->has_previous)
		pthread_join(sampler->previous, NULL);
	placement_apply(services->placement, &sampler->seat);
	task_init(&sampler->own, services->self, own_tid(), services->keep_below);
	sampler->delay_ns = 0;
	sampler->turn.holder = holder_new(services->command, follows ? HOLD_FOLLOWING : HOLD_FREE);
	if (sampler->turn.holder) {
		sampler->setup.loop(sampler->setup.data, sampler);
		wind_down(sampler);
	} else {
		give_up(services, errno);
	}
	task_clear(&sampler->own);
	sampler->previous = pthread_self();
	sampler->has_previous = true;
	if (!schedule_ended_ns(services->schedule) && sampler_start(sampler))
		return NULL;
	if (!schedule_ended_ns(services->schedule))
		give_up(services, errno);

	g_mutex_lock(&sampler->inbox_lock);
	sampler->ended = true;
	g_cond_signal(&sampler->changed);
	g_mutex_unlock(&sampler->inbox_lock);
	eventfd_write(sampler->setup.ended_fd, 1);
	return NULL;
}

bool sampler_start(struct sampler *sampler)
{
	pthread_t pthread;

	g_mutex_lock(&sampler->inbox_lock);
	errno = pthread_create(&pthread, NULL, run, sampler);

	bool started = errno == 0;

	if (started)
		sampler->pthread = pthread;
	g_mutex_unlock(&sampler->inbox_lock);
	return started;
}

void sampler_join(struct sampler *sampler)
{
	g_mutex_lock(&sampler->inbox_lock);
	while (!sampler->ended)
		g_cond_wait(&sampler->changed, &sampler->inbox_lock);
	g_mutex_unlock(&sampler->inbox_lock);
	pthread_join(sampler->pthread, NULL);
}
