/* Starts the command as the front end's own child would be, and cuts the tracer loose. */
#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

struct inherited {
	sigset_t mask;
	struct sigaction child_action;
};

/* The tracer ends with the front end, and must not be stopped or ended while it holds a thread. */
static void take_signals(struct inherited *inherited)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &inherited->mask);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &inherited->child_action);
}

G_NORETURN static void run_command(char **command, const struct inherited *inherited, int link)
{
	char go;

	if (read(link, &go, 1) != 1)
		_exit(CAPTURE_CANNOT_EXECUTE);
	sigaction(SIGCHLD, &inherited->child_action, NULL);
	sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
	execvp(command[0], command);

	int cause = errno;

	send(link, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(CAPTURE_CANNOT_EXECUTE);
}

/* Returns 0 once the command runs, or an errno. */
static int start_command(struct tracer *tracer, const struct inherited *inherited)
{
	int link[2], cause = 0;

	/* Yama lets only an ancestor trace, so orphans must come to us. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) != 0 ||
	    (tracer->command = fork()) < 0)
		return errno;
	if (tracer->command == 0) {
		close(link[0]);
		run_command(tracer->options->command, inherited, link[1]);
	}
	close(link[1]);

	/* The command stays in the front end's process group. With its parent in another session,
	 * that group is orphaned, or not, just as it was. */
	setsid();
	gate_close(tracer);
	if (send(link[0], "", 1, MSG_NOSIGNAL) != 1)
		cause = errno;
	gate_run_loader(tracer);
	if (read(link[0], &cause, sizeof(cause)) < 0)
		cause = errno;
	close(link[0]);
	return cause;
}

/* A pipe that the tracer held open would not end when the front end or the command closes it. */
static void close_inherited_descriptors(int socket)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++)
		if (fd != socket)
			dup2(null, fd);
	for (int fd = STDERR_FILENO + 1; fd < socket; fd++)
		close(fd);
	closefrom(MAX(socket, STDERR_FILENO) + 1);
}

bool launch(struct tracer *tracer, GError **error)
{
	char **command = tracer->options->command;
	struct inherited inherited;
	int cause = 0;

	take_signals(&inherited);
	if (command)
		cause = start_command(tracer, &inherited);
	else
		setsid();
	if (cause) {
		g_set_error(error, STACKTALLY_ERROR,
			    cause == ENOENT ? CAPTURE_NOT_FOUND : CAPTURE_CANNOT_EXECUTE,
			    "cannot run %s: %s", command[0], g_strerror(cause));
		return false;
	}
	close_inherited_descriptors(tracer->channel.fd);
	return true;
}
