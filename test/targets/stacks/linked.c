/* Is linked with a build of plugin.c. `linked` calls its empty function in a tight loop, and
 * `linked through` spins in a callback from it. */
#include "target.h"

void plugin_call(void (*callee)(void));
void plugin_nothing(void);

static volatile int forever = 1;

FRAME static void call_in_loop(void)
{
	ready();
	while (forever)
		plugin_nothing();
}

FRAME static void spin(void)
{
	ready();
	while (forever)
		WORK();
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1)
		plugin_call(spin);
	else
		call_in_loop();
	return 0;
}
