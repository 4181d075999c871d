/* A model that is cheap on average, but overruns the frame whenever it rebuilds its mesh. */
#include "model.h"

#include <time.h>

#define CELLS 4096
#define REMESH_NS 15000000

static double heat[CELLS];
static double widths[CELLS];

static DISTINCT void relax(void)
{
	for (int i = 1; i < CELLS - 1; i++)
		heat[i] = 0.5 * (heat[i - 1] + heat[i + 1]);
}

/* Bounded by the clock, so that it overruns on a machine of any speed. */
static DISTINCT void remesh(void)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do {
		for (int pass = 0; pass < 8; pass++)
			for (int i = 1; i < CELLS; i++)
				widths[i] = 1 / (1 + widths[i - 1] + heat[i]);
		clock_gettime(CLOCK_MONOTONIC, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
		 REMESH_NS);
}

void model_init(void)
{
	for (int i = 0; i < CELLS; i++)
		heat[i] = 300 + i % 17;
}

double model_step(long frame)
{
	if (frame % 80 == 40)
		remesh();
	for (int pass = 0; pass < 32; pass++)
		relax();
	return heat[CELLS / 2] + widths[CELLS / 2];
}
