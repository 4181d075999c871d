/*
 * Each stack becomes a point, the sum of a pseudo-random vector for each of its parts. If threads
 * are independent, their deviations from their own means add up, within a tick, to a square as
 * large as the sum of their squares. For N threads in lockstep it is N times that.
 */
#include "lockstep.h"

#include <math.h>

/* The mean follows a thread through its long phases, which sampling cannot get wrong. */
#define MEAN_SAMPLES 64

#define MAX_FRAMES 16
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static void add_vector(float point[LOCKSTEP_AXES], uint64_t part)
{
	part *= GOLDEN_RATIO;
	part = (part ^ part >> 32) * GOLDEN_RATIO;
	for (int axis = 0; axis < LOCKSTEP_AXES; axis++)
		point[axis] += (float)(int8_t)(part >> (32 + 8 * axis));
}

/* Processes that map the same file share its image, so their points agree too. */
static void locate(const struct unwind_stack *stack, float point[LOCKSTEP_VIEWS][LOCKSTEP_AXES])
{
	const struct unwind_frame *frames = stack->frames;

	for (size_t i = 0; i < MIN(stack->count, MAX_FRAMES); i++) {
		if (i == 0 || frames[i].image != frames[i - 1].image)
			add_vector(point[0], (uintptr_t)frames[i].image);
		if (i > 0)
			add_vector(point[1], (uintptr_t)frames[i].image + frames[i].address);
	}
}

static void end_tick(struct lockstep *lockstep)
{
	for (int view = 0; view < LOCKSTEP_VIEWS; view++) {
		for (int axis = 0; axis < LOCKSTEP_AXES; axis++) {
			double sum = lockstep->tick_sum[view][axis];

			lockstep->together[view] += sum * sum;
			lockstep->tick_sum[view][axis] = 0;
		}
	}
}

void lockstep_add(struct lockstep *lockstep, struct lockstep_thread *thread, uint64_t tick,
		  const struct unwind_stack *stack)
{
	float point[LOCKSTEP_VIEWS][LOCKSTEP_AXES] = { 0 };

	if (tick != lockstep->tick)
		end_tick(lockstep);
	lockstep->tick = tick;
	lockstep->samples++;
	thread->samples = MIN(thread->samples + 1, MEAN_SAMPLES);
	locate(stack, point);

	for (int view = 0; view < LOCKSTEP_VIEWS; view++) {
		for (int axis = 0; axis < LOCKSTEP_AXES; axis++) {
			float *mean = &thread->mean[view][axis];

			*mean += (point[view][axis] - *mean) / (float)thread->samples;

			double deviation = point[view][axis] - *mean;

			lockstep->tick_sum[view][axis] += (float)deviation;
			lockstep->apart[view] += deviation * deviation;
		}
	}
}

struct profile_lockstep lockstep_take(struct lockstep *lockstep)
{
	uint64_t samples = lockstep->samples;
	double factor = 1;

	end_tick(lockstep);
	for (int view = 0; view < LOCKSTEP_VIEWS; view++)
		if (lockstep->apart[view] > 0)
			factor = MAX(factor, lockstep->together[view] / lockstep->apart[view]);
	*lockstep = (struct lockstep){ 0 };
	return (struct profile_lockstep){ samples, (uint64_t)round(factor * (double)samples) };
}
