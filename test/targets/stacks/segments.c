/* Has code in a second executable segment, if it is linked with the section "far" moved away. */
#include "target.h"

static volatile int forever = 1;

FRAME static void spin(void)
{
	ready();
	while (forever)
		WORK();
}

FRAME __attribute__((section("far"))) static void far_away(void)
{
	spin();
	STAY();
}

int main(void)
{
	far_away();
	return 0;
}
