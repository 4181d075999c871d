/* The recording: its model, writer and reader, and the one aggregation that every view uses. */
#pragma once

#include <stacktally/unwind.h>

/* Times count from the start of the recording. Ids index the profile's arrays. */
#define PROFILE_NONE UINT32_MAX

/* ---- The model ---- */

/* Thread time. Wall time is the sum of the three. */
struct profile_time {
	uint64_t cpu_ns;
	uint64_t runnable_ns;
	uint64_t blocked_ns;
};

static inline uint64_t profile_wall_ns(const struct profile_time *time)
{
	return time->cpu_ns + time->runnable_ns + time->blocked_ns;
}

/* One program run by one process: an exec starts another. */
struct profile_process {
	pid_t pid, parent_pid;
	const char *name;
	const char *command;
	const char *host;
	int rank; /* the MPI rank, or -1 */
};

struct profile_thread {
	uint32_t process;
	pid_t tid;
	const char *name;
};

/* What a blocked thread waits for. It reads as `text`, then the peer: reading a pipe from
 * 4211 "php fetch.php". Waits that differ only in `peer_id` are one row. */
struct profile_wait {
	enum proc_wait_kind kind;
	const char *call; /* the system call; empty if none */
	const char *text;
	pid_t peer_id; /* the process or thread at the other end, or 0 */
	const char *peer_name;
};

/* Why no sample could see some of a thread's time. */
enum profile_cause {
	PROFILE_SEEN,
	PROFILE_CAUSE_BRIEF,	/* it ran or slept only between samples */
	PROFILE_CAUSE_LATE,	/* the tracer got no CPU in time */
	PROFILE_CAUSE_REALTIME, /* real-time threads left no CPU from which to stop it safely */
	PROFILE_CAUSE_SLIDING,	/* stops slid to system calls */
	PROFILE_CAUSE_KERNEL,	/* kernel mode, which the stop-free source cannot see */
	PROFILE_CAUSE_FORKED,	/* just forked, so a stop could cost a setuid exec its privilege */
	PROFILE_CAUSE_REMAPPED, /* a library was being replaced, so its code is ambiguous */
	PROFILE_CAUSE_DENIED,	/* no source was allowed to look */
	PROFILE_CAUSE_DROPPED,	/* the front end fell behind */
	PROFILE_CAUSE_HELD,	/* it could not stop: exiting, or busy in the kernel */
	PROFILE_CAUSE_COUNT,
};

/* A stretch of one thread's life. `time` is its weight, calibrated against the kernel's counters,
 * so it need not equal the stretch's length. A thread's samples come in order and do not overlap.
 */
struct profile_sample {
	uint64_t start_ns, end_ns;
	struct profile_time time;
	uint32_t thread;
	uint32_t stack; /* for the writer, ignored unless `cause` is PROFILE_SEEN */
	uint32_t wait;	/* PROFILE_NONE if the thread was running or runnable */
	uint32_t looks; /* how many sampling ticks it stands for: the n of the error margins */
	enum profile_cause cause;
};

/* What the run has cost so far. Each counter is a total. */
struct profile_progress {
	uint64_t time_ns;
	uint64_t ticks;
	uint64_t stops, stall_ns, max_stall_ns;
	uint64_t restarts, finished_transfers; /* repairs */
	uint64_t dropped;
};

enum profile_note_kind {
	PROFILE_NOTE_RATE,    /* the overhead budget lowered the rate */
	PROFILE_NOTE_MOVED,   /* a thread moved to the stop-free source */
	PROFILE_NOTE_REFUSED, /* a process could not be sampled */
	PROFILE_NOTE_OTHER,
};

struct profile_run {
	int64_t started_unix_ns;
	double rate_hz; /* as asked */
	const char *command;
};

/* ---- Reading ---- */

/* One or more recordings, merged and filtered. */
struct profile;

/* ---- Writing ---- */

/* Interns what it is given, and buffers it until the next flush. */
struct profile_writer;

/* Writes to `fd`, which it does not own, and feeds `live` the same records at each flush. Either
 * may be absent (-1, NULL). */
struct profile_writer *profile_writer_new(int fd, struct profile *live,
					  const struct profile_run *run);
void profile_writer_free(struct profile_writer *writer);

uint32_t profile_write_process(struct profile_writer *writer,
			       const struct profile_process *process);
uint32_t profile_write_thread(struct profile_writer *writer, const struct profile_thread *thread);
void profile_write_thread_name(struct profile_writer *writer, uint32_t thread, const char *name);

/* Names each address the first time it is seen, and keeps no reference to an image. */
uint32_t profile_write_stack(struct profile_writer *writer, const struct unwind_stack *stack);
uint32_t profile_write_wait(struct profile_writer *writer, const struct profile_wait *wait);
void profile_write_sample(struct profile_writer *writer, const struct profile_sample *sample);

/* The thread is blocked from `start_ns` until its next sample or idle run, its end, or the last
 * progress record: one entry however long that is. `cause` is as for a sample. */
void profile_write_idle(struct profile_writer *writer, uint32_t thread, uint64_t start_ns,
			uint32_t stack, uint32_t wait, enum profile_cause cause);
void profile_write_thread_end(struct profile_writer *writer, uint32_t thread, uint64_t time_ns);
void profile_write_note(struct profile_writer *writer, enum profile_note_kind kind,
			const char *text);

/* Writes all that is buffered as one frame. After a failure the file still reads up to the frame
 * before, and `live` is still fed. */
bool profile_writer_flush(struct profile_writer *writer, const struct profile_progress *progress,
			  GError **error);

/* The last flush. A recording without it reads as cut off. */
bool profile_writer_finish(struct profile_writer *writer, const struct profile_progress *progress,
			   GError **error);
