/* stacktally doctor */
#include "cli.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stacktally/view.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define NEED_COUNT (PROC_ACCESS_PERF + 1)

struct doctor {
	struct view_output out;
	struct image_search search;
	int probed[NEED_COUNT]; /* the errno of each need on our own child */
	GHashTable *files;	/* those listed already */
	struct view_grid *libraries;
	struct image_contents all_have;
	bool refused;
};

static const char *const need_names[NEED_COUNT] = { "ptrace", "perf events" };

/* ---- Verdicts ---- */

static void print_lines(const struct doctor *doctor, enum view_style style, const char *message)
{
	g_auto(GStrv) lines = g_strsplit(message, "\n", -1);

	for (char **line = lines; *line; line++) {
		g_autofree char *text = profile_inert(g_strchug(*line));

		view_paragraph(&doctor->out, line == lines ? style : VIEW_PLAIN, "    %s", text);
	}
}

static void print_verdict(struct doctor *doctor, enum proc_access need, const char *refusal)
{
	enum view_style style = need == PROC_ACCESS_TRACE ? VIEW_RED : VIEW_YELLOW;

	view_print(&doctor->out, VIEW_PLAIN, "  %s: ", need_names[need]);
	view_print(&doctor->out, refusal ? style : VIEW_GREEN, refusal ? "denied" : "ok");
	fputc('\n', doctor->out.file);
	if (refusal)
		print_lines(doctor, style, refusal);
	doctor->refused |= refusal && need == PROC_ACCESS_TRACE;
}

/* ---- This machine ---- */

static void add_setting(struct view_grid *grid, const char *name, int value, const char *meaning)
{
	view_grid_cell(grid, VIEW_PLAIN, "  %s", name);
	if (value == PROC_SETTING_ABSENT)
		view_grid_cell(grid, VIEW_PLAIN, "%s", meaning);
	else
		view_grid_cell(grid, VIEW_PLAIN, "%d: %s", value, meaning);
}

static void print_settings(const struct doctor *doctor, const struct proc_host *host)
{
	static const char *const scopes[] = { "no restriction", "ptrace only on launched commands",
					      "ptrace only for root", "no ptrace at all" };
	struct view_grid *grid = view_grid_new();
	int yama = host->yama_scope, paranoid = host->perf_paranoid;

	view_grid_column(grid, "", VIEW_LEFT);
	view_grid_column(grid, "", VIEW_LEFT);
	add_setting(grid, "user id", (int)host->uid,
		    proc_host_traces_anyone(host)
			    ? "has CAP_SYS_PTRACE, so may sample any user's processes"
			    : "no CAP_SYS_PTRACE, so samples its own processes");
	add_setting(grid, "Yama ptrace_scope", yama,
		    yama == PROC_SETTING_ABSENT ? "not active" : scopes[CLAMP(yama, 0, 3)]);
	add_setting(grid, "perf_event_paranoid", paranoid,
		    paranoid == PROC_SETTING_ABSENT ? "no perf events in this kernel"
		    : paranoid > 2		    ? "perf events only for root"
		    : paranoid == 2		    ? "perf events see your own code"
						    : "perf events see kernel mode too");
	add_setting(grid, "seccomp", PROC_SETTING_ABSENT,
		    host->seccomp ? "a filter applies to stacktally" : "no filter");
	add_setting(grid, "hidepid", PROC_SETTING_ABSENT,
		    proc_hides_processes() ? "/proc hides other users' processes" : "off");
	view_grid_print(grid, &doctor->out);
}

static void examine_machine(struct doctor *doctor, const struct proc_host *host)
{
	view_print(&doctor->out, VIEW_BOLD, "THIS MACHINE\n");
	print_settings(doctor, host);
	view_print(&doctor->out, VIEW_BOLD, "\nA COMMAND THAT STACKTALLY LAUNCHES\n");
	for (enum proc_access need = 0; need < NEED_COUNT; need++) {
		g_autoptr(GError) error = NULL;

		doctor->probed[need] = cli_probe(need, &error);

		/* What comes before the cause names the child that stood in. */
		print_verdict(doctor, need, error ? strstr(error->message, ": ") + 2 : NULL);
	}
}

/* ---- Libraries ---- */

static void add_presence(struct view_grid *grid, bool present, const char *otherwise)
{
	view_grid_cell(grid, present ? VIEW_GREEN : VIEW_YELLOW, "%s", present ? "yes" : otherwise);
}

