/* One tracing pthread, and the threads that it samples. Unless a function says otherwise, only that
 * pthread may call it. */
#pragma once

#include <stacktally/tracer/thread.h>

struct sampler;

/* Offered each thread that is not attached, after a tick or a stop. Returns whether it has taken
 * it, which it may then give to another sampler. */
typedef bool sampler_taker(void *data, struct thread *thread, const struct tick *tick);

/* Runs until sampling has ended or sampler_goes_on() is false. It is then called again if need be,
 * in a new pthread. */
typedef void sampler_loop(void *data, struct sampler *sampler);

struct sampler_setup {
	const struct services *services;
	int cpu; /* or PLACEMENT_MAIN */
	sampler_loop *loop;
	sampler_taker *take;
	void *data;
	int ended_fd; /* an eventfd to write to at the end, or -1 */
};

/* These five are for any pthread. sampler_start() sets errno on failure. */
struct sampler *sampler_new(const struct sampler_setup *setup);
bool sampler_start(struct sampler *sampler);
void sampler_give(struct sampler *sampler, struct thread *thread);
void sampler_wake(struct sampler *sampler);
void sampler_join(struct sampler *sampler);

bool sampler_goes_on(const struct sampler *sampler);

/* One tick. Between its beginning and its end, each sampler_look() samples the threads that have
 * been given to the sampler and have not had this tick. */
void sampler_begin_tick(struct sampler *sampler, const struct tick *tick, enum cause late_cause);
void sampler_look(struct sampler *sampler);
void sampler_end_tick(struct sampler *sampler);

/* Within a tick: takes over the threads of a sampler that is often late, and has not begun it. */
void sampler_stand_in(struct sampler *sampler, struct sampler *other);

/* For long work within a tick: lets go of the threads that have stopped meanwhile. */
void sampler_serve_pending(struct sampler *sampler);

/* To some thread, which may stop at any moment and would then wait for it. */
bool sampler_is_attached(const struct sampler *sampler);

/* Between ticks: waits until `until_ns`, a stop or sampler_wake(). */
void sampler_rest(struct sampler *sampler, uint64_t until_ns);

/* Waits for sampler_give() or sampler_wake() if it has had no thread for a while, and says so. */
bool sampler_doze(struct sampler *sampler);
