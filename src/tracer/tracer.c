/* The first pthread stops no thread. It listens to the front end, and for the command's end. */
#include <stacktally/tracer/tracer.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <stacktally/base/kernel.h>
#include <stacktally/proc/access.h>
#include <stacktally/target/privilege.h>
#include <stacktally/target/trial.h>
#include <stacktally/tracer/main_sampler.h>
#include <stacktally/tracer/samples.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define EXPECTED_DESCRIPTORS 16384
#define MAX_BACKLOG_BYTES (16 * 1024 * 1024)
#define MAX_DUMP_BACKLOG_BYTES (1024 * 1024 * 1024)
#define MAX_HOLD_MS 3000
#define MAX_ARMING_MS 60000

/* A command that is over sooner does not pay for the search of PATH. */
#define PATH_SEARCH_AFTER_MS 2

struct tracer {
	struct services services;
	_Atomic bool spares_young_processes;
	_Atomic uint64_t ring_refused_ns;
	struct main_sampler *main;
	int socket, child_fd, ended_fd;
	struct tracer_mailbox *mailbox;
	bool awaits_release, samples;
	struct command_options command;
	char *message;
	struct capture_event answer; /* to capture_start() */
};

/* The tracer ends with the front end, and must not be stopped or ended while it holds a thread. A
 * stop needs no SIGCHLD, since each sampler waits for its own. */
static void take_signals(struct command_options *inherited)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &inherited->mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP },
		  &inherited->child_action);
}

/* A pipe that the tracer held open would not end when the front end or the command closes it. */
static void close_inherited_descriptors(int socket)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		if (fd != socket)
			dup2(null, fd);
	for (int fd = STDERR_FILENO + 1; fd < socket; fd++)
		close(fd);
	close_from(MAX(socket, STDERR_FILENO) + 1);
}

static int make_room_for_descriptors(void)
{
	const int limit = raise_descriptor_limit();

	/* Once there are two pthreads, each growth of the table waits milliseconds for RCU. */
	close(fcntl(STDIN_FILENO, F_DUPFD, MIN(limit, EXPECTED_DESCRIPTORS) - 1));
	return limit;
}

static bool check_access(struct tracer *tracer, pid_t pid, struct refusal *refusal)
{
	static const enum refusal_need needs[] = { [CAPTURE_AUTO] = NEED_EITHER,
						   [CAPTURE_PTRACE] = NEED_PTRACE,
						   [CAPTURE_NO_STOP] = NEED_PERF };
	const struct capture_options *options = tracer->services.options;

	if (options->patches)
		return access_check(&tracer->services.host, pid, NEED_PTRACE, refusal);
	return access_check(&tracer->services.host, pid,
			    options->counts_calls ? NEED_BREAKPOINTS : needs[options->mode],
			    refusal);
}

static bool refuse(struct tracer *tracer, pid_t pid)
{
	tracer->answer.kind = CAPTURE_EVENT_REFUSED;
	check_access(tracer, pid, &tracer->answer.refusal);
	return false;
}

static bool examine_host(struct tracer *tracer)
{
	struct services *services = &tracer->services;
	struct refusal *host = &tracer->answer.start.host;

	trial_examine_host(&services->host);
	if (!check_access(tracer, 0, host) && services->options->command)
		return refuse(tracer, 0);
	for (enum sample_source source = 0; source < SOURCE_COUNT; source++)
		services->allows[source] = !host->causes[source];
	services->allows[SOURCE_PERF] &= services->options->mode != CAPTURE_PTRACE;
	services->allows[SOURCE_PTRACE] &= services->options->mode != CAPTURE_NO_STOP;

	/* A machine's first perf event waits for RCU, which with nohz_full CPUs can take a second.
	 */
	struct perf_source *first =
		services->options->mode == CAPTURE_NO_STOP && services->allows[SOURCE_PERF]
			? perf_source_open(0, SECOND, 0)
			: NULL;

	if (first)
		perf_source_close(first);
	tracer->spares_young_processes = !host_is_capable(&services->host, CAP_SYS_PTRACE) &&
					 services->options->mode == CAPTURE_AUTO;
	return true;
}

static bool launch(struct tracer *tracer)
{
	struct services *services = &tracer->services;
	const struct capture_options *options = services->options;

	tracer->command.words = options->command;
	tracer->command.held =
		options->counts_calls && !tracer->answer.start.host.causes[SOURCE_PTRACE];
	tracer->command.adopts_orphans = services->host.yama_scope == 1 &&
					 !host_is_capable(&services->host, CAP_SYS_PTRACE) &&
					 options->family == CAPTURE_DESCENDANTS;
	services->command = command_start(&tracer->command);
	if (services->command)
		return true;
	tracer->answer.kind = CAPTURE_EVENT_FAILED;
	tracer->answer.status = errno == ENOENT ? CAPTURE_NOT_FOUND : CAPTURE_CANNOT_EXECUTE;
	tracer->message =
		g_strdup_printf("cannot run %s: %s", options->command[0], g_strerror(errno));
	return false;
}

