/* The state of counting, and what its files offer each other. Times are CLOCK_MONOTONIC. */
#pragma once

#include "counting.h"

/* A wanted function of one image. */
struct function {
	uint64_t address; /* an ELF address, like those in `returns` */
	struct arch_returns returns;
	uint32_t site; /* in the recording */
	char *label;
	struct pipeline_function *request;
	bool dropped;
};

/* That function in one process. It outlasts an unloading, so that a reloading is noticed. */
struct probe {
	struct function *function;
	uint64_t bias;
	uint64_t inode, file_offset;
	bool mapped;
};

static inline uint64_t probe_address(const struct probe *probe)
{
	return probe->function->address + probe->bias;
}

/* That probe in one thread. */
struct account {
	struct probe *probe;
	struct profile_calls calls; /* since the last write */
	bool written;
	uint64_t booked_ns;  /* `calls` covers the time up to here; 0 while it is not mapped */
	uint64_t entered_ns; /* of the last outermost call */
	unsigned depth;	     /* its open calls */
	uint64_t burst_hits;
};

/* A breakpoint: on a function's entry, on a way out, or both. */
struct slot {
	uint64_t address; /* 0 if it is free */
	struct account *entry;
	uint64_t since_ns;
	uint64_t retired_ns; /* if not 0, it stays only for the calls that are open */
	uint64_t stray_hits; /* in this burst, that neither began nor ended a call */
};

/* A place that calls a function, and so a place that it returns to. The figures fade. */
struct caller {
	struct account *account;
	uint64_t address;
	double calls, timed;
	bool banned; /* too much other traffic passes there */
};

/* A thread's totals. */
struct odometer {
	uint64_t time_ns, runnable_ns, blocked_ns, hits;
};

/* A call whose return will be seen. */
struct open_call {
	struct account *account;
	struct arch_hit entry;
	struct odometer start;
	bool by_caller; /* else by the function's own return instructions */
};

struct counted_thread {
	pid_t tid;
	struct counted_process *process;
	GPtrArray *accounts; /* one for each of the process's probes */
	bool exited;

	struct breakpoints *breakpoints; /* or NULL */
	int refusal;			 /* why it has none, for as long as it has not run since */
	struct proc_schedstat refused_at;
	struct slot slots[ARCH_BREAKPOINTS];
	size_t capacity; /* how many of them the kernel grants */
	GArray *callers;
	bool rotating, wants_plan;
	size_t turn;
	uint64_t turn_ends_ns;

	GArray *open_calls; /* the outermost first */
	struct odometer odometer;
	enum breakpoint_event_kind state; /* resumed, preempted or blocked */
	bool stirred;			  /* it has had an event since `settled_ns` */
	uint64_t settled_ns, settled_hits, overflow_ns;

	/* Overhead beyond the budget. A burst lasts as long as there is some. */
	double debt_ns;
	uint64_t burst_hits;

	GArray *trail, *slow_calls; /* see trail.c */
};

struct counted_process {
	pid_t pid;
	GPtrArray *probes, *threads;
	uint64_t forked_ns; /* when it was found, if it is a new fork that has made no call yet */
	uint64_t mapped_ns; /* when it last mapped a file as code, or 0 */
	pid_t mapper;	    /* the thread that did, until the tracer is told */
	bool stale;	    /* its probes may no longer be those of its mappings */
};

struct counting {
	struct counting_host host;
	uint64_t origin_ns, hit_ns;
	int epoll_fd, timer_fd;
	bool ready;
	uint64_t tick_ns; /* the latest that the tracer has told of */
	uint64_t flushed_ns;

	GHashTable *images; /* serial to an array of struct function */
	GHashTable *processes, *threads;
	GArray *events;
	size_t ring_room;   /* what the memlock limit has left */
	size_t spare_rings; /* and the descriptor limit */
	unsigned slow_calls;
	bool told_of_children, told_of_refusal;
};

static inline uint64_t counting_now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* ---- counting.c ---- */

void counting_note(struct counting *counting, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* ---- probes.c ---- */

GHashTable *probes_new_cache(void);

/* Whether a wanted function lies in one of the mappings. */
bool probes_wanted_in(struct counting *counting, const struct unwind_space *space);

/* Makes the probes those of `space`, as far as the kernel confirms that it still holds. */
void probes_update(struct counting *counting, struct counted_process *process,
		   const struct unwind_space *space);

/* The process has mapped code, or with NULL has called exec. */
void probes_see_mapping(struct counted_process *process, const struct proc_mapping *mapping);

/* ---- watch.c ---- */

/* Why breakpoints_try() failed with the errno `cause`. */
void watch_explain_refusal(int cause, GError **error);

/* All zero if the thread is gone. */
struct proc_schedstat watch_read_counters(pid_t pid, pid_t tid);

/* `crowd` threads are about to want a ring. */
struct counted_thread *watch_begin(struct counting *counting, struct counted_process *process,
				   pid_t tid, size_t crowd);

/* Arms the thread for the probes that are new to it. Unless `doubt` is 0, calls of theirs may have
 * been missed since `blind_since_ns`. */
void watch_arm(struct counting *counting, struct counted_thread *thread, unsigned doubt,
	       uint64_t blind_since_ns);

/* After its events up to `time_ns`: books the time, keeps the budget, and moves the breakpoints. */
void watch_settle(struct counting *counting, struct counted_thread *thread, uint64_t time_ns);

/* Before a write: a thread without a ring has been missed only if it has run. */
void watch_check_refused(struct counting *counting, struct counted_thread *thread);

/* Takes the breakpoints away. */
void watch_end(struct counting *counting, struct counted_thread *thread, uint64_t time_ns);
void watch_free(struct counted_thread *thread);

void watch_add_doubt(struct counted_thread *thread, unsigned doubt);

/* ---- slots.c ---- */

struct slot *slot_at(struct counted_thread *thread, uint64_t address);

/* Chooses the breakpoints and sets them. Returns 0, or the errno of a refusal. */
int slots_plan(struct counted_thread *thread, uint64_t time_ns);

/* Notes a call that returns to `address`, for the next choice. */
void slots_note_call(struct counted_thread *thread, struct account *account, uint64_t address,
		     bool timed);

/* ---- matching.c ---- */

/* Takes a hit or a context switch. */
void matching_take(struct counting *counting, struct counted_thread *thread,
		   const struct breakpoint_event *event);

/* Whether an open call's return is expected at `address`. */
bool matching_awaits(const struct counted_thread *thread, uint64_t address);

/* Leaves the open calls untimed: those that `address` was to end, or with 0 all. */
void matching_give_up(struct counted_thread *thread, uint64_t address);

/* ---- trail.c ---- */

void trail_add_sample(struct counted_thread *thread, uint64_t tick_ns,
		      const struct ledger_entry *entry);
void trail_add_slow_call(struct counting *counting, struct counted_thread *thread,
			 const struct open_call *call, uint64_t end_ns,
			 const struct profile_time *time);

/* Writes the slow calls that ended before `sampled_ns`, up to which all samples have come. */
void trail_flush(struct counting *counting, struct counted_thread *thread, uint32_t id,
		 uint64_t sampled_ns);
