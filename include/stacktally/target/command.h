/* A command that the tracer process launches, and is the parent of. */
#pragma once

#include <glib.h>
#include <signal.h>
#include <stacktally/target/aside.h>
#include <stdbool.h>
#include <stdint.h>

struct command;

struct command_options {
	char **words;
	sigset_t mask; /* these two are as the front end had them */
	struct sigaction child_action;
	bool adopts_orphans; /* Yama lets only an ancestor trace */
	bool held;	     /* it is to be held once its libraries are mapped, if that is safe */
};

/* Starts it as the front end's own child would be, and moves the caller to a new session. Sets
 * errno on failure. */
struct command *command_start(const struct command_options *options);
pid_t command_pid(const struct command *command);

/* The tracer's death just lets a held command go. Only the pthread that started it can release it,
 * or have it make a call. */
bool command_is_held(const struct command *command);
void command_release(struct command *command);

/* It stays held, unless a signal comes for it. */
void command_call_aside(struct command *command, struct aside *aside);

/* Reaps the command, or the calling pthread's child or tracee, if it has exited. `command` may be
 * NULL. Any pthread may call it. */
bool command_reap(struct command *command, pid_t tid);

/* The same for one that the caller's own waitpid() has reaped. */
void command_note_exit(struct command *command, pid_t tid, int status);

/* Reaps the command and its orphans, if they have exited. False while it runs. `cpu_ns` includes
 * the children that it reaped. */
bool command_has_ended(struct command *command, int *status, uint64_t *cpu_ns);