/* Takes over `fd`, which is -1 if the file cannot be had. */
static void add_library(struct doctor *doctor, int fd, const char *path)
{
	struct image *image = image_open(fd, path, IMAGE_FILE, &doctor->search);
	struct image_contents contents = image_contents(image);
	g_autofree char *name = profile_inert(path);

	add_presence(doctor->libraries, contents.unwind_tables, fd < 0 ? "unknown" : "no");
	add_presence(doctor->libraries, contents.symbols, fd < 0 ? "unknown" : "exported");
	add_presence(doctor->libraries, contents.lines, fd < 0 ? "unknown" : "no");
	view_grid_cell(doctor->libraries, VIEW_CYAN, "%s", name);
	doctor->all_have.unwind_tables &= contents.unwind_tables || fd < 0;
	doctor->all_have.symbols &= contents.symbols;
	doctor->all_have.lines &= contents.lines;
	image_unref(image);
}

static void add_libraries_of(struct doctor *doctor, pid_t pid)
{
	pid_t tid = proc_live_thread(pid);
	struct proc_maps *maps = proc_maps_open(pid, tid);
	struct proc_mapping mapping = { 0 };
	char path[PATH_MAX];
	struct stat status;

	while (maps && proc_maps_find(maps, PROC_MAPS_NEXT_CODE, mapping.end, &mapping, path)) {
		if (!mapping.inode ||
		    !g_hash_table_add(doctor->files,
				      g_strdup_printf("%jx %" PRIx64, (uintmax_t)mapping.device,
						      mapping.inode)))
			continue;

		int handle = proc_find_mapped_file(tid, &mapping, path, &status);

		add_library(doctor, handle < 0 ? -1 : proc_open_for_reading(handle), path);
		if (handle >= 0)
			close(handle);
	}
	proc_maps_close(maps);
}

static void print_libraries(struct doctor *doctor)
{
	const struct view_output *out = &doctor->out;

	if (g_hash_table_size(doctor->files))
		fputc('\n', out->file);
	view_grid_print(doctor->libraries, out);
	if (!doctor->all_have.unwind_tables)
		view_paragraph(
			out, VIEW_DIM, "%s",
			"Without unwind tables, stacks may be cut or guessed there. Build with -fasynchronous-unwind-tables.");
	if (!doctor->all_have.symbols || !doctor->all_have.lines)
		view_paragraph(
			out, VIEW_DIM, "%s",
			"Time per library needs neither symbols nor lines. For names and lines, build with -g, install the debug package, or give --debug-dir, even after recording. The C library's lines are read only from --debug-dir.");
}

/* ---- Targets ---- */

static char *refusal_of(const struct doctor *doctor, pid_t pid, enum proc_access need)
{
	g_autoptr(GError) error = NULL;

	if (proc_check_access(pid, need, &error) && doctor->probed[need])
		proc_explain_refusal(pid, need, doctor->probed[need], &error);
	return error ? g_strdup(error->message) : NULL;
}

enum kinship {
	KIN_NAMED,
	KIN_DESCENDANT,
};

static void examine_process(struct doctor *doctor, pid_t pid, enum kinship kinship)
{
	g_autofree char *tracing = refusal_of(doctor, pid, PROC_ACCESS_TRACE);
	g_autofree char *perf = refusal_of(doctor, pid, PROC_ACCESS_PERF);
	struct proc_stat stat = { 0 };

	/* A child that has ended is no part of the target. */
	if (kinship == KIN_DESCENDANT && !proc_live_thread(pid))
		return;
	proc_stat(pid, pid, &stat);

	g_autofree char *name = profile_inert(stat.name);

	view_print(&doctor->out, VIEW_BOLD, "\nPROCESS %d%s%s\n", pid, *name ? " " : "", name);
	print_verdict(doctor, PROC_ACCESS_TRACE, tracing);
	print_verdict(doctor, PROC_ACCESS_PERF,
		      perf && g_strcmp0(perf, tracing) == 0 ? "for the same reason" : perf);
	add_libraries_of(doctor, pid);
}

static void examine_processes(struct doctor *doctor, const struct capture_options *target)
{
	g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	g_array_append_vals(pids, target->pids, target->pid_count);
	for (guint i = 0; i < pids->len; i++) {
		pid_t pid = g_array_index(pids, pid_t, i);

		if (pid == getpid() || !g_hash_table_add(seen, GINT_TO_POINTER(pid)))
			continue;
		examine_process(doctor, pid, i < target->pid_count ? KIN_NAMED : KIN_DESCENDANT);
		if (target->family == CAPTURE_DESCENDANTS) {
			g_autoptr(GArray) children = proc_all_children(pid);

			g_array_append_vals(pids, children->data, children->len);
		}
	}
}

