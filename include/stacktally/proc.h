/* What /proc says of a target. Nothing here stops a thread or changes anything in it. */
#pragma once

#include <glib.h>
#include <stacktally/arch.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Every error names the thing and the cause. A second line, indented, gives the remedy. */
#define STACKTALLY_ERROR g_quark_from_static_string("stacktally")

/* ---- Files ---- */

/* Each takes /proc/PID/task/TID/NAME, or /proc/PID/NAME if `tid` is 0, and sets errno on failure.
 */
int proc_open(pid_t pid, pid_t tid, const char *name, int flags);

/* Fills `buffer` with the start of the file and a NUL. Returns the length, or -1. */
ssize_t proc_read(pid_t pid, pid_t tid, const char *name, char *buffer, size_t size);

/* The whole file and a NUL, or NULL. Free it. `length` may be NULL. */
char *proc_read_all(pid_t pid, pid_t tid, const char *name, size_t *length);

/* Like proc_read(), but keeps the file open in `*fd`, which starts as -1, if it gets a descriptor
 * below `keep_below`. A kept file is ten times cheaper to read, and never shows a reused pid. */
ssize_t proc_reread(int *fd, int keep_below, pid_t pid, pid_t tid, const char *name, char *buffer,
		    size_t size);

/* Fills `buffer` with where the link points, cut to fit, and a NUL. Returns the length, or -1. */
ssize_t proc_read_link(pid_t pid, pid_t tid, const char *name, char *buffer, size_t size);

/* Copies the target's memory up to the first unmapped page. Returns the bytes copied. */
size_t proc_read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);

/* ---- Processes and threads ---- */

#define PROC_NAME_SIZE 16
#define PROC_STAT_BYTES 1024 /* of its text, at most */

struct proc_stat {
	char name[PROC_NAME_SIZE];
	char state;
	pid_t parent, group, session;
	bool kernel_thread;
	bool forked; /* and has not called exec since */
	uint64_t user_ticks, system_ticks, start_ticks;
	uint64_t code_start, stack_start; /* 0 or 1 while access is denied or exec is under way */
	int threads;
	int cpu;	       /* where it last ran */
	int realtime_priority; /* 0 if it has none; above any other for SCHED_DEADLINE */
};

bool proc_parse_stat(const char *text, struct proc_stat *stat);

/* With `tid` 0 the kernel adds up every thread, which is slow for a large process. */
bool proc_stat(pid_t pid, pid_t tid, struct proc_stat *stat);

/* Signal n is bit n - 1 of a mask. */
#define PROC_SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct proc_status {
	pid_t pid, parent, tracer;
	uid_t uid[3]; /* real, effective, saved */
	gid_t gid[3];
	uint64_t blocked, ignored, caught;
	uint64_t permitted_capabilities, effective_capabilities;
	int seccomp, seccomp_filters;
};

bool proc_parse_status(const char *text, struct proc_status *status);
bool proc_status(pid_t pid, pid_t tid, struct proc_status *status);

/* The scheduler's totals. `cpu_ns` lags by up to a kernel tick while the thread is on a CPU, and
 * `delay_ns` grows only when it gets one. */
struct proc_schedstat {
	uint64_t cpu_ns, delay_ns, runs;
};

bool proc_parse_schedstat(const char *text, struct proc_schedstat *schedstat);

/* Parses the `syscall` file. False if the thread is running or runnable. */
bool proc_parse_syscall(const char *text, struct arch_call *call, uint64_t *sp, uint64_t *pc);

/* Each returns an array of pid_t, empty if the process is gone. */
GArray *proc_processes(void);
GArray *proc_threads(pid_t pid);
GArray *proc_children(pid_t pid, pid_t tid);

/* The children of all of its threads. */
GArray *proc_all_children(pid_t pid);

/* The processes, but for the caller and zombies, whose name or program's base name is `name`. */
GArray *proc_processes_named(const char *name);

