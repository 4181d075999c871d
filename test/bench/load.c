/*
 * Targets for the benchmarks. Each prints "ready", and a line of JSON on every SIGUSR1.
 *
 *   load deep          one thread spins 35 frames deep and times the gaps in its own running
 *   load parked N      N threads sleep
 *   load busy N        N threads count
 *   load libraries N   one thread calls in turn into ./0.so, ./1.so and so on
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define FRAMES 35
#define OTHER_FRAMES 5 /* three of the C library's, main() and watch_gaps() */
#define LEAST_GAP_TICKS 2000
#define MOST_GAPS (1 << 20)

struct gaps {
	size_t count;
	uint64_t ticks[MOST_GAPS];
};

struct counter {
	_Alignas(64) volatile uint64_t value;
};

static volatile sig_atomic_t asked;
static pthread_barrier_t started;

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void on_question(int signal)
{
	asked = signal;
}

static long voluntary_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

static int compare_ticks(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void print_gaps(const char *name, struct gaps *gaps, double us_per_tick)
{
	size_t median = gaps->count / 2, p99 = gaps->count * 99 / 100;
	double sum = 0;

	qsort(gaps->ticks, gaps->count, sizeof(gaps->ticks[0]), compare_ticks);
	for (size_t i = 0; i < gaps->count; i++)
		sum += gaps->ticks[i];
	printf("\"%s\": {\"count\": %zu, \"median_us\": %.2f, \"mean_us\": %.2f, \"p99_us\": %.2f}",
	       name, gaps->count, gaps->ticks[median] * us_per_tick,
	       gaps->count ? sum / gaps->count * us_per_tick : 0, gaps->ticks[p99] * us_per_tick);
	gaps->count = gaps->ticks[0] = 0;
}

/* This thread never sleeps, so a gap with a voluntary switch is a stop. Others are interrupts. */
__attribute__((noinline)) static void watch_gaps(void)
{
	static struct gaps stops, interrupts;
	long switches = voluntary_switches();
	double start_s = now_s(), us_per_tick;
	uint64_t start = __rdtsc(), last = start;

	while (!asked) {
		uint64_t now = __rdtsc();

		if (now - last > LEAST_GAP_TICKS) {
			long before = switches;
			struct gaps *gaps;

			switches = voluntary_switches();
			gaps = switches != before ? &stops : &interrupts;
			if (gaps->count < MOST_GAPS)
				gaps->ticks[gaps->count++] = now - last;

			/* Or the call above would pass for the next gap. */
			now = __rdtsc();
		}
		last = now;
	}
	us_per_tick = (now_s() - start_s) * 1e6 / (__rdtsc() - start);
	printf("{");
	print_gaps("stops", &stops, us_per_tick);
	printf(", ");
	print_gaps("interrupts", &interrupts, us_per_tick);
	asked = 0; /* the next question can follow the answer at once */
	puts("}");
}

__attribute__((noinline)) static void descend(int frames)
{
	volatile char locals[64] = { 0 };

	if (frames > 1)
		descend(frames - 1);
	else
		watch_gaps();
	locals[0]++;
}

static void *park(void *unused)
{
	pthread_barrier_wait(&started);
	pause();
	return unused;
}

static void *count(void *argument)
{
	struct counter *counter = argument;

	pthread_barrier_wait(&started);
	for (uint64_t state = 1; state; counter->value++)
		for (int i = 0; i < 1000; i++)
			state ^= state << 13, state ^= state >> 7, state ^= state << 17;
	return NULL;
}

static int run_threads(void *(*function)(void *), int threads)
{
	struct counter *counters = aligned_alloc(sizeof(*counters), threads * sizeof(*counters));
	pthread_attr_t small_stack;
	sigset_t question;
	pthread_t thread;

	sigemptyset(&question);
	sigaddset(&question, SIGUSR1);
	sigprocmask(SIG_BLOCK, &question, NULL);
	pthread_barrier_init(&started, NULL, threads + 1);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 128 << 10);
	for (int i = 0; i < threads; i++) {
		counters[i].value = 0;
		if (pthread_create(&thread, &small_stack, function, &counters[i]) != 0)
			return 1;
	}
	pthread_barrier_wait(&started);
	puts("ready");
	while (sigwaitinfo(&question, NULL) > 0) {
		double sum = 0;

		for (int i = 0; i < threads; i++)
			sum += counters[i].value;
		printf("{\"time_s\": %.6f, \"work\": %.0f, \"switches\": %ld}\n", now_s(), sum,
		       voluntary_switches());
	}
	return 1;
}

static int run_libraries(int libraries)
{
	double (*steps[libraries])(long);

	for (int i = 0; i < libraries; i++) {
		char path[32];
		void *library;

		snprintf(path, sizeof(path), "./%d.so", i);
		library = dlopen(path, RTLD_NOW);
		if (!library)
			return 1;
		steps[i] = (double (*)(long))dlsym(library, "model_step");
	}
	puts("ready");
	for (long call = 0;; call++)
		steps[call % libraries](0);
}

int main(int argc, char **argv)
{
	int number = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;

	setlinebuf(stdout);
	if (number > 0 && strcmp(argv[1], "libraries") == 0)
		return run_libraries(number);
	if (number > 0)
		return run_threads(strcmp(argv[1], "busy") == 0 ? count : park, number);
	signal(SIGUSR1, on_question);
	puts("ready");
	for (;;)
		descend(FRAMES - OTHER_FRAMES);
}
