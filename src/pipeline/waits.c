/* Puts a wait into words. Equal words are one row, so they leave out what differs every time. */
#include "naming.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

/* Threads that wait for the same thing share an answer, for no longer than a sample is old. */
#define ANSWER_AGE_US 10000

/* A child that has not called exec by this age is a worker, not a command on its way. */
#define EXEC_AGE_S 0.05

static void free_answer(void *data)
{
	struct wait_answer *answer = data;

	g_string_free(answer->text, TRUE);
	g_free(answer->peer_name);
	g_free(answer);
}

struct wait_namer *wait_namer_new(void)
{
	struct wait_namer *namer = g_new0(struct wait_namer, 1);

	namer->finder = proc_finder_new();
	namer->primitives = g_hash_table_new(NULL, NULL);
	namer->sharers = g_hash_table_new(NULL, NULL);
	namer->answers = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
					       (GDestroyNotify)g_bytes_unref, free_answer);
	return namer;
}

void wait_namer_free(struct wait_namer *namer)
{
	if (!namer)
		return;
	proc_finder_free(namer->finder);
	g_hash_table_unref(namer->primitives);
	g_hash_table_unref(namer->sharers);
	g_hash_table_unref(namer->answers);
	proc_maps_close(namer->maps);
	g_free(namer);
}

void wait_namer_be_exact(struct wait_namer *namer)
{
	namer->exact = true;
}

static const char *call_name(const struct proc_wait *wait)
{
	const struct arch_syscall *row = arch_syscall_find(&wait->call);

	return row ? row->name : "";
}

/* ---- Processes at the other end ---- */

static bool is_about_to_exec(const struct proc_stat *stat, const char *command)
{
	struct timespec now;

	if (!stat->forked)
		return false;
	clock_gettime(CLOCK_BOOTTIME, &now);

	double age_s = (double)now.tv_sec + (double)now.tv_nsec / 1e9 -
		       (double)stat->start_ticks / (double)sysconf(_SC_CLK_TCK);
	g_autofree char *inherited = age_s < EXEC_AGE_S ? proc_command(stat->parent) : NULL;

	return g_strcmp0(command, inherited) == 0;
}

/* popen() and system() go through a shell, which may or may not have become the command yet. */
static const char *skip_shell(const char *command)
{
	static const char *const shells[] = { "sh -c -- ", "sh -c ", "/bin/sh -c " };

	for (size_t i = 0; i < G_N_ELEMENTS(shells); i++)
		if (g_str_has_prefix(command, shells[i]))
			return command + strlen(shells[i]);
	return command;
}

static void name_process(struct wait_answer *answer, pid_t pid)
{
	struct proc_stat stat;

	answer->peer_id = pid;
	/* In this order, so that an exec in between cannot pass the parent's command for its own.
	 */
	if (!proc_stat(pid, pid, &stat))
		return;

	g_autofree char *command = proc_command(pid);

	if (!is_about_to_exec(&stat, command))
		answer->peer_name = g_strdup(skip_shell(command));
}

static void name_peer(struct wait_answer *answer, const char *preposition, pid_t pid)
{
	if (!pid)
		return;
	g_string_append_printf(answer->text, " %s", preposition);
	name_process(answer, pid);
}

static bool is_threaded(const struct wait_site *site)
{
	struct proc_stat stat;

	return proc_stat(site->pid, site->tid, &stat) && stat.threads > 1;
}

/* A wait for any child also takes those that other threads started. */
static bool others_have_children(const struct wait_site *site)
{
	const guint max_threads = 64;
	g_autoptr(GArray) threads = is_threaded(site) ? proc_threads(site->pid) : NULL;

	for (guint i = 0; threads && i < threads->len; i++) {
		pid_t tid = g_array_index(threads, pid_t, i);
		char text[2];

		if (i == max_threads || (tid != site->tid && proc_read(site->pid, tid, "children",
								       text, sizeof(text)) > 0))
			return true;
	}
	return false;
}

