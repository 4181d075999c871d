/* The tracer: the only code that acts on a target. */
#pragma once

#include <stacktally/proc.h>

/* Bytes copied from the target's address `start`. */
struct stack_region {
	uint64_t start;
	size_t size;
	const uint8_t *bytes;
};

/* A thread at one instant. The first region begins at the red zone, or at SP if the source cannot
 * copy that. The second is empty unless a signal frame leads to another stack. */
struct snapshot {
	struct arch_regs regs;
	struct stack_region regions[2];
};

enum capture_mode {
	CAPTURE_AUTO,
	CAPTURE_PTRACE,
	CAPTURE_NO_STOP,
};

enum capture_family {
	CAPTURE_DESCENDANTS,
	CAPTURE_NO_CHILDREN,
};

enum capture_schedule {
	CAPTURE_RANDOM, /* sample at a mean of `rate_hz` */
	CAPTURE_CENSUS, /* look at every thread `rounds` times, 1 / `rate_hz` apart, then end */
};

struct capture_options {
	const pid_t *pids;
	size_t pid_count;
	char **command; /* launched if not NULL */
	enum capture_family family;
	enum capture_mode mode;
	enum capture_schedule schedule;
	double rate_hz;
	unsigned rounds;
	uint64_t duration_ns; /* 0: no limit */
	size_t max_stack_bytes;
	double budget; /* the share of a thread's time that stops may take */
};
