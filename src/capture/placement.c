/* Chooses the tracer's priority and CPUs, so that it wakes on time and is not preempted while it
 * holds a thread. */
#include "tracer.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A review reads the stat file of each thread that has run. */
#define REVIEW_NS (100 * MS)
#define REVIEW_NS_PER_THREAD (5 * MS)

/* Under chrt the main thread is real-time too, and often does nothing but wait for the end. */
#define DORMANT_NS SECOND

#define MAX_PRIORITY 99
#define SHORT_SLICE_NS (100 * US)

/* CPUs whose load is this close to the lowest are as good. */
#define LOAD_TOLERANCE 0.05

/* The kernel's struct sched_attr, which glibc declares only from 2.41. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
};

struct survey {
	uint64_t elapsed_ns;
	int top_priority;
	double load[CPU_SETSIZE];
	cpu_set_t contested; /* where a real-time thread can preempt the tracer */
	unsigned sliders;
	const struct thread *slider;
};

void placement_init(struct tracer *tracer)
{
	struct placement *placement = &tracer->placement;
	struct scheduling own = { .size = sizeof(own) };

	/* From Linux 6.12, a waking thread with a shorter slice preempts one with a longer. */
	syscall(SYS_sched_getattr, 0, &own, sizeof(own), 0);
	if (own.policy == SCHED_OTHER) {
		own.runtime_ns = SHORT_SLICE_NS;
		syscall(SYS_sched_setattr, 0, &own, 0);
	}
	placement->priority = placement->asked_priority = (int)own.priority;
	placement->chosen = placement->allowed;
	if (tracer->tick.number)
		close(placement->schedstat_fd);
	placement->schedstat_fd = proc_open(tracer->self, gettid(), "schedstat", O_RDONLY);
	placement->stale = true;
}

static void take_priority(struct placement *placement, int wanted)
{
	struct rlimit limit;

	if (wanted <= placement->asked_priority)
		return;
	placement->asked_priority = wanted;
	getrlimit(RLIMIT_RTPRIO, &limit);

	const int choices[] = { wanted, (int)MIN(limit.rlim_cur, (rlim_t)wanted) };

	for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
		if (choices[i] > placement->priority &&
		    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ choices[i] }) == 0)
			placement->priority = choices[i];
}

static void measure_thread(struct tracer *tracer, struct thread *thread, void *data)
{
	struct survey *survey = data;
	uint64_t cpu_ns = thread->counters.cpu_ns;

	if (survey->elapsed_ns && thread->reviewed_cpu_ns)
		thread->load = (double)(cpu_ns - MIN(cpu_ns, thread->reviewed_cpu_ns)) /
			       (double)survey->elapsed_ns;
	if (survey->elapsed_ns)
		thread->reviewed_cpu_ns = cpu_ns;
	if (survey->elapsed_ns && thread->load > 0 && thread_read_stat(tracer, thread)) {
		policy_review_signals(tracer, thread);
		if (tracer->attached)
			stops_service(tracer);
	}
	thread->dormant = thread->settled && thread->state == CAPTURE_ASLEEP &&
			  (thread->evidence.looks <= 1 ||
			   tracer->tick.planned_ns - thread->sampled_ns > DORMANT_NS);
	survey->load[thread->stat.cpu % CPU_SETSIZE] += thread->load;
	survey->top_priority = MAX(survey->top_priority, thread->stat.realtime_priority);
	if (thread->evidence.sliding && !thread->ring && thread->load > 0) {
		survey->sliders++;
		survey->slider = thread;
	}
}

/* The CPUs on which the thread would run ahead of the tracer. */
static cpu_set_t reach_of(const struct tracer *tracer, const struct thread *thread)
{
	cpu_set_t cpus;

	if (thread->dormant ||
	    thread->stat.realtime_priority < MAX(tracer->placement.priority, 1) ||
	    sched_getaffinity(thread->tid, sizeof(cpus), &cpus) != 0)
		CPU_ZERO(&cpus);
	return cpus;
}

static void add_contested(struct tracer *tracer, struct thread *thread, void *data)
{
	cpu_set_t *contested = data;

	if (thread->stat.realtime_priority) {
		cpu_set_t reach = reach_of(tracer, thread);

		CPU_OR(contested, contested, &reach);
	}
}