static void describe_child(const struct wait_site *site, struct wait_answer *answer)
{
	const struct proc_wait *wait = site->wait;

	answer->kind = PROC_WAIT_CHILD;
	if (wait->child <= 0 || wait->several || (!wait->chosen && others_have_children(site))) {
		g_string_append(answer->text,
				wait->chosen ? "waiting for a child" : "waiting for any child");
		return;
	}
	g_string_append(answer->text, "waiting for child");
	name_process(answer, wait->child);
}

/* ---- Descriptors ---- */

static void append_end(const struct wait_namer *namer, GString *text,
		       const struct proc_socket_end *end)
{
	g_string_append(text, end->address);
	if (end->passing && !namer->exact)
		g_string_append(text, ":*");
	else if (end->port)
		g_string_append_printf(text, ":%u", end->port);
}

static void append_socket(const struct wait_namer *namer, GString *text,
			  const struct proc_object *object)
{
	bool local = object->local.address[0], remote = object->remote.address[0];

	if (!local && !remote)
		g_string_append(text, "a ");
	if (object->protocol)
		g_string_append_printf(text, "%s ", object->protocol);
	g_string_append(text, local || remote ? "socket " : "socket");
	append_end(namer, text, &object->local);
	if (local && remote)
		g_string_append(text, " <-> ");
	append_end(namer, text, &object->remote);
}

/* Such as "anon_inode:[eventfd]" and "anon_inode:inotify". */
static void append_special(GString *text, const char *link)
{
	const char *colon = strchr(link, ':');
	const char *name = colon ? colon + 1 + (colon[1] == '[') : link;

	if (*name)
		g_string_append_len(text, name, (gssize)strcspn(name, "]"));
	else
		g_string_append(text, "a descriptor");
}

static void describe_descriptor(struct wait_namer *namer, const struct wait_site *site,
				const char *verb, struct wait_answer *answer)
{
	const struct proc_wait *wait = site->wait;
	struct proc_object object;

	proc_find_object(namer->finder, site->pid, site->tid, wait, &object);
	g_string_append_printf(answer->text, "%s ", verb);
	switch (object.kind) {
	case PROC_OBJECT_PIPE_IN:
	case PROC_OBJECT_PIPE_OUT:
		answer->kind = PROC_WAIT_PIPE;
		if (wait->path[0] == '/')
			g_string_append_printf(answer->text, "FIFO %s", wait->path);
		else
			g_string_append(answer->text, "a pipe");
		name_peer(answer, object.kind == PROC_OBJECT_PIPE_IN ? "from" : "to", object.peer);
		break;
	case PROC_OBJECT_SOCKET:
		answer->kind = PROC_WAIT_SOCKET;
		append_socket(namer, answer->text, &object);
		name_peer(answer, "with", object.peer);
		break;
	case PROC_OBJECT_FILE:
		answer->kind = PROC_WAIT_FILE;
		g_string_append(answer->text, wait->path);
		break;
	case PROC_OBJECT_OTHER:
		answer->kind = PROC_WAIT_EVENTS;
		append_special(answer->text, wait->path);
		break;
	}
}

static void describe_poll(struct wait_namer *namer, const struct wait_site *site,
			  struct wait_answer *answer)
{
	if (!site->wait->several) {
		describe_descriptor(namer, site, "polling", answer);
		return;
	}
	describe_descriptor(namer, site, "polling several descriptors, among them", answer);
	answer->kind = PROC_WAIT_EVENTS;
}

/* ---- Sleeps ---- */

