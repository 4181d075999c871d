/* Spends its time in functions that the compiler splits, copies, outlines or merges. */
#include "target.h"

struct pair {
	int used, unused;
};

static volatile int forever = 1;

FRAME __attribute__((cold)) static void unlikely(void)
{
	STAY();
}

FRAME static void has_cold_part(void)
{
	WORK();
	if (forever) {
		unlikely();
		WORK();
	}
}

__attribute__((noinline)) static void specialised(int constant)
{
	if (constant == 7) {
		WORK();
		unlikely();
		STAY();
	}
}

__attribute__((noinline)) static void scalarised(const struct pair *pair)
{
	if (pair->used)
		WORK();
}

FRAME static void parallel(void)
{
#pragma omp parallel num_threads(1)
	{
		WORK();
		forever = 2;
	}
	STAY();
}

void __internal_known(void);
void known(void) __attribute__((weak, alias("__internal_known")));
void known_by_longer_name(void) __attribute__((alias("__internal_known")));

FRAME void __internal_known(void)
{
	WORK();
}

FRAME static void twin_b(void)
{
	WORK();
	WORK();
}

FRAME static void twin_a(void)
{
	WORK();
	WORK();
}

int main(void)
{
	ready();
	while (forever) {
		struct pair pair = { forever, 0 };

		has_cold_part();
		specialised(7);
		scalarised(&pair);
		parallel();
		known_by_longer_name();
		twin_a();
		twin_b();
	}
	return 0;
}
