/* Calls that have nothing to wait for, but give up with EINTR if they find a signal pending. */
#include "harm.h"

static void drain(const char *unused)
{
	int ends[2];

	(void)unused;
	open_pty(ends, 1, 0);
	while (running())
		expect("tcdrain", or_errno(tcdrain(ends[0])), 0);
}

/* On many kernels, tmpfs looks for a signal before each page. */
static void allocate(const char *unused)
{
	int file = MUST(memfd_create("allocated", 0));

	(void)unused;
	while (running()) {
		expect("fallocate", or_errno(fallocate(file, 0, 0, 1 << 20)), 0);
		MUST(ftruncate(file, 0));
	}
}

int main(int argc, char **argv)
{
	static const struct harm_case cases[] = {
		{ "tcdrain", drain },
		{ "fallocate", allocate },
	};

	return harm_main(argc, argv, cases, COUNT(cases));
}