/* A round length was written into the program. Any other was computed, and will differ. */
static void describe_sleep(const struct wait_namer *namer, uint64_t sleep_ns,
			   struct wait_answer *answer)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	uint64_t digits = sleep_ns, unit_ns = 1, decade = 1;
	size_t unit = 0;

	answer->kind = PROC_WAIT_SLEEP;
	g_string_append(answer->text, "sleeping");
	if (!sleep_ns)
		return;
	while (digits % 10 == 0)
		digits /= 10;
	for (; unit + 1 < G_N_ELEMENTS(units) && sleep_ns / unit_ns >= 1000; unit++)
		unit_ns *= 1000;
	while (decade * 10 <= sleep_ns / unit_ns)
		decade *= 10;
	if (digits < 100 || sleep_ns % 1000000000 == 0 || namer->exact)
		g_string_append_printf(answer->text, " %.10g %s",
				       (double)sleep_ns / (double)unit_ns, units[unit]);
	else
		g_string_append_printf(answer->text, " %.0f to %.0f %s", (double)decade,
				       (double)decade * 10, units[unit]);
}

/* ---- Any wait ---- */

static void say(struct wait_answer *answer, enum proc_wait_kind kind, const char *text)
{
	answer->kind = kind;
	g_string_append(answer->text, text);
}

static void describe_other(const struct proc_wait *wait, struct wait_answer *answer)
{
	if (*call_name(wait))
		g_string_append_printf(answer->text, "in %s", call_name(wait));
	else
		g_string_append_printf(answer->text, "in system call %ld", wait->call.number);
}

static void describe_call(struct wait_namer *namer, const struct wait_site *site,
			  struct wait_answer *answer)
{
	static const char *const verbs[] = {
		[ARCH_WAIT_READ] = "reading",	     [ARCH_WAIT_WRITE] = "writing",
		[ARCH_WAIT_ACCEPT] = "accepting on", [ARCH_WAIT_CONNECT] = "connecting",
		[ARCH_WAIT_SYNC] = "flushing",	     [ARCH_WAIT_FILE_LOCK] = "locking",
	};
	const struct proc_wait *wait = site->wait;
	g_autofree char *verb = NULL;

	switch (wait->what) {
	case ARCH_WAIT_READ:
	case ARCH_WAIT_WRITE:
	case ARCH_WAIT_ACCEPT:
	case ARCH_WAIT_CONNECT:
	case ARCH_WAIT_SYNC:
	case ARCH_WAIT_FILE_LOCK:
		describe_descriptor(namer, site, verbs[wait->what], answer);
		break;
	case ARCH_WAIT_DEVICE:
		verb = g_strdup_printf("in %s on", call_name(wait));
		describe_descriptor(namer, site, verb, answer);
		break;
	case ARCH_WAIT_POLL:
	case ARCH_WAIT_SELECT:
		describe_poll(namer, site, answer);
		break;
	case ARCH_WAIT_EPOLL:
		say(answer, PROC_WAIT_EVENTS, "waiting for epoll events");
		break;
	case ARCH_WAIT_ASYNC_IO:
		say(answer, PROC_WAIT_EVENTS, "waiting for asynchronous I/O");
		break;
	case ARCH_WAIT_PATH:
		answer->kind = PROC_WAIT_FILE;
		g_string_append_printf(answer->text, "in %s%s%s", call_name(wait),
				       wait->path[0] ? " of " : "", wait->path);
		break;
	case ARCH_WAIT_CHILD:
	case ARCH_WAIT_CHILD_ID:
		describe_child(site, answer);
		break;
	case ARCH_WAIT_SPAWN:
		say(answer, PROC_WAIT_CHILD, "starting a child");
		break;
	case ARCH_WAIT_FUTEX:
		futex_describe(namer, site, answer);
		break;
	case ARCH_WAIT_SEMAPHORE:
		say(answer, PROC_WAIT_SEMAPHORE, "System V semaphore");
		g_string_append_printf(answer->text, " %d", (int)wait->call.arg[0]);
		if (wait->semaphore)
			g_string_append_printf(answer->text, "[%u]", wait->semaphore);
		break;
	case ARCH_WAIT_MESSAGE:
		g_string_append_printf(answer->text, "System V message queue %d",
				       (int)wait->call.arg[0]);
		break;
	case ARCH_WAIT_SIGNAL:
		say(answer, PROC_WAIT_SIGNAL, "waiting for a signal");
		break;
	case ARCH_WAIT_SLEEP:
		describe_sleep(namer, wait->sleep_ns, answer);
		break;
	case ARCH_WAIT_OTHER:
		describe_other(wait, answer);
		break;
	}
}

