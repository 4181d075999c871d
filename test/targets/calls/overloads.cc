// Calls two overloads 60 times each. Half of the calls of one end in an exception.
#include <ctime>
#include <stdexcept>

namespace sim
{

static volatile int steps;

__attribute__((noipa)) void step(int frame)
{
	if (frame % 2)
		throw std::runtime_error("odd");
	steps = frame;
}

__attribute__((noipa)) void step(double frame)
{
	steps = static_cast<int>(frame);
}

} // namespace sim

int main()
{
	for (int frame = 0; frame < 60; frame++) {
		const timespec pause = { 0, 3000000 };

		nanosleep(&pause, nullptr);
		sim::step(0.5 * frame);
		try {
			sim::step(frame);
		} catch (const std::exception &) {
			sim::steps = 0;
		}
	}
}
