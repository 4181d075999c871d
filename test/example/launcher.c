/*
 * Usage: launcher [SECONDS]
 *
 * Starts the workers, prints "ready", and lets them run for SECONDS or until SIGINT or SIGTERM.
 * Then prints, as one line of JSON, what each model cost by the workers' own clocks.
 */
#include "bus.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/wait.h>

static struct bus *bus_create(int memory)
{
	struct sembuf release = { .sem_op = 1 };
	struct bus *bus;

	if (ftruncate(memory, sizeof(*bus)) < 0)
		die("shared memory");
	bus = mmap(NULL, sizeof(*bus), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	if (bus == MAP_FAILED)
		die("shared memory");
	bus->semaphore = semget(IPC_PRIVATE, 1, 0600);
	if (bus->semaphore < 0 || semop(bus->semaphore, &release, 1) < 0)
		die("semaphore");
	return bus;
}

/* Returns once the worker has loaded its models, which it tells by closing its output. */
static pid_t start_worker(int index, int memory)
{
	char index_text[16], memory_text[16], byte;
	int loaded[2];
	pid_t pid;

	snprintf(index_text, sizeof(index_text), "%d", index);
	snprintf(memory_text, sizeof(memory_text), "%d", memory);
	if (pipe(loaded) < 0 || (pid = fork()) < 0)
		die("starting a worker");
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(loaded[1], STDOUT_FILENO);
		close(loaded[0]);
		close(loaded[1]);
		execl(path_beside_program("worker"), "worker", index_text, memory_text, NULL);
		die("worker");
	}
	close(loaded[1]);
	if (read(loaded[0], &byte, 1) < 0)
		die("waiting for a worker");
	close(loaded[0]);
	return pid;
}

static void wait_for_end(const sigset_t *endings, double seconds)
{
	int64_t end_ns = clock_ns(CLOCK_MONOTONIC) + (int64_t)(seconds * 1e9);
	int64_t left_ns;

	while ((left_ns = end_ns - clock_ns(CLOCK_MONOTONIC)) > 0) {
		struct timespec left = { left_ns / 1000000000, left_ns % 1000000000 };

		if (sigtimedwait(endings, NULL, &left) > 0 || errno != EINTR)
			return;
	}
}

static void cost_add(struct cost *sum, const struct cost *part)
{
	sum->cpu_ns += part->cpu_ns;
	sum->wall_ns += part->wall_ns;
	sum->calls += part->calls;
	sum->overruns += part->overruns;
	if (part->longest_ns > sum->longest_ns)
		sum->longest_ns = part->longest_ns;
}

static void print_costs(const struct bus *bus, const pid_t *workers)
{
	struct worker_account sum = { 0 };

	for (int w = 0; w < WORKERS; w++) {
		cost_add(&sum.whole, &bus->accounts[w].whole);
		sum.failed_waits += bus->accounts[w].failed_waits;
		for (int m = 0; m < MODELS; m++)
			cost_add(&sum.models[m], &bus->accounts[w].models[m]);
	}
	printf("{\"workers\": [%d, %d], \"frames\": %ld, \"cpu_s\": %.6f, \"wall_s\": %.6f, "
	       "\"failed_waits\": %ld, \"models\": {",
	       workers[0], workers[1], sum.whole.calls, sum.whole.cpu_ns / 1e9,
	       sum.whole.wall_ns / 1e9, sum.failed_waits);
	for (int m = 0; m < MODELS; m++) {
		const struct cost *cost = &sum.models[m];

		printf("%s\"%s\": {\"cpu_s\": %.6f, \"wall_s\": %.6f, \"calls\": %ld, "
		       "\"overruns\": %ld, \"max_s\": %.6f}",
		       m ? ", " : "", model_files[m], cost->cpu_ns / 1e9, cost->wall_ns / 1e9,
		       cost->calls, cost->overruns, cost->longest_ns / 1e9);
	}
	puts("}}");
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1e9;
	int memory = memfd_create("bus", 0);
	pid_t workers[WORKERS];
	bool failed = false;
	sigset_t endings;
	struct bus *bus;

	if (argc > 2 || !(seconds > 0 && seconds <= 1e9)) {
		fputs("usage: launcher [SECONDS]\n", stderr);
		return 2;
	}

	/* The workers inherit the mask, so Ctrl-C lets them finish their frame. */
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);

	bus = bus_create(memory);
	for (int w = 0; w < WORKERS; w++)
		workers[w] = start_worker(w, memory);
	puts("ready");
	fflush(stdout);

	wait_for_end(&endings, seconds);
	bus->stopping = true;
	for (int w = 0; w < WORKERS; w++) {
		int status;

		failed |= waitpid(workers[w], &status, 0) < 0 || status != 0;
	}
	semctl(bus->semaphore, 0, IPC_RMID);
	print_costs(bus, workers);
	return failed;
}