static void describe(struct wait_namer *namer, const struct wait_site *site,
		     struct wait_answer *answer)
{
	const struct proc_wait *wait = site->wait;

	if (wait->state == 'T')
		say(answer, PROC_WAIT_STOPPED, "stopped by a signal");
	else if (wait->state == 't')
		say(answer, PROC_WAIT_STOPPED, "stopped by a debugger");
	else if (wait->frozen)
		say(answer, PROC_WAIT_STOPPED, "frozen");
	else if (wait->call.number < 0)
		say(answer, PROC_WAIT_PAGE_FAULT, "page fault");
	else
		describe_call(namer, site, answer);

	/* A sleep on a file that no signal can end is the kernel waiting for its storage. */
	if (wait->state == 'D' && answer->kind == PROC_WAIT_FILE &&
	    !g_str_has_prefix(wait->path, "/dev/tty") &&
	    !g_str_has_prefix(wait->path, "/dev/pts/")) {
		answer->kind = PROC_WAIT_DISK;
		g_string_prepend(answer->text, "disk: ");
	} else if (wait->state == 'D' && namer->exact) {
		g_string_prepend(answer->text, "(uninterruptible) ");
	}
}

/* All that an answer depends on. */
static GBytes *key_of(const struct wait_site *site)
{
	const struct proc_wait *wait = site->wait;
	bool futex = wait->what == ARCH_WAIT_FUTEX;
	bool any_child = wait->what == ARCH_WAIT_CHILD || wait->what == ARCH_WAIT_CHILD_ID;
	const struct unwind_stack *stack = site->stack;
	uint64_t callers = 0;

	for (size_t i = 0; futex && i < MIN(stack->count, FUTEX_FRAMES); i++)
		callers = callers * 1000003 + stack->frames[i].address;

	const uint64_t numbers[] = {
		any_child ? site->tid : site->pid,
		wait->call.number,
		wait->what == ARCH_WAIT_POLL ? 0 : wait->call.arg[0],
		futex ? wait->call.arg[1] : 0,
		futex ? (uint32_t)wait->call.arg[2] : 0,
		futex && wait->call.arg[3],
		wait->state,
		callers,
	};
	const size_t observed = offsetof(struct proc_wait, frozen);
	GByteArray *key = g_byte_array_sized_new(sizeof(numbers) + sizeof(*wait));

	g_byte_array_append(key, (const guint8 *)numbers, sizeof(numbers));
	g_byte_array_append(key, (const guint8 *)wait + observed, sizeof(*wait) - observed);
	return g_byte_array_free_to_bytes(key);
}

static void forget_old_answers(struct wait_namer *namer)
{
	int64_t now_us = g_get_monotonic_time();

	if (now_us < namer->answers_expire_us)
		return;
	g_hash_table_remove_all(namer->answers);
	g_clear_pointer(&namer->maps, proc_maps_close);
	namer->answers_expire_us = now_us + ANSWER_AGE_US;
}

void wait_namer_describe(struct wait_namer *namer, const struct wait_site *site,
			 struct profile_wait *out)
{
	g_autoptr(GBytes) key = key_of(site);

	forget_old_answers(namer);

	struct wait_answer *answer = g_hash_table_lookup(namer->answers, key);

	if (!answer) {
		answer = g_new0(struct wait_answer, 1);
		answer->text = g_string_new(NULL);
		describe(namer, site, answer);
		g_hash_table_insert(namer->answers, g_steal_pointer(&key), answer);
	}
	*out = (struct profile_wait){
		.kind = answer->kind,
		.call = answer->kind == PROC_WAIT_STOPPED ? "" : call_name(site->wait),
		.text = answer->text->str,
		.peer_id = answer->peer_id,
		.peer_name = answer->peer_name ? answer->peer_name : "",
	};
}
