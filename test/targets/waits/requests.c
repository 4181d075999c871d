/*
 * Usage: requests popen|exec|connect|pace|sync
 *
 * Repeats one kind of short wait, which is never quite the same twice.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static char data[1 << 20];

static NOINLINE void fetch(void)
{
	FILE *answer = popen("sleep 0.08; echo 42", "r"); /* NOLINT */

	if (!fgets(data, sizeof(data), answer))
		abort();
	pclose(answer);
}

static NOINLINE void run_helper(void)
{
	pid_t pid = fork();

	if (pid == 0) {
		execlp("sleep", "sleep", "0.05", NULL);
		abort();
	}
	if (waitpid(pid, NULL, 0) != pid)
		abort();
}

static NOINLINE void ask_server(void)
{
	static struct sockaddr_in address;
	static int server;
	struct sockaddr *any = (struct sockaddr *)&address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (!server) {
		address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
		server = socket(AF_INET, SOCK_STREAM, 0);
		if (bind(server, any, sizeof(address)) || listen(server, 1) ||
		    getsockname(server, any, &(socklen_t){ sizeof(address) }))
			abort();
	}
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, 100000 },
		   sizeof(struct timeval));
	if (connect(fd, any, sizeof(address)) || read(fd, data, 1) != -1)
		abort();
	close(accept(server, NULL, NULL));
	close(fd);
}

static NOINLINE void pace(void)
{
	static long nanoseconds = 2000001;

	if (nanosleep(&(struct timespec){ 0, nanoseconds += 1000 }, NULL))
		abort();
}

static NOINLINE void save(void)
{
	int fd = open("journal", O_CREAT | O_WRONLY, 0600);

	if (write(fd, data, sizeof(data)) < 0 || fsync(fd))
		abort();
	close(fd);
}

int main(int argc, char **argv)
{
	const char *mode = argv[argc - 1];

	puts("ready");
	fflush(stdout);
	for (;;) {
		if (strcmp(mode, "popen") == 0)
			fetch();
		else if (strcmp(mode, "exec") == 0)
			run_helper();
		else if (strcmp(mode, "connect") == 0)
			ask_server();
		else if (strcmp(mode, "pace") == 0)
			pace();
		else
			save();
	}
}
