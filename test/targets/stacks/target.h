/* What the programs for the tests of stacks and names share. */
#pragma once

#include <stdio.h>
#include <sys/prctl.h>

/* A function that stays a frame of its own, under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa))
#endif

/* Placed after a call, it keeps that from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

static inline void ready(void)
{
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	puts("ready");
	fflush(stdout);
}

/* About a millisecond's work, in the function that uses it. */
#define WORK()                                                        \
	do {                                                          \
		for (volatile int round = 0; round < 500000; round++) \
			STAY();                                       \
	} while (0)
