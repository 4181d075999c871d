/* The memory that the launcher and its workers share. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 2
#define MODELS 3
#define FRAME_NS 10000000
#define HISTORY 32768

static const char *const model_files[MODELS] = { "libaero.so", "libnav.so", "libthermo.so" };

struct cost {
	int64_t cpu_ns;
	int64_t wall_ns;
	int64_t longest_ns;
	long calls;
	long overruns; /* calls that took more than a whole frame */
};

struct worker_account {
	struct cost models[MODELS];
	struct cost whole;
	long failed_waits;
};

struct bus {
	int semaphore; /* guards `history` */
	atomic_bool stopping;
	double history[HISTORY];
	struct worker_account accounts[WORKERS];
};

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline _Noreturn void die(const char *what)
{
	perror(what);
	exit(1);
}

/* The path of a file in the running program's own folder. The caller frees it. */
static inline char *path_beside_program(const char *name)
{
	char *program = realpath("/proc/self/exe", NULL);
	char *path;

	if (!program)
		die("/proc/self/exe");
	*strrchr(program, '/') = '\0';
	if (asprintf(&path, "%s/%s", program, name) < 0)
		die(name);
	free(program);
	return path;
}