static const char *command_obstacle(const char *path, const struct proc_host *host)
{
	struct stat file;

	if (!path || stat(path, &file) != 0)
		return "there is no such program, or it cannot be run\nGive its path, or check PATH and its mode.";
	if (proc_host_traces_anyone(host))
		return NULL;
	if ((file.st_mode & S_ISUID && file.st_uid != host->uid) ||
	    (file.st_mode & S_ISGID && file.st_gid != host->gid) ||
	    getxattr(path, "security.capability", NULL, 0) > 0)
		return "it is setuid or setgid, or has file capabilities\nSample a plain copy of it, or run stacktally as root.";
	if (access(path, R_OK) != 0)
		return "it is not readable, so it will not be dumpable\nGet read permission on it, or run stacktally as root.";
	return NULL;
}

static void examine_command(struct doctor *doctor, const char *command,
			    const struct proc_host *host)
{
	g_autofree char *path = g_find_program_in_path(command);
	g_autofree char *name = profile_inert(path ?: command);
	const char *obstacle = command_obstacle(path, host);
	char magic[2] = "";

	view_print(&doctor->out, VIEW_BOLD, "\nCOMMAND %s\n", name);
	if (obstacle) {
		print_verdict(doctor, PROC_ACCESS_TRACE, obstacle);
		return;
	}
	view_paragraph(
		&doctor->out, VIEW_PLAIN, "%s",
		"  Nothing in this file stands in the way. It was not run: to check its libraries, start it and give -p.");

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (pread(fd, magic, sizeof(magic), 0) > 0 && memcmp(magic, "#!", sizeof(magic)) == 0) {
		close(fd);
		return;
	}
	g_hash_table_add(doctor->files, g_strdup(path));
	add_library(doctor, fd, path);
}

static void examine_target(struct doctor *doctor, const struct capture_options *target,
			   const struct proc_host *host)
{
	static const char *const headings[] = { "UNWIND", "SYMBOLS", "LINES", "LIBRARY" };

	doctor->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	doctor->all_have = (struct image_contents){ true, true, true };
	doctor->libraries = view_grid_new();
	for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
		view_grid_column(doctor->libraries, headings[i], VIEW_LEFT);
	if (target->command)
		examine_command(doctor, target->command[0], host);
	else
		examine_processes(doctor, target);
	print_libraries(doctor);
	g_hash_table_unref(doctor->files);
}

static void conclude(const struct doctor *doctor)
{
	fputc('\n', doctor->out.file);
	if (doctor->refused)
		view_paragraph(&doctor->out, VIEW_RED, "Not everything can be sampled: see above.");
	else if (doctor->probed[PROC_ACCESS_PERF])
		view_paragraph(
			&doctor->out, VIEW_YELLOW, "%s",
			"record, snapshot and top will work. calls and --capture no-stop need perf events.");
	else
		view_paragraph(&doctor->out, VIEW_GREEN, "Sampling will work.");
}

int cli_doctor(int argc, char **argv)
{
	struct doctor doctor = { .out = view_output(stdout) };
	struct cli_target target = { 0 };
	struct capture_options options = { 0 };
	struct proc_host host;
	GOptionContext *context = cli_context(
		"[-p PID | -n NAME | -- COMMAND]",
		"Says what stacktally may do on this machine and with a target, why not, and what\n"
		"would help. Lists which libraries have unwind tables, symbols and lines. It does not\n"
		"touch the target, and does not run a COMMAND.",
		"  stacktally doctor\n"
		"  stacktally doctor -p 4211\n"
		"  stacktally doctor -n worker --debug-dir ./partner-debug\n");

	cli_add_target_options(context, &target);
	cli_add_search_options(context, &doctor.search);
	cli_parse(context, &argc, &argv);

	bool targeted = argc > 1 || target.pid_lists || target.name || target.wait;

	if (targeted)
		options = cli_resolve_target(&target, argc, argv);
	proc_host(&host);
	examine_machine(&doctor, &host);
	if (targeted)
		examine_target(&doctor, &options, &host);
	conclude(&doctor);
	g_strfreev(doctor.search.debug_dirs);
	cli_target_clear(&target);
	return doctor.refused ? CLI_EXIT_FAILURE : 0;
}
