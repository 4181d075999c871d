/* Tells the code that asks for work from the runtimes that merely do it. */
#include "ids.h"
#include "store.h"

static const char *const runtime_libraries[] = {
	"libc.",	"libc-",	"libm.",       "libm-",	     "libmvec.",  "libpthread",
	"libdl.",	"libdl-",	"librt.",      "librt-",     "ld-linux",  "ld-musl",
	"ld-2.",	"libgcc_s.",	"libatomic.",  "libstdc++.", "libc++.",	  "libc++abi.",
	"libgfortran.", "libquadmath.", "libgnat-",    "libgnarl-",  "libifcore", "libimf.",
	"libsvml.",	"libjemalloc.", "libtcmalloc", "libresolv.", "libnss_",	  "[vdso]",
	NULL,
};

static const char *const mpi_libraries[] = {
	"libmpi.",	"libmpi_",  "libmpich", "libmpifort.", "libopen-pal.",
	"libopen-rte.", "libpmix.", "mca_",	NULL,
};

static const char *const openmp_libraries[] = { "libgomp.", "libomp.", "libiomp5.", NULL };

/* The parts of C++'s, Rust's and Go's runtimes that are compiled into the program. */
static const char *const runtime_functions[] = {
	"__cxa_",   "std::",	 "<std::", "__gnu_cxx::", "__gthread_", "runtime.", "runtime/",
	"syscall.", "internal/", "sync.",  "time.",	  "os.",	NULL,
};

/* In a static program only names tell libc: its own, and those by which a program waits. */
static const char *const libc_prefixes[] = { "_", "pthread_", "sem_", "futex_", "epoll_", NULL };
static const char *const libc_functions[] = {
	"accept",	 "accept4",	 "clock_nanosleep",
	"clone",	 "clone3",	 "connect",
	"do_futex_wait", "do_system",	 "fclose",
	"fcntl",	 "fdatasync",	 "fflush",
	"fgetc",	 "fgets",	 "flock",
	"fread",	 "fsync",	 "fwrite",
	"getc",		 "getdelim",	 "ioctl",
	"msgrcv",	 "msgsnd",	 "nanosleep",
	"open",		 "pause",	 "pclose",
	"poll",		 "popen",	 "posix_spawn",
	"ppoll",	 "pread",	 "pselect",
	"pwrite",	 "read",	 "readv",
	"recv",		 "recvfrom",	 "recvmsg",
	"select",	 "semop",	 "semtimedop",
	"send",		 "sendmsg",	 "sendto",
	"sigsuspend",	 "sigtimedwait", "sigwait",
	"sleep",	 "start_thread", "syscall",
	"system",	 "usleep",	 "wait",
	"wait4",	 "waitid",	 "waitpid",
	"write",	 "writev",	 NULL,
};

static bool begins_with(const char *name, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (**prefixes == *name && g_str_has_prefix(name, *prefixes))
			return true;
	return false;
}

enum profile_role library_role(const char *name)
{
	if (begins_with(name, runtime_libraries))
		return PROFILE_ROLE_RUNTIME;
	if (begins_with(name, mpi_libraries))
		return PROFILE_ROLE_MPI;
	return begins_with(name, openmp_libraries) ? PROFILE_ROLE_OPENMP : PROFILE_ROLE_LIBRARY;
}

/* By library: whether libc is linked into it. Free it. */
static bool *find_static_programs(const struct profile *profile)
{
	bool *statics = g_new0(bool, profile->library_count);

	for (size_t i = 0; i < profile->function_count; i++) {
		const char *name = profile->functions[i].name;

		statics[profile->functions[i].library] |=
			g_str_has_prefix(name + strspn(name, "_"), "libc_start_") ||
			g_str_equal(name, "__clone3") || g_str_equal(name, "__syscall_cp_c");
	}
	return statics;
}

/* A frame's library's role, unless the frame is a runtime's code compiled into it. */
static enum profile_role frame_role(const struct profile *profile, const bool *statics,
				    const struct profile_frame *frame)
{
	const struct profile_function *function = &profile->functions[frame->function];
	enum profile_role role = profile->libraries[function->library].role;

	if (role > PROFILE_ROLE_PROGRAM)
		return role;
	if (statics[function->library] && frame->file == PROFILE_NONE &&
	    (begins_with(function->name, libc_prefixes) ||
	     g_strv_contains(libc_functions, function->name)))
		return PROFILE_ROLE_RUNTIME;

	const char *source = frame->file == PROFILE_NONE ? "" : profile->files[frame->file].path;

	/* With _FORTIFY_SOURCE, read() and its like are inline wrappers in libc's headers. */
	bool wrapper = g_str_has_prefix(source, "/usr/include/") && strstr(source, "/bits/");

	if (wrapper || g_str_has_prefix(source, "/rustc/") ||
	    begins_with(function->name, runtime_functions) ||
	    g_str_equal(function->name, "_start") || g_str_has_suffix(function->name, "@plt"))
		return PROFILE_ROLE_RUNTIME;
	return role;
}

static struct charge charge_of(const struct profile *profile, struct charge parent, uint32_t node,
			       enum profile_role role)
{
	/* MPI calls transports and event loops of any name, while OpenMP calls back. */
	if (parent.parallel != PROFILE_NONE &&
	    profile_node_library(profile, parent.parallel)->role == PROFILE_ROLE_MPI)
		return parent;
	if (role <= PROFILE_ROLE_PROGRAM) {
		uint32_t library = profile_node_function(profile, node)->library;
		bool crosses = parent.caller != PROFILE_NONE && parent.library != library;

		return (struct charge){ node, PROFILE_NONE, library, parent.nested || crosses };
	}
	if (parent.parallel == PROFILE_NONE &&
	    (role == PROFILE_ROLE_MPI || role == PROFILE_ROLE_OPENMP))
		parent.parallel = node;
	return parent;
}

void store_charge_nodes(struct store *store)
{
	const struct profile *profile = &store->profile;
	size_t first = store->charges->len;
	struct charge *charges =
		(struct charge *)g_array_set_size(store->charges, profile->node_count)->data;
	g_autofree uint32_t *roles = ids_none(profile->frame_count);
	g_autofree bool *statics = find_static_programs(profile);

	for (size_t i = first; i < profile->node_count; i++) {
		const struct profile_node *node = &profile->nodes[i];
		struct charge parent = { .caller = PROFILE_NONE, .parallel = PROFILE_NONE };

		if (node->parent != PROFILE_NONE)
			parent = charges[node->parent];
		if (roles[node->frame] == PROFILE_NONE)
			roles[node->frame] =
				frame_role(profile, statics, &profile->frames[node->frame]);
		charges[i] = charge_of(profile, parent, i, roles[node->frame]);
	}
}

uint32_t profile_charged_node(const struct profile *profile, uint32_t stack)
{
	const struct charge *charge = store_charge(profile, stack);

	if (charge->caller != PROFILE_NONE)
		return charge->caller;
	return charge->parallel == PROFILE_NONE ? stack : charge->parallel;
}

uint32_t profile_parallel_wait(const struct profile *profile, uint32_t stack)
{
	const struct charge *charge = store_charge(profile, stack);

	/* MPI's own helper threads wait for nobody. */
	if (charge->parallel != PROFILE_NONE && charge->caller == PROFILE_NONE &&
	    profile_node_library(profile, charge->parallel)->role == PROFILE_ROLE_MPI)
		return PROFILE_NONE;
	return charge->parallel;
}
