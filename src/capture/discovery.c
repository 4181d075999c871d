/* Finds new threads and children. Nothing announces them, but /proc/loadavg has the last pid. */
#include "tracer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With more new pids than this, going through the targets is cheaper than going through them. */
#define MAX_PROBES 256
#define MANY_THREADS 200

/* A scan now and then also finds what a container's made-up loadavg hides. */
#define SCAN_INTERVAL_NS SECOND
#define SCAN_COST_RATIO 500
#define URGENT_SCAN_COST_RATIO 10

static pid_t read_last_pid(const struct discovery *discovery)
{
	char text[128];
	ssize_t length = pread(discovery->loadavg_fd, text, sizeof(text) - 1, 0);

	text[MAX(length, 0)] = '\0';

	const char *last = strrchr(text, ' ');

	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

void discovery_init(struct tracer *tracer)
{
	struct discovery *discovery = &tracer->discovery;

	discovery->loadavg_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
	discovery->last_pid = read_last_pid(discovery);
	discovery->unborn = g_array_new(FALSE, FALSE, sizeof(pid_t));
}

static void add_children(struct tracer *tracer, pid_t pid, pid_t tid)
{
	g_autoptr(GArray) children = proc_children(pid, tid);

	for (guint i = 0; i < children->len; i++)
		process_add(tracer, g_array_index(children, pid_t, i));
}

/* False if there are more processes to ask for their parent than `threads` for their children. */
static bool add_children_by_parent(struct tracer *tracer, pid_t parent, guint threads)
{
	g_autoptr(GArray) pids = proc_processes();

	for (guint i = 0; pids->len < threads && i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);
		struct proc_stat stat;

		if (proc_stat(pid, pid, &stat) && stat.parent == parent)
			process_add(tracer, pid);
	}
	return pids->len < threads;
}

static void add_children_of_all(struct tracer *tracer, const struct process *process)
{
	const GQueue *threads = &process->awake;

	if (threads->length > MANY_THREADS && !tracer->attached &&
	    add_children_by_parent(tracer, process->pid, threads->length))
		return;
	for (const GList *link = threads->head; link; link = link->next) {
		const struct thread *thread = link->data;

		add_children(tracer, thread->process->pid, thread->tid);
		if (tracer->attached)
			stops_service(tracer);
	}
}

void discovery_scan(struct tracer *tracer)
{
	bool descendants = tracer->options->family == CAPTURE_DESCENDANTS;
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (descendants && tracer->options->command)
		add_children(tracer, tracer->self, tracer->self);

	/* The array grows as children are found, so their children are found too. A parked thread
	 * has not run, so it has started nothing. */
	for (guint i = 0; i < tracer->processes->len; i++) {
		struct process *process = tracer->processes->pdata[i];

		process_add_threads(tracer, process);
		if (descendants)
			add_children_of_all(tracer, process);
	}
	tracer->discovery.scanned_ns = now_ns();
	tracer->discovery.scan_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

/* An orphan has lost its parent, but not the group or session that a target leads. */
static bool is_orphan_of_target(const struct tracer *tracer, pid_t pid)
{
	struct proc_stat stat, parent;

	return proc_stat(pid, pid, &stat) && (process_find(tracer, stat.session) ||
					      (process_find(tracer, stat.group) &&
					       !(proc_stat(stat.parent, stat.parent, &parent) &&
						 parent.session == stat.session)));
}

/* False if there is no such thread. */
static bool probe(struct tracer *tracer, pid_t tid)
{
	struct proc_status status;

	if (thread_find(tracer, tid))
		return true;
	if (!proc_status(tid, 0, &status))
		return false;

	struct process *process = process_find(tracer, status.pid);

	if (process && status.pid != tid)
		thread_add(tracer, process, tid);
	else if (tracer->options->family == CAPTURE_DESCENDANTS &&
		 (status.parent == tracer->self || process_find(tracer, status.parent) ||
		  (!tracer->options->command && is_orphan_of_target(tracer, status.pid))))
		process_add(tracer, status.pid);
	return true;
}

void discovery_update(struct tracer *tracer, uint64_t time_ns)
{
	struct discovery *discovery = &tracer->discovery;

	if (time_ns - discovery->updated_ns < RECHECK_NS)
		return;
	discovery->updated_ns = time_ns;

	uint64_t since_scan_ns = time_ns - MIN(time_ns, discovery->scanned_ns);
	pid_t last_pid = read_last_pid(discovery);

	/* A pid is taken a moment before its thread appears in /proc. */
	for (guint i = 0; i < discovery->unborn->len; i++)
		probe(tracer, g_array_index(discovery->unborn, pid_t, i));
	g_array_set_size(discovery->unborn, 0);

	if (last_pid >= discovery->last_pid && last_pid - discovery->last_pid <= MAX_PROBES) {
		for (pid_t tid = discovery->last_pid + 1; tid <= last_pid; tid++)
			if (!probe(tracer, tid))
				g_array_append_val(discovery->unborn, tid);
		discovery->last_pid = last_pid;
		if (since_scan_ns <
		    MAX(SCAN_INTERVAL_NS, discovery->scan_cost_ns * SCAN_COST_RATIO))
			return;
	} else if (since_scan_ns < discovery->scan_cost_ns * URGENT_SCAN_COST_RATIO) {
		return;
	}
	discovery->last_pid = last_pid;
	discovery_scan(tracer);
}
