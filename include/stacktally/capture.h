/* The tracer: the only code that acts on a target. */
#pragma once

#include <stacktally/proc.h>

/* Bytes copied from the target's address `start`. */
struct stack_region {
	uint64_t start;
	size_t size;
	const uint8_t *bytes;
};

/* A thread at one instant. The first region begins at the red zone, or at SP if the source cannot
 * copy that. The second is empty unless a signal frame leads to another stack. */
struct snapshot {
	struct arch_regs regs;
	struct stack_region regions[2];
};

enum capture_mode {
	CAPTURE_AUTO,
	CAPTURE_PTRACE,
	CAPTURE_NO_STOP,
};

enum capture_family {
	CAPTURE_DESCENDANTS,
	CAPTURE_NO_CHILDREN,
};

enum capture_schedule {
	CAPTURE_RANDOM, /* sample at a mean of `rate_hz` */
	CAPTURE_CENSUS, /* look at every thread `rounds` times, 1 / `rate_hz` apart, then end */
};

struct capture_options {
	const pid_t *pids;
	size_t pid_count;
	char **command; /* launched if not NULL */
	enum capture_family family;
	enum capture_mode mode;
	enum capture_schedule schedule;
	double rate_hz;
	unsigned rounds;
	uint64_t duration_ns; /* 0: no limit */
	uint64_t part_ns;     /* if not 0, every thread is sampled afresh this often */
	size_t max_stack_bytes;
	double budget;	   /* the share of a thread's time that stops may take */
	bool counts_calls; /* news of threads and mappings is urgent; see CAPTURE_EVENT_READY */
};

/* ---- What the tracer tells the front end ---- */

enum capture_state {
	CAPTURE_RUNNING, /* or runnable */
	CAPTURE_ASLEEP,
	CAPTURE_UNKNOWN,
	CAPTURE_COVERED, /* running, and the stop-free source has its stacks */
	CAPTURE_TIMED, /* from that source: it stands for `period_ns` of CPU time, not for a tick */
};

/* Why a sample has no snapshot. */
enum capture_gap {
	CAPTURE_GAP_NONE,
	CAPTURE_GAP_BETWEEN, /* it woke between two looks that were far apart */
	CAPTURE_GAP_LATE,
	CAPTURE_GAP_REALTIME,
	CAPTURE_GAP_SLIDING,
	CAPTURE_GAP_FORKED,
	CAPTURE_GAP_REMAPPED,
	CAPTURE_GAP_DENIED,
	CAPTURE_GAP_DROPPED,
	CAPTURE_GAP_HELD,
};

/* A thread's totals: the kernel's, and the time the tracer has held it. */
struct capture_counters {
	uint64_t cpu_ns, delay_ns, stall_ns;
};

/* It holds until the thread's next sample: a thread that has not run gets no new one. */
struct capture_sample {
	enum capture_state state;
	enum capture_gap gap;
	bool in_call;	     /* a stop found it leaving a system call */
	bool queued;	     /* it was waiting for a CPU */
	bool user_mode_only; /* the stop-free source is not allowed to see its kernel mode */
	uint64_t tick;
	uint64_t period_ns;
	uint64_t late_ns; /* the stack is as it was this long after the tick */
	struct capture_counters counters;
	struct arch_regs regs;
	uint64_t region_start[2], region_size[2];
};

enum capture_file_kind {
	CAPTURE_FILE_WHOLE,
	CAPTURE_FILE_REBUILT, /* from the target's memory */
	CAPTURE_FILE_VDSO,
};

/* An executable mapping. */
struct capture_mapping {
	uint64_t start, end, offset, inode;
	uint32_t file; /* 0 for anonymous code */
};

struct capture_totals {
	uint64_t ticks;
	uint64_t stops, stall_ns, max_stall_ns;
	uint64_t restarts, finished_transfers;
	uint64_t dropped;
};

enum capture_note {
	CAPTURE_NOTE_RATE,
	CAPTURE_NOTE_MOVED,
	CAPTURE_NOTE_REFUSED,
	CAPTURE_NOTE_OTHER,
};

enum capture_event_kind {
	CAPTURE_EVENT_STARTED,	/* `origin_ns` */
	CAPTURE_EVENT_FAILED,	/* `status`, and a message as data */
	CAPTURE_EVENT_FILE,	/* `file`, and its path as data */
	CAPTURE_EVENT_FILE_END, /* `file`: nothing maps it any more */
	CAPTURE_EVENT_PROCESS,	/* `process`, and its command as data; again after an exec */
	CAPTURE_EVENT_MAPPINGS, /* capture_mapping as data; they hold for the samples that follow */
	CAPTURE_EVENT_PROCESS_END, /* after the end of its threads */
	CAPTURE_EVENT_THREAD,	   /* `name`; again when that changes */
	CAPTURE_EVENT_SAMPLE,	   /* `sample`; see capture_event_snapshot() */
	CAPTURE_EVENT_SLIDING,	   /* the thread's recent `in_call` samples have proved biased */
	CAPTURE_EVENT_READY, /* with `counts_calls`: the target as it was found has been told */
	CAPTURE_EVENT_THREAD_END,
	CAPTURE_EVENT_NOTE,	/* `note`, and its text as data */
	CAPTURE_EVENT_PROGRESS, /* `totals`, ten times a second */
	CAPTURE_EVENT_PART,	/* `totals`; no sample lasts beyond this time */
	CAPTURE_EVENT_ENDED,	/* `totals`; the threads still there end now */
	CAPTURE_EVENT_EXITED,	/* `status`: the launched command's wait status */
};

