/*
 * A stand-in for one rank of an MPI program, and with -DLIBRARY for the MPI library. Rank 2 is
 * still computing; the others spin at a barrier, each somewhere else inside the library.
 */
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

void MPI_Barrier(long rank);

static volatile int sink;

#ifdef LIBRARY

static NOINLINE void progress(long depth)
{
	if (depth == 0) {
		puts("ready");
		fflush(stdout);
	}
	while (depth == 0 && sink == 0)
		;
	if (depth > 0)
		progress(depth - 1);
	sink++;
}

void MPI_Barrier(long rank)
{
	progress(rank);
	sink++;
}

#else

static NOINLINE void solve(void)
{
	puts("ready");
	fflush(stdout);
	while (sink == 0)
		;
}

int main(void)
{
	long rank = strtol(getenv("PMIX_RANK") ?: "0", NULL, 10);

	if (rank == 2)
		solve();
	MPI_Barrier(rank);
	return sink;
}

#endif
