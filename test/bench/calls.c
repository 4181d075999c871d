/*
 * Usage: calls [bare]
 *
 * Calls step() now and then, and prints the median time of a call in nanoseconds. With "bare" it
 * sets two breakpoints on itself that only count: the least that an entry and a return can cost.
 */
#include "../example/model.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CALLS 5000
#define PAUSE_NS 100000

static volatile int steps;

static DISTINCT void step(void)
{
	steps++;
}

static DISTINCT void second_hit(void)
{
}

static int64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void set_breakpoint(void (*function)(void))
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_BREAKPOINT,
					.bp_type = HW_BREAKPOINT_X,
					.bp_addr = (uintptr_t)function,
					.bp_len = sizeof(long),
					.exclude_kernel = 1,
					.exclude_hv = 1 };

	if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0) {
		perror("perf_event_open");
		exit(1);
	}
}

static int ascending(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

int main(int argc, char **argv __attribute__((unused)))
{
	static int64_t took_ns[CALLS];

	if (argc > 1) {
		set_breakpoint(step);
		set_breakpoint(second_hit);
	}
	for (int i = 0; i < CALLS; i++) {
		int64_t start_ns = now_ns();

		step();
		second_hit();
		took_ns[i] = now_ns() - start_ns;
		for (start_ns = now_ns(); now_ns() < start_ns + PAUSE_NS;)
			;
	}
	qsort(took_ns, CALLS, sizeof(*took_ns), ascending);
	printf("%lld\n", (long long)took_ns[CALLS / 2]);
	return 0;
}
