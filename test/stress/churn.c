/* Usage: churn MODEL.so
 *
 * For ever starts threads and processes, and loads new copies of a model and unloads them. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define STEPS 40

static void *run_model(void *library)
{
	double (*step)(long) = (double (*)(long))dlsym(library, "model_step");

	for (long frame = 0; frame < STEPS; frame++)
		step(frame);
	return NULL;
}

/* Each copy has a name and an inode of its own. */
static void *load_copy(int model, long number)
{
	char path[32];

	snprintf(path, sizeof(path), "./model-%ld.so", number);

	int copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);

	sendfile(copy, model, &(off_t){ 0 }, 1 << 30);
	close(copy);

	void *library = dlopen(path, RTLD_NOW);

	unlink(path);
	return library;
}

int main(int argc, char **argv)
{
	int model = argc == 2 ? open(argv[1], O_RDONLY) : -1;

	puts("ready");
	fflush(stdout);
	for (long round = 0;; round++) {
		void *library = load_copy(model, round);
		char command[64];
		pthread_t thread;

		snprintf(command, sizeof(command), "sleep 0.02; echo %ld", round);

		FILE *child = popen(command, "r");

		if (!library || !child || pthread_create(&thread, NULL, run_model, library) != 0)
			return 1;
		while (fgetc(child) != EOF)
			;
		pclose(child);
		pthread_join(thread, NULL);
		dlclose(library);
	}
}