static void set_up(struct tracer *tracer)
{
	struct services *services = &tracer->services;
	sigset_t child;

	setsid();
	close_inherited_descriptors(tracer->socket);
	prctl(PR_SET_TIMERSLACK, 1);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	tracer->child_fd =
		services->command ? signalfd(-1, &child, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
	tracer->ended_fd = eventfd(0, EFD_CLOEXEC);
	services->spared_fd = eventfd(0, EFD_CLOEXEC);
	services->keep_below = make_room_for_descriptors() / 4 * 3;
	services->budget = budget_new(services->options);
	services->schedule = schedule_new(services->options, services->budget, services->channel);
	services->placement = placement_new();
	services->wakeups = wakeups_new();
	services->files = mapped_files_new(services->channel, services->keep_below);
	services->aging_mappings = g_async_queue_new();
	tracer->main = main_sampler_new(services, tracer->ended_fd);
}

/* One process that is refused does not end the others' recording. But one of those that were named
 * must be allowed: the descendants of, say, init are nothing that the user meant. */
static bool find_targets(struct tracer *tracer)
{
	const struct capture_options *options = tracer->services.options;
	struct targets *targets = tracer->main->targets;
	bool allowed = false;
	struct refusal refusal;

	if (tracer->services.command) {
		targets_add_process(targets, command_pid(tracer->services.command), NULL,
				    PROCESS_NEW);
		return true;
	}
	for (size_t i = 0; i < options->pid_count; i++) {
		struct proc_status status;

		if (!proc_status(options->pids[i], 0, &status) ||
		    !targets_add_process(targets, status.pid, NULL, PROCESS_EXISTED))
			return refuse(tracer, options->pids[i]);
		allowed = allowed || check_access(tracer, status.pid, &refusal);
	}
	if (!allowed)
		return refuse(tracer, options->pids[0]);
	discovery_scan(tracer->main->discovery, PROCESS_EXISTED);
	return true;
}

static bool start(struct tracer *tracer)
{
	take_signals(&tracer->command);
	prctl(PR_SET_NAME, TRACER_NAME);
	if (!examine_host(tracer) || (tracer->services.options->command && !launch(tracer)))
		return false;
	set_up(tracer);
	return find_targets(tracer);
}

static void obey(struct tracer *tracer, const struct capture_command *order)
{
	if (order->kind == CAPTURE_CALL) {
		placement_shorten_slice();
		remote_call_make(&tracer->mailbox->call, tracer->services.command);
		sem_post(&tracer->mailbox->answered);
	} else if (order->kind == CAPTURE_RELEASE) {
		tracer->awaits_release = false;
	} else if (tracer->samples) {
		main_sampler_post(tracer->main, order);
	}
}

/* False once the front end has shut its side down. */
static bool read_commands(struct tracer *tracer)
{
	struct capture_command commands[64];
	ssize_t size = recv(tracer->socket, commands, sizeof(commands), MSG_DONTWAIT);
	bool goes_on = size > 0 || (size < 0 && errno == EAGAIN);

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(commands[0]); i++)
		obey(tracer, &commands[i]);
	return goes_on;
}

/* Tells the front end all of the target, and lets a held command go once it has answered. */
static void present_targets(struct tracer *tracer)
{
	const struct services *services = &tracer->services;
	const GPtrArray *processes = targets_processes(tracer->main->targets);

	for (guint i = 0; i < processes->len; i++)
		for (GList *link = ((struct process *)processes->pdata[i])->threads.head; link;
		     link = link->next)
			if (thread_read_stat(link->data))
				samples_prepare(link->data);
	channel_send(services->channel,
		     &(struct capture_event){ .kind = CAPTURE_EVENT_READY, .time_ns = now_ns() },
		     NULL, 0);
	channel_drain(services->channel, MAX_HOLD_MS);
	tracer->awaits_release = services->options->patches ||
				 (services->command && command_is_held(services->command));
	while (tracer->awaits_release &&
	       poll(&(struct pollfd){ .fd = tracer->socket, .events = POLLIN }, 1,
		    services->options->patches ? MAX_ARMING_MS : MAX_HOLD_MS) > 0 &&
	       read_commands(tracer))
		;
	tracer->awaits_release = false;
	if (services->command)
		command_release(services->command);
}

