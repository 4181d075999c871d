/* `host HOW LIBRARY [LIBRARY]` loads builds of plugin.c in one of many ways, and runs them. */
#include "target.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_LIBRARIES 1200

typedef void run_function(void);

static volatile int forever = 1;

static void check(int succeeded, const char *what)
{
	if (!succeeded) {
		perror(what);
		exit(1);
	}
}

static run_function *entry_of(void *library)
{
	check(library != NULL, dlerror());
	return (run_function *)dlsym(library, "plugin_run");
}

static run_function *load(const char *path)
{
	return entry_of(dlopen(path, RTLD_NOW));
}

FRAME static void run_first(run_function *run)
{
	run();
	STAY();
}

FRAME static void run_second(run_function *run)
{
	run();
	STAY();
}

FRAME static void run_for(void (*through)(run_function *), run_function *run, long ms)
{
	clock_t end = clock() + ms * CLOCKS_PER_SEC / 1000;

	while (clock() < end)
		through(run);
}

static run_function *load_from_memory(const char *path)
{
	int memory = memfd_create("plugin", 0);
	char link[64];
	run_function *run;

	sendfile(memory, open(path, O_RDONLY), NULL, 1 << 30);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", memory);
	run = load(link);
	close(memory);
	return run;
}

/* Two copies of the library and of libc, and a third of each that is only data. */
static void load_twice(const char *path, run_function **runs)
{
	Dl_info libc;

	dladdr(stdout, &libc);
	for (int i = 0; i < 2; i++)
		check(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE,
			   open(i ? path : libc.dli_fname, O_RDONLY), 0) != MAP_FAILED,
		      "mmap");
	runs[0] = load(path);
	runs[1] = entry_of(dlmopen(LM_ID_NEWLM, path, RTLD_NOW));
}

/* In namespaces of its own, the folder `real` appears in the place of the folder `decoy`. */
static void enter_namespaces(void)
{
	check(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID) == 0, "unshare");
	check(mount("real", "decoy", NULL, MS_BIND, NULL) == 0, "mount");
	if (fork() > 0) {
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
		wait(NULL);
		exit(0);
	}
}

FRAME static void alternate(char **paths, long ms)
{
	ready();
	for (int i = 0; forever; i = !i) {
		void *library = dlopen(paths[i], RTLD_NOW);

		run_for(i ? run_second : run_first, entry_of(library), ms);
		dlclose(library);
	}
}

/* The file keeps its inode, and with a third argument its mtime. It is loaded again so soon that
 * hardly a sample falls in between. */
FRAME static void overwrite(char **paths)
{
	ready();
	for (int i = 0; forever; i = !i) {
		int from = open(paths[i], O_RDONLY), to = creat("libplugin.so", 0700);

		sendfile(to, from, NULL, 1 << 30);
		if (paths[2])
			futimens(to, (struct timespec[]){ { 1, 0 }, { 1, 0 } });
		close(from);
		close(to);

		void *library = dlopen("./libplugin.so", RTLD_NOW);

		run_for(i ? run_second : run_first, entry_of(library), 150);
		dlclose(library);
	}
}

/* Each child loads the library, works for 20 ms and is gone. */
FRAME static void fork_children(const char *path)
{
	ready();
	while (forever) {
		if (fork() == 0) {
			run_for(run_first, load(path), 20);
			_exit(0);
		}
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	static run_function *runs[MAX_LIBRARIES];
	const char *how = argv[1];
	int count = 1;

	check(argc > 2 && argc - 2 <= MAX_LIBRARIES, "usage");
	if (strcmp(how, "namespaces") == 0)
		enter_namespaces();
	if (strcmp(how, "alternate") == 0) {
		alternate(argv + 2, 3);
	} else if (strcmp(how, "alternate-in-a-crowd") == 0) {
		for (int i = 0; i < 2000; i++)
			check(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED,
			      "mmap");
		alternate(argv + 2, 250);
	} else if (strcmp(how, "overwrite") == 0) {
		overwrite(argv + 2);
	} else if (strcmp(how, "children") == 0) {
		fork_children(argv[2]);
	} else if (strcmp(how, "memfd") == 0) {
		runs[0] = load_from_memory(argv[2]);
	} else if (strcmp(how, "twice") == 0) {
		load_twice(argv[2], runs);
		count = 2;
	} else {
		for (count = 0; count < argc - 2; count++)
			runs[count] = load(argv[2 + count]);
	}
	if (strcmp(how, "chroot") == 0)
		check(unshare(CLONE_NEWUSER) == 0 && chroot("decoy") == 0, "chroot");
	ready();
	while (forever)
		for (int i = 0; i < count; i++)
			(i ? run_second : run_first)(runs[i]);
	return 0;
}