/* The command line with spaces between its words, cut at 4 KiB; empty if unknown. Free it. */
char *proc_command(pid_t pid);

/* The rank that an MPI launcher gave the process, or -1. */
int proc_mpi_rank(pid_t pid);

/* ---- Mappings ---- */

struct proc_mapping {
	uint64_t start, end, offset;
	uint64_t inode; /* 0 for anonymous memory */
	dev_t device;
	int protection; /* PROT_* */
	bool shared;
};

/* A process's mappings. From Linux 6.11 each look-up asks the kernel; before, they are as at the
 * time of opening. They do not follow an exec. */
struct proc_maps;

struct proc_maps *proc_maps_open(pid_t pid, pid_t tid);
struct proc_maps *proc_maps_parse(const char *text);
void proc_maps_close(struct proc_maps *maps);
bool proc_maps_are_live(const struct proc_maps *maps);

enum proc_maps_search {
	PROC_MAPS_AT,	     /* the mapping that covers the address */
	PROC_MAPS_NEXT,	     /* that, or the next above it */
	PROC_MAPS_NEXT_CODE, /* the same, among executable mappings */
};

/* `path` is NULL or has PATH_MAX bytes. It gets the kernel's name for the mapping, or "". */
bool proc_maps_find(const struct proc_maps *maps, enum proc_maps_search search, uint64_t address,
		    struct proc_mapping *mapping, char *path);

/* An O_PATH descriptor of the regular file behind `mapping`, or -1 if it cannot be had. */
int proc_find_mapped_file(pid_t tid, const struct proc_mapping *mapping, const char *path,
			  struct stat *status);
int proc_open_for_reading(int handle);

/* ---- Descriptors ---- */

enum proc_descriptor_kind {
	PROC_DESCRIPTOR_OTHER,
	PROC_DESCRIPTOR_FILE,
	PROC_DESCRIPTOR_PIPE,
	PROC_DESCRIPTOR_STREAM,	  /* a stream socket */
	PROC_DESCRIPTOR_DATAGRAM, /* any other socket */
	PROC_DESCRIPTOR_TERMINAL,
	PROC_DESCRIPTOR_ENDLESS, /* /dev/zero and its kin */
};

/* What decides how much a transfer on a descriptor moves. What the kernel will not tell keeps its
 * default: no timeout, a minimum of one byte. */
struct proc_descriptor {
	enum proc_descriptor_kind kind;
	bool nonblocking;
	bool passes_descriptors; /* a Unix socket */
	uint64_t size;		 /* of a file; the bytes waiting in a pipe */
	uint64_t position;
	uint64_t least_read;			      /* SO_RCVLOWAT or VMIN */
	uint64_t send_timeout_ns, receive_timeout_ns; /* VTIME is the latter */
};

/* Allocates nothing, so it can run while a thread is held. */
void proc_descriptor(pid_t pid, pid_t tid, int fd, struct proc_descriptor *descriptor);

/* ---- Waits ---- */

enum proc_wait_kind {
	PROC_WAIT_OTHER,
	PROC_WAIT_SLEEP,
	PROC_WAIT_FILE,
	PROC_WAIT_DISK,
	PROC_WAIT_PAGE_FAULT,
	PROC_WAIT_PIPE,
	PROC_WAIT_SOCKET,
	PROC_WAIT_EVENTS,
	PROC_WAIT_CHILD,
	PROC_WAIT_SEMAPHORE,
	PROC_WAIT_FUTEX,
	PROC_WAIT_MUTEX,
	PROC_WAIT_SIGNAL,
	PROC_WAIT_STOPPED,
};

#define PROC_WAIT_PATH_SIZE 192
#define PROC_WAIT_FUTEX_WORDS 5

/* The facts of one wait that cannot be learnt later. Plain data: it crosses a socket. */
struct proc_wait {
	struct arch_call call;
	char state; /* as in /proc/PID/stat: S, D, T or t */