static void count_rival(struct tracer *tracer, struct thread *thread, void *unused G_GNUC_UNUSED)
{
	thread->rivals_tracer = false;
	if (thread->stat.realtime_priority) {
		cpu_set_t reach = reach_of(tracer, thread);

		CPU_AND(&reach, &reach, &tracer->placement.chosen);
		thread->rivals_tracer = CPU_COUNT(&reach) > 0;
		tracer->placement.rivals += thread->rivals_tracer;
	}
}

/* Waking on a thread's own CPU freezes it at once, so its stops cannot slide. That works for one
 * thread only, and only if it is pinned: otherwise each stop would chase it to another CPU. */
static bool follow_slider(const struct placement *placement, const struct survey *survey,
			  cpu_set_t *chosen)
{
	if (survey->sliders != 1 ||
	    sched_getaffinity(survey->slider->tid, sizeof(*chosen), chosen) != 0 ||
	    CPU_COUNT(chosen) != 1 || CPU_ISSET(survey->slider->stat.cpu, &survey->contested))
		return false;
	CPU_AND(chosen, chosen, &placement->allowed);
	return CPU_COUNT(chosen) == 1;
}

static double cost_of(const struct survey *survey, int cpu)
{
	return survey->load[cpu] + (CPU_ISSET(cpu, &survey->contested) ? CPU_SETSIZE : 0);
}

static void choose_quietest(const struct placement *placement, const struct survey *survey,
			    cpu_set_t *chosen)
{
	double lowest = G_MAXDOUBLE;

	CPU_ZERO(chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &placement->allowed))
			lowest = MIN(lowest, cost_of(survey, cpu));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &placement->allowed) &&
		    cost_of(survey, cpu) <= lowest + LOAD_TOLERANCE)
			CPU_SET(cpu, chosen);
}

void placement_review(struct tracer *tracer, uint64_t time_ns)
{
	struct placement *placement = &tracer->placement;
	uint64_t elapsed_ns = time_ns - placement->reviewed_ns;
	bool due = elapsed_ns > MAX(REVIEW_NS, tracer->budget.running * REVIEW_NS_PER_THREAD);

	if (!due && !placement->stale)
		return;

	struct survey survey = { .elapsed_ns = due && placement->reviewed_ns ? elapsed_ns : 0 };
	cpu_set_t chosen;

	if (due)
		placement->reviewed_ns = time_ns;
	threads_visit(tracer, measure_thread, &survey);
	take_priority(placement, MIN(survey.top_priority + 1, MAX_PRIORITY));
	if (survey.top_priority)
		threads_visit(tracer, add_contested, &survey.contested);
	if (!follow_slider(placement, &survey, &chosen))
		choose_quietest(placement, &survey, &chosen);
	if (!CPU_EQUAL(&chosen, &placement->chosen) &&
	    sched_setaffinity(0, sizeof(chosen), &chosen) == 0)
		placement->chosen = chosen;

	placement->shared = false;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		placement->shared |= CPU_ISSET(cpu, &placement->chosen) && survey.load[cpu] > 0;
	placement->rivals = 0;
	if (survey.top_priority)
		threads_visit(tracer, count_rival, NULL);
	placement->stale = false;
}

uint64_t placement_time_queued_ns(struct tracer *tracer)
{
	struct placement *placement = &tracer->placement;
	uint64_t before_ns = placement->delay_ns;
	struct proc_schedstat own = { 0 };
	char text[96] = "";

	if (placement->shared && pread(placement->schedstat_fd, text, sizeof(text) - 1, 0) > 0)
		proc_parse_schedstat(text, &own);
	placement->delay_ns = own.delay_ns;
	return before_ns && own.delay_ns > before_ns ? own.delay_ns - before_ns : 0;
}

/* The thread itself cannot preempt the tracer while it is stopped. */
bool placement_can_hold(const struct tracer *tracer, const struct thread *thread)
{
	return !thread->stat.realtime_priority ||
	       tracer->placement.rivals == (unsigned)thread->rivals_tracer;
}