struct capture_event {
	enum capture_event_kind kind;
	pid_t pid, tid;
	uint64_t time_ns; /* from the start of sampling */
	uint64_t data_size;
	union {
		uint64_t origin_ns; /* the start of sampling on CLOCK_MONOTONIC */
		int status;
		struct {
			uint32_t id;
			enum capture_file_kind kind;
			int fd; /* the receiver's to close; -1 if the file could not be had */
			int64_t modified_unix_ns; /* when it was found mapped */
		} file;
		struct {
			pid_t parent;
			int rank;
			char name[PROC_NAME_SIZE];
		} process;
		char name[PROC_NAME_SIZE];
		struct capture_sample sample;
		enum capture_note note;
		struct capture_totals totals;
	};
	char data[];
};

/* For a sample with CAPTURE_GAP_NONE that is not CAPTURE_COVERED. It points into the event. */
void capture_event_snapshot(const struct capture_event *event, struct snapshot *snapshot);

/* For a CAPTURE_ASLEEP sample. */
const struct proc_wait *capture_event_wait(const struct capture_event *event);

/* ---- The front end's side ---- */

/* The code of an error from capture_start() when the command could not be run, as a shell's. */
#define CAPTURE_CANNOT_EXECUTE 126
#define CAPTURE_NOT_FOUND 127

struct capture;

/* Forks the tracer, so call it before starting threads or changing signals and limits: a launched
 * command inherits them. The tracer ends by itself when the caller does. */
struct capture *capture_start(const struct capture_options *options, GError **error);

/* The start of sampling on CLOCK_MONOTONIC. */
uint64_t capture_origin_ns(const struct capture *capture);

/* Readable when capture_receive() has something to do. */
int capture_fd(const struct capture *capture);

/* Reads what has arrived, waiting if nothing has. False if the tracer is gone. */
bool capture_receive(struct capture *capture);

/* The next event received, or NULL. Valid until the next capture_receive(). */
const struct capture_event *capture_next(struct capture *capture);

/* Tells the tracer that it need not copy the thread's stack above `top`; or, with 0, that it
 * copied too little. */
void capture_hint_stack(struct capture *capture, pid_t tid, uint64_t top);

/* Tells the tracer that the thread has mapped a file, which it might otherwise notice late. */
void capture_hint_mappings(struct capture *capture, pid_t tid);

/* A launched command may be held at CAPTURE_EVENT_READY, before any code but the loader has run.
 * This lets it go; so does the tracer after three seconds. */
void capture_release(struct capture *capture);

/* Asks the tracer to end. Events still come, up to CAPTURE_EVENT_ENDED. */
void capture_stop(struct capture *capture);

/* Ends sampling, waits for a launched command, and returns its wait status, or 0. */
int capture_close(struct capture *capture);

/* ---- Hardware breakpoints ---- */

/* One thread's. They live in the front end: the thread runs on whatever becomes of their owner. */
struct breakpoints;

enum breakpoint_event_kind {
	BREAKPOINT_HIT, /* `hit` */
	BREAKPOINT_PREEMPTED,
	BREAKPOINT_BLOCKED,
	BREAKPOINT_RESUMED,
	BREAKPOINT_MAPPED, /* `mapping`: the thread has mapped code */
	BREAKPOINT_EXECUTED,
	BREAKPOINT_NEW_THREAD,
	BREAKPOINT_NEW_PROCESS,
	BREAKPOINT_EXITED,
	BREAKPOINT_OVERFLOW, /* events are lost, and the breakpoints may be off: open them anew */
};

struct breakpoint_event {
	enum breakpoint_event_kind kind;
	pid_t tid;
	uint64_t time_ns; /* on CLOCK_MONOTONIC */
	union {
		struct arch_hit hit;
		struct proc_mapping mapping;
	};
};

/* Tries a breakpoint on the caller, and gives the time that a hit takes. This and the next two set
 * errno on failure. */
bool breakpoints_try(uint64_t *hit_ns);

/* Locks up to `ring_bytes` for events, and wakes `epoll_fd` (or -1) as they pile up. */
struct breakpoints *breakpoints_open(pid_t tid, size_t ring_bytes, int epoll_fd);
bool breakpoints_set(struct breakpoints *breakpoints, uint64_t address);
void breakpoints_clear(struct breakpoints *breakpoints, uint64_t address);
size_t breakpoints_ring_bytes(const struct breakpoints *breakpoints);

/* Appends the events up to `until_ns`, in order. */
void breakpoints_read(struct breakpoints *breakpoints, uint64_t until_ns, GArray *events);

/* Returns how many hits the ring had no room for. */
uint64_t breakpoints_close(struct breakpoints *breakpoints);