static bool command_is_over(struct tracer *tracer, int *status)
{
	struct signalfd_siginfo unused;
	uint64_t cpu_ns;

	while (read(tracer->child_fd, &unused, sizeof(unused)) > 0)
		;
	return command_has_ended(tracer->services.command, status, &cpu_ns);
}

static void supervise(struct tracer *tracer)
{
	struct pollfd watched[] = { { .fd = tracer->ended_fd, .events = POLLIN },
				    { .fd = tracer->socket, .events = POLLIN },
				    { .fd = tracer->child_fd, .events = POLLIN },
				    { .fd = tracer->services.spared_fd, .events = POLLIN } };
	const uint64_t search_ns = now_ns() + PATH_SEARCH_AFTER_MS * MS;
	bool searches = false;
	int status;

	while (!watched[0].revents) {
		poll(watched, G_N_ELEMENTS(watched), searches ? PATH_SEARCH_AFTER_MS : -1);
		if ((watched[1].revents && !read_commands(tracer)) ||
		    (watched[2].revents && command_is_over(tracer, &status)))
			break;
		if (watched[3].revents) {
			watched[3].fd = -1;
			searches = true;
		}
		if (searches && now_ns() >= search_ns) {
			tracer->spares_young_processes = privilege_may_stay_lost();
			searches = false;
		}
	}
	schedule_end(tracer->services.schedule, now_ns());
	sampler_wake(tracer->main->sampler);
	sampler_join(tracer->main->sampler);
}

static void sample(struct tracer *tracer)
{
	const struct services *services = &tracer->services;
	const uint64_t origin_ns = tracer->answer.start.origin_ns;

	if (services->options->counts_calls)
		present_targets(tracer);
	schedule_start(services->schedule, origin_ns,
		       services->options->counts_calls ? now_ns() : origin_ns);
	tracer->samples = sampler_start(tracer->main->sampler);
	if (tracer->samples) {
		supervise(tracer);
	} else {
		channel_send_note(services->channel, NOTE_OTHER,
				  "Sampling ended: no thread could be started.");
		schedule_end(services->schedule, now_ns());
	}
	tracer->mailbox->closed = true;
	sem_post(&tracer->mailbox->answered);
	main_sampler_finish(tracer->main);

	uint64_t ended_ns = schedule_ended_ns(services->schedule);

	budget_report(services->budget, services->channel, ended_ns - origin_ns);
	channel_send(services->channel,
		     &(struct capture_event){ .kind = CAPTURE_EVENT_ENDED,
					      .time_ns = ended_ns,
					      .totals = budget_totals(services->budget) },
		     NULL, 0);
	channel_drain(services->channel, -1);
}

/* The files that the command's processes have mapped are no longer ours to hold. */
static void see_command_out(struct tracer *tracer)
{
	struct capture_event event = { .kind = CAPTURE_EVENT_EXITED };
	struct pollfd watched[] = { { .fd = tracer->child_fd, .events = POLLIN },
				    { .fd = tracer->socket } };

	close_from(MAX(tracer->socket, tracer->child_fd) + 1);
	while (!command_is_over(tracer, &event.status))
		if (poll(watched, G_N_ELEMENTS(watched), -1) < 0 || watched[1].revents)
			return;
	channel_send(tracer->services.channel, &event, NULL, 0);
	channel_drain(tracer->services.channel, -1);
}

/* Nothing is freed: the process ends when this returns. */
void tracer_main(const struct capture_options *options, int socket, struct tracer_mailbox *mailbox)
{
	struct tracer *tracer = g_new0(struct tracer, 1);
	bool dumps = options->schedule == CAPTURE_DUMP;

	tracer->socket = socket;
	tracer->mailbox = mailbox;
	tracer->answer.kind = CAPTURE_EVENT_STARTED;
	tracer->services = (struct services){
		.options = options,
		.self = getpid(),
		.front_end = getppid(),
		.front_end_group = getpgrp(),
		.spares_young_processes = &tracer->spares_young_processes,
		.ring_refused_ns = &tracer->ring_refused_ns,
		.channel = channel_new(socket, dumps ? MAX_DUMP_BACKLOG_BYTES : MAX_BACKLOG_BYTES,
				       options),
	};

	bool started = start(tracer);

	if (started)
		tracer->answer.start.origin_ns = now_ns();
	channel_answer(tracer->services.channel, &tracer->answer, tracer->message ?: "");
	if (started)
		sample(tracer);
	if (started && tracer->services.command)
		see_command_out(tracer);
}
