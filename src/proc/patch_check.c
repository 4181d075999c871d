#include <stacktally/proc/patch_check.h>

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stacktally/base/patterns.h>
#include <stacktally/base/runtimes.h>
#include <stacktally/proc/access.h>
#include <stacktally/proc/files.h>
#include <stacktally/proc/mapped.h>
#include <stacktally/proc/maps.h>
#include <stacktally/proc/pages.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The type and name of the note that holds a Go program's build id, in its first page. */
#define GO_NOTE "\4\0\0\0Go\0"
#define NOTE_SEARCH_BYTES 4096
#define IMPORT_SEARCH_BYTES (256 * 1024)

/* Their signal handlers look the interrupted instruction up in tables, or they copy their code. */
static const struct {
	const char *file, *name;
} inspectors[] = {
	{ "libjvm.so", "Java" }, { "libj9vm*", "Java" },  { "libcoreclr.so", ".NET" },
	{ "libmono*", "Mono" },	 { "mono-sgen", "Mono" }, { "node", "V8" },
	{ "libnode.so*", "V8" }, { "libv8*", "V8" },	  { "ntdll.so", "Wine" },
};

static bool refuse(struct patch_refusal *refusal, pid_t pid, enum patch_cause cause,
		   const char *name)
{
	*refusal = (struct patch_refusal){ cause, .pid = pid };
	g_strlcpy(refusal->name, name, sizeof(refusal->name));
	return false;
}

/* A filter that we run under ourselves has let us make the same calls. */
bool patch_check_thread(pid_t pid, pid_t tid, struct patch_refusal *refusal)
{
	g_autofree char *features = proc_status_line(pid, tid, "x86_Thread_features");

	if (proc_has_own_filter(pid, tid) && getpgid(tid) >= 0)
		return refuse(refusal, pid, PATCH_SECCOMP, "");
	return !strstr(features ?: "", "shstk") || refuse(refusal, pid, PATCH_SHADOW_STACK, "");
}

static const char *inspector_in(pid_t tid, const struct proc_mapping *mapping, const char *path)
{
	g_autofree char *file = g_path_get_basename(path);
	char page[NOTE_SEARCH_BYTES];

	if (!mapping->inode || mapping->offset || mapping->shared)
		return NULL;

	size_t size = proc_read_memory(tid, mapping->start, page, sizeof(page));

	if (size < 4 || memcmp(page, "\177ELF", 4) != 0)
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(inspectors); i++)
		if (pattern_matches(inspectors[i].file, file))
			return inspectors[i].name;
	return memmem(page, size, GO_NOTE, sizeof(GO_NOTE)) ? "Go" : NULL;
}

static const char *glibc_in(pid_t tid G_GNUC_UNUSED,
			    const struct proc_mapping *mapping G_GNUC_UNUSED, const char *path)
{
	return runtime_of(path) == RUNTIME_LOADER ? "glibc" : NULL;
}

/* The names that a file imports are near its start. */
static const char *locking_import_in(pid_t tid, const struct proc_mapping *mapping,
				     const char *path)
{
	static const char name[] = "\0mlockall";

	if (!mapping->inode || mapping->offset || mapping->shared ||
	    runtime_of(path) != RUNTIME_NONE)
		return NULL;

	size_t size = MIN(mapping->end - mapping->start, IMPORT_SEARCH_BYTES);
	g_autofree char *start = g_malloc(size);

	size = proc_read_memory(tid, mapping->start, start, size);
	return memmem(start, size, name, sizeof(name)) ? name + 1 : NULL;
}

/* The first name that `name_of` gives for one of the process's mappings, or NULL. */
static const char *
search_mappings(pid_t pid, const char *(*name_of)(pid_t, const struct proc_mapping *, const char *))
{
	const pid_t tid = proc_live_thread(pid);
	struct proc_maps *maps = proc_maps_open(pid, tid);
	struct proc_mapping mapping = { 0 };
	const char *name = NULL;
	char path[PATH_MAX];

	while (maps && !name && proc_maps_find(maps, PROC_MAPS_NEXT, mapping.end, &mapping, path))
		name = name_of(tid, &mapping, path);
	proc_maps_close(maps);
	return name;
}

