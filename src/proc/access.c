/* Gathers what decides whether a process can be sampled. refusal.c judges it. */
#include "access.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int read_setting(const char *path)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return PROC_SETTING_ABSENT;
	return (int)strtol(text, NULL, 10);
}

void proc_host(struct proc_host *host)
{
	struct proc_status self = { 0 };

	proc_status(getpid(), 0, &self);
	*host = (struct proc_host){
		.uid = getuid(),
		.gid = getgid(),
		.capabilities = self.effective_capabilities,
		.seccomp = self.seccomp != 0,
		.yama_scope = read_setting("/proc/sys/kernel/yama/ptrace_scope"),
		.perf_paranoid = read_setting("/proc/sys/kernel/perf_event_paranoid"),
	};
}

bool proc_hides_processes(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	bool hides = false;

	if (!mounts)
		return false;
	/* The last mount on /proc covers the others, and "off" is not listed. */
	while ((mount = getmntent(mounts)))
		if (g_str_equal(mount->mnt_dir, "/proc"))
			hides = hasmntopt(mount, "hidepid") != NULL;
	endmntent(mounts);
	return hides;
}

/* A thread that is ending loses its memory before it shows as a zombie. */
static bool is_alive(pid_t pid, pid_t tid)
{
	char sizes[64];

	return proc_read(pid, tid, "statm", sizes, sizeof(sizes)) > 0 && sizes[0] != '0';
}

pid_t proc_live_thread(pid_t pid)
{
	if (is_alive(pid, pid))
		return pid;

	g_autoptr(GArray) threads = proc_threads(pid);

	for (guint i = 0; i < threads->len; i++)
		if (is_alive(pid, g_array_index(threads, pid_t, i)))
			return g_array_index(threads, pid_t, i);
	return 0;
}

/* A newline in a name would pass for the start of the remedy. */
static void keep_name(char *name, const struct proc_stat *stat)
{
	g_strlcpy(name, stat->name, PROC_NAME_SIZE);
	g_strdelimit(name, "\n", '?');
}

static void gather_tracer(struct access_facts *facts, pid_t tracer)
{
	struct proc_status status;
	struct proc_stat stat = { .name = "hidden" };

	if (!tracer)
		return;
	facts->tracer = proc_status(tracer, 0, &status) ? status.pid : tracer;
	if (facts->tracer == getpid())
		facts->tracer = 0;
	proc_stat(facts->tracer, facts->tracer, &stat);
	keep_name(facts->tracer_name, &stat);
}

static void gather_permissions(struct access_facts *facts, pid_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/mem", facts->pid, tid);
	char program[PATH_MAX];
	struct stat file;
	int memory = open(path, O_RDONLY | O_CLOEXEC);

	facts->may_attach = memory >= 0 || (errno != EACCES && errno != EPERM);
	if (memory >= 0)
		close(memory);
	facts->may_read = proc_read_link(facts->pid, tid, "exe", program, sizeof(program)) >= 0 ||
			  errno != EACCES;

	/* The kernel gives root the files of a process that is not dumpable. */
	facts->dumpable = stat(path, &file) != 0 || file.st_uid == facts->uids[1];
}

static void gather(struct access_facts *facts, pid_t pid)
{
	struct proc_stat stat;
	struct proc_status status;

	*facts = (struct access_facts){ .pid = pid };
	proc_host(&facts->host);
	if (!proc_stat(pid, pid, &stat)) {
		facts->presence = pid > 0 && getpgid(pid) >= 0 ? ACCESS_HIDDEN : ACCESS_MISSING;
		return;
	}
	keep_name(facts->name, &stat);

	pid_t tid = proc_live_thread(pid);

	if (!tid || !proc_status(pid, tid, &status)) {
		facts->presence = stat.kernel_thread ? ACCESS_KERNEL_THREAD : ACCESS_ZOMBIE;
		return;
	}
	memcpy(facts->uids, status.uid, sizeof(facts->uids));
	memcpy(facts->gids, status.gid, sizeof(facts->gids));
	facts->capabilities = status.permitted_capabilities;
	gather_tracer(facts, status.tracer);
	gather_permissions(facts, tid);
	if (!facts->may_attach && !proc_live_thread(pid))
		facts->presence = ACCESS_ZOMBIE;
}

static void set_refusal(GError **error, const struct access_facts *facts, const char *refusal)
{
	if (facts->name[0])
		g_set_error(error, STACKTALLY_ERROR, 0, "cannot sample %d (%s): %s", facts->pid,
			    facts->name, refusal);
	else
		g_set_error(error, STACKTALLY_ERROR, 0, "cannot sample %d: %s", facts->pid,
			    refusal);
}

bool proc_check_access(pid_t pid, enum proc_access need, GError **error)
{
	struct access_facts facts;

	gather(&facts, pid);

	g_autofree char *refusal = access_judge(&facts, need);

	if (refusal)
		set_refusal(error, &facts, refusal);
	return !refusal;
}

void proc_explain_refusal(pid_t pid, enum proc_access need, int errnum, GError **error)
{
	struct access_facts facts;

	gather(&facts, pid);

	g_autofree char *refusal = access_explain(&facts, need, errnum);

	set_refusal(error, &facts, refusal);
}
