/* A library whose constructor makes its first call. */
#include "../../example/model.h"

static volatile long steps;

DISTINCT void plugin_step(long amount)
{
	steps += amount;
}

__attribute__((constructor)) static void begin(void)
{
	plugin_step(1);
}