static bool shares_namespace(pid_t pid, pid_t tid, const char *link)
{
	char theirs[64], ours[64];

	return proc_read_link(pid, tid, link, theirs, sizeof(theirs)) < 0 ||
	       proc_read_link(getpid(), 0, link, ours, sizeof(ours)) < 0 ||
	       g_str_equal(theirs, ours);
}

bool patch_check_process(pid_t pid, struct patch_refusal *refusal)
{
	const pid_t tid = proc_live_thread(pid);

	if (!tid)
		return refuse(refusal, pid, PATCH_GONE, "");

	const char *inspector = search_mappings(pid, inspector_in);

	if (inspector)
		return refuse(refusal, pid, PATCH_RUNTIME, inspector);
	return (shares_namespace(pid, tid, "ns/ipc") && shares_namespace(pid, tid, "ns/pid")) ||
	       refuse(refusal, pid, PATCH_NAMESPACE, "");
}

static bool page_differs(pid_t tid, const struct proc_mapping *mapping, int file_fd, uint64_t at,
			 patch_excuse *is_excused, void *data)
{
	const size_t page = (size_t)getpagesize();
	g_autofree char *found = g_malloc(page), *wanted = g_malloc(page);
	ssize_t size = pread(file_fd, wanted, page, (off_t)(mapping->offset + at - mapping->start));

	if (proc_read_memory(tid, at, found, page) < page)
		return false;
	for (ssize_t i = 0; i < size; i++)
		if (found[i] != wanted[i] && !is_excused(data, at + (uint64_t)i))
			return true;
	return false;
}

/* Only a page that has been written to can differ, and reading the others would fault them in. */
static bool differs(pid_t tid, const struct proc_mapping *mapping, int file_fd,
		    patch_excuse *is_excused, void *data)
{
	const size_t page = (size_t)getpagesize();
	int pagemap_fd = proc_open(tid, 0, "pagemap", O_RDONLY);
	uint64_t entries[PROC_PAGES_AT_ONCE];
	bool different = false;
	size_t count = 1;

	for (uint64_t at = mapping->start; at < mapping->end && count && !different;
	     at += count * page) {
		count = proc_page_entries(pagemap_fd, at, mapping->end, entries);
		for (size_t i = 0; i < count && !different; i++)
			different = entries[i] & PROC_PAGE_IN_USE &&
				    !(entries[i] & PROC_PAGE_OF_FILE) &&
				    page_differs(tid, mapping, file_fd, at + i * page, is_excused,
						 data);
	}
	close(pagemap_fd);
	return different;
}

bool patch_check_code(pid_t pid, patch_excuse *is_excused, void *data,
		      struct patch_refusal *refusal)
{
	const pid_t tid = proc_live_thread(pid);
	struct proc_maps *maps = proc_maps_open(pid, tid);
	struct proc_mapping mapping = { 0 };
	char path[PATH_MAX];
	struct stat status;
	bool equal = true;

	while (maps && equal &&
	       proc_maps_find(maps, PROC_MAPS_NEXT_CODE, mapping.end, &mapping, path)) {
		int handle =
			mapping.inode ? proc_find_mapped_file(tid, &mapping, path, &status) : -1;
		int fd = handle < 0 ? -1 : proc_open_for_reading(handle);

		equal = fd < 0 || (!(mapping.protection & PROT_WRITE) &&
				   !differs(tid, &mapping, fd, is_excused, data));
		close(fd);
		close(handle);
	}
	proc_maps_close(maps);
	return equal || refuse(refusal, pid, PATCH_CODE_DIFFERS,
			       strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
}

bool patch_check_may_dispatch(pid_t pid)
{
	struct proc_status status;

	return proc_status(pid, 0, &status) && status.caught & PROC_SIGNAL_BIT(SIGSYS);
}

bool patch_check_has_glibc(pid_t pid)
{
	return search_mappings(pid, glibc_in) != NULL;
}

bool patch_check_locks_memory(pid_t pid)
{
	g_autofree char *locked = proc_status_line(pid, proc_live_thread(pid), "VmLck");

	return strtoull(locked ?: "", NULL, 10) > 0 || search_mappings(pid, locking_import_in);
}
