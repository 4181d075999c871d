/* A partner's model: shipped stripped, and much of its time is spent in libm. */
#include "model.h"

#include <math.h>

#define PANELS 30000

static double angles[PANELS];

static DISTINCT double panel_lift(double angle, double speed)
{
	double downwash = angle;

	for (int i = 0; i < 6; i++)
		downwash = angle / (1.5 + downwash * downwash);
	return sin(angle - downwash) * pow(speed, 1.8) * exp(-angle) + atan(downwash);
}

void model_init(void)
{
	for (int i = 0; i < PANELS; i++)
		angles[i] = 0.1 + 1.2 * i / PANELS;
}

double model_step(long frame)
{
	double lift = 0;

	for (int i = 0; i < PANELS; i++)
		lift += panel_lift(angles[i], 200.0 + frame % 50);
	return lift / PANELS;
}
