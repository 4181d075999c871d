/* Creates a recording's file without ever destroying an earlier one. */
#include "cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE_MODE 0600

char *cli_expand_path(const char *pattern)
{
	GString *path = g_string_new(NULL);

	for (const char *p = pattern; *p; p++) {
		switch (*p == '%' ? p[1] : '\0') {
		case 'r':
			g_string_append_printf(path, "%d", MAX(proc_mpi_rank(getpid()), 0));
			break;
		case 'h':
			g_string_append(path, g_get_host_name());
			break;
		case 'p':
			g_string_append_printf(path, "%d", getpid());
			break;
		case '%':
			g_string_append_c(path, '%');
			break;
		default:
			g_string_append_c(path, *p);
			continue;
		}
		p++;
	}
	return g_string_free(path, FALSE);
}

static bool fail(const char *action, const char *path, GError **error)
{
	g_set_error(error, STACKTALLY_ERROR, 0, "cannot %s %s: %s", action, path,
		    g_strerror(errno));
	return false;
}

static bool take_standard_output(struct cli_output *output, GError **error)
{
	if (isatty(STDOUT_FILENO)) {
		g_set_error(
			error, STACKTALLY_ERROR, 0,
			"will not write a recording to a terminal\n  Redirect it, or use -o FILE.");
		return false;
	}
	output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return (output->fd >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) ||
	       fail("write to", "standard output", error);
}

bool cli_output_open(struct cli_output *output, const char *path, GError **error)
{
	struct stat old;

	*output = (struct cli_output){ .fd = -1, .path = g_strdup(path) };
	if (g_str_equal(path, "-"))
		return take_standard_output(output, error);

	/* A device, a FIFO or an empty file holds nothing to lose. */
	if (stat(path, &old) == 0 && (!S_ISREG(old.st_mode) || old.st_size == 0)) {
		output->fd = open(path, O_WRONLY | O_CLOEXEC);
		if (output->fd >= 0 && S_ISREG(old.st_mode))
			fchmod(output->fd, PRIVATE_MODE);
	} else {
		g_autofree char *temporary = g_strconcat(path, ".XXXXXX", NULL);

		output->fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, PRIVATE_MODE);
		if (output->fd >= 0)
			output->temporary = g_steal_pointer(&temporary);
	}
	return output->fd >= 0 || fail("write", path, error);
}

static bool exists(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0;
}

static bool move_aside(const char *path, GError **error)
{
	g_autofree char *aside = g_strconcat(path, ".old", NULL);

	for (unsigned number = 2; exists(aside); number++) {
		g_free(aside);
		aside = g_strdup_printf("%s.old.%u", path, number);
	}
	if (rename(path, aside) != 0)
		return fail("move aside", path, error);
	cli_warn("the earlier %s is now %s", path, aside);
	return true;
}

bool cli_output_commit(struct cli_output *output, GError **error)
{
	if (!output->temporary)
		return true;
	if (exists(output->path) && !move_aside(output->path, error))
		return false;
	if (rename(output->temporary, output->path) != 0)
		return fail("write", output->path, error);
	g_clear_pointer(&output->temporary, g_free);
	return true;
}

bool cli_output_close(struct cli_output *output, GError **error)
{
	/* A network file system may report a failed write only now. */
	bool closed =
		output->fd < 0 || close(output->fd) == 0 || fail("write", output->path, error);

	if (output->temporary)
		unlink(output->temporary);
	g_free(output->temporary);
	g_free(output->path);
	*output = (struct cli_output){ .fd = -1 };
	return closed;
}
