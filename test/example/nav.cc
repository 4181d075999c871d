// A model in C++ that now and then waits for a child process, which no CPU profile shows.
#include "model.h"

#include <array>
#include <cstdio>

namespace nav
{

class Kalman
{
      public:
	DISTINCT double update(double measurement);

      private:
	std::array<double, 64> estimates{};
	double variance = 1;
};

double Kalman::update(double measurement)
{
	for (double &estimate : estimates) {
		double gain = variance / (variance + 0.25);

		estimate += gain * (measurement - estimate);
		variance = (1 - gain) * variance + 0.01;
	}
	return estimates.back();
}

DISTINCT double fetch_ephemeris()
{
	FILE *child = popen("sleep 0.005; echo 42", "r");
	double value = 0;

	if (!child)
		return 0;
	if (fscanf(child, "%lf", &value) != 1)
		value = 0;
	pclose(child);
	return value;
}

static Kalman filter;
static double ephemeris;

} // namespace nav

void model_init(void)
{
	nav::ephemeris = 42;
}

double model_step(long frame)
{
	double position = 0;

	if (frame % 16 == 15)
		nav::ephemeris = nav::fetch_ephemeris();
	for (int i = 0; i < 1500; i++)
		position += nav::filter.update(nav::ephemeris + i % 7);
	return position;
}
