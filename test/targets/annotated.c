/* Spends its time on known lines, each marked by a comment, for a third of a second. */
#include <math.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#ifndef INTERRUPT_US
#define INTERRUPT_US 0
#endif

#define DISTINCT __attribute__((noinline))

volatile double total;

static inline __attribute__((always_inline)) void blend(int rounds)
{
	for (int i = 0; i < rounds; i++)
		total = total * 0.5 + i; /* in the inlined function */
}

static DISTINCT void mix(int rounds)
{
	blend(rounds); /* the inlined call */
	for (int i = 0; i < rounds / 8; i++)
		total = sin(total + i); /* the call of libm */
}

static DISTINCT void descend(int depth)
{
	if (depth > 0)
		descend(depth - 1); /* the recursive call */
	else
		mix(100000);
	total++;
}

static void interrupt(int number)
{
	for (int i = 0; i < 200000; i++)
		total += number;
}

int main(void)
{
	if (INTERRUPT_US) {
		signal(SIGALRM, interrupt);
		ualarm(INTERRUPT_US, INTERRUPT_US);
	}
	while (clock() < CLOCKS_PER_SEC / 3)
		descend(5);
	return 0;
}