	/* The rest is filled by proc_wait_observe(), and is zero where it is unknown. */
	bool frozen;	     /* by its cgroup */
	bool several;	     /* it waits for any of several descriptors or children */
	bool chosen;	     /* the call names the child */
	enum arch_wait what; /* the call's, or what it amounts to: a poll of nothing is a sleep */
	int fd;		     /* if `path` is a descriptor's */
	union {
		char path[PROC_WAIT_PATH_SIZE];	       /* "..." and its end if it is longer */
		uint32_t words[PROC_WAIT_FUTEX_WORDS]; /* the futex and what follows it */
		uint64_t sleep_ns;		       /* 0 for a sleep until a set time */
		pid_t child;
		uint16_t semaphore; /* its number in a System V set */
	};
};

/* Completes `wait`, whose call and state are set, while thread `tid` is still asleep. It runs in
 * the tracer for every new sleep, so it costs a few microseconds and searches nothing. */
void proc_wait_observe(struct proc_wait *wait, pid_t pid, pid_t tid);

/* Our id for the thread that process `pid` knows as `id`. 0 if there is none, -1 if the kernel
 * will not tell: a pid namespace before Linux 6.11. */
pid_t proc_translate_id(pid_t pid, pid_t id);

/* ---- The other end of a wait ---- */

/* Searches /proc, and remembers for a few seconds. It takes a few percent of a CPU at most: past
 * that it finds nothing new for a while. */
struct proc_finder;

struct proc_finder *proc_finder_new(void);
void proc_finder_free(struct proc_finder *finder);

enum proc_object_kind {
	PROC_OBJECT_OTHER,
	PROC_OBJECT_FILE,
	PROC_OBJECT_PIPE_IN, /* a pipe or FIFO that the thread reads */
	PROC_OBJECT_PIPE_OUT,
	PROC_OBJECT_SOCKET,
};

#define PROC_ADDRESS_SIZE 112

struct proc_socket_end {
	char address[PROC_ADDRESS_SIZE]; /* an IP address or a Unix socket's name; may be empty */
	uint16_t port;
	bool passing; /* the port is a client's, so it differs with each connection */
};

/* What the descriptor of a wait leads to. */
struct proc_object {
	enum proc_object_kind kind;
	pid_t peer;	      /* a process that holds the other end, or 0 */
	const char *protocol; /* "TCP", "UDP" or "Unix"; NULL for anything else */
	struct proc_socket_end local, remote;
};

void proc_find_object(struct proc_finder *finder, pid_t pid, pid_t tid,
		      const struct proc_wait *wait, struct proc_object *object);

/* ---- Access ---- */

enum proc_access {
	PROC_ACCESS_TRACE, /* ptrace, the memory and the `syscall` file */
	PROC_ACCESS_PERF,  /* perf_event_open() on it */
};

/* Predicts from /proc alone whether the kernel will grant `need`. The error has the remedy. */
bool proc_check_access(pid_t pid, enum proc_access need, GError **error);

/* Sets `error` for a `need` that the kernel has refused with `errnum`. */
void proc_explain_refusal(pid_t pid, enum proc_access need, int errnum, GError **error);

/* A thread that has not ended, or 0. The leader may have called pthread_exit(). */
pid_t proc_live_thread(pid_t pid);

#define PROC_SETTING_ABSENT INT_MIN

/* Who we are, and the settings of this machine that decide what we may sample. */
struct proc_host {
	uid_t uid;
	gid_t gid;
	uint64_t capabilities; /* effective */
	bool seccomp;
	int yama_scope, perf_paranoid; /* or PROC_SETTING_ABSENT */
};

void proc_host(struct proc_host *host);
bool proc_host_traces_anyone(const struct proc_host *host);

/* Whether /proc is mounted with hidepid. */
bool proc_hides_processes(void);
