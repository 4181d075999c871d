/* A cyclic scheduler: every 10 ms it exchanges data on the bus and steps each model once. */
#include "bus.h"
#include "model.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/sem.h>

typedef double (*step_function)(long frame);

static step_function load_model(const char *file)
{
	char *path = path_beside_program(file);
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		fprintf(stderr, "worker: %s\n", dlerror());
		exit(1);
	}
	free(path);
	((void (*)(void))dlsym(library, "model_init"))();
	return (step_function)dlsym(library, "model_step");
}

/* Returns how often the wait was broken off, which nothing in this application does. */
static DISTINCT long bus_lock(struct bus *bus)
{
	struct sembuf take = { .sem_op = -1, .sem_flg = SEM_UNDO };
	long failures = 0;

	for (; semop(bus->semaphore, &take, 1) < 0; failures++)
		if (errno != EINTR)
			die("semop");
	return failures;
}

static DISTINCT void bus_unlock(struct bus *bus)
{
	struct sembuf release = { .sem_op = 1, .sem_flg = SEM_UNDO };

	if (semop(bus->semaphore, &release, 1) < 0)
		die("semop");
}

static DISTINCT void bus_publish(struct bus *bus, double output)
{
	for (int i = 0; i < HISTORY; i++)
		output = bus->history[i] = 0.5 * (bus->history[i] + output);
}

static DISTINCT double step_model(step_function step, long frame, struct cost *cost)
{
	int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	double output = step(frame);
	int64_t wall_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	cost->cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	cost->wall_ns += wall_ns;
	cost->calls++;
	cost->overruns += wall_ns > FRAME_NS;
	if (wall_ns > cost->longest_ns)
		cost->longest_ns = wall_ns;
	return output;
}

/* Frames begin at multiples of FRAME_NS in every worker. One that is missed is left out. */
static DISTINCT void wait_for_frame(void)
{
	int64_t next_ns = (clock_ns(CLOCK_MONOTONIC) / FRAME_NS + 1) * FRAME_NS;
	struct timespec next = { next_ns / 1000000000, next_ns % 1000000000 };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL) == EINTR)
		;
}

static DISTINCT void run_frames(struct bus *bus, const step_function *steps,
				struct worker_account *account)
{
	double output = 1;

	for (long frame = 0; !bus->stopping; frame++) {
		wait_for_frame();
		account->failed_waits += bus_lock(bus);
		bus_publish(bus, output);
		bus_unlock(bus);

		output = 1;
		for (int m = 0; m < MODELS; m++)
			output += step_model(steps[m], frame, &account->models[m]);
		account->whole.calls++;
	}
}

int main(int argc, char **argv)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	struct worker_account *account;
	step_function steps[MODELS];
	struct bus *bus;

	if (argc != 3) {
		fputs("worker: start the launcher instead\n", stderr);
		return 2;
	}
	bus = mmap(NULL, sizeof(*bus), PROT_READ | PROT_WRITE, MAP_SHARED, atoi(argv[2]), 0);
	if (bus == MAP_FAILED)
		die("shared memory");
	account = &bus->accounts[atoi(argv[1])];
	for (int m = 0; m < MODELS; m++)
		steps[m] = load_model(model_files[m]);
	dup2(STDERR_FILENO, STDOUT_FILENO);

	run_frames(bus, steps, account);
	account->whole.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	account->whole.wall_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	return 0;
}
