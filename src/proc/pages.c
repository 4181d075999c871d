#include <stacktally/proc/pages.h>

#include <glib.h>
#include <stacktally/proc/files.h>
#include <string.h>
#include <unistd.h>

size_t proc_page_entries(int pagemap_fd, uint64_t start, uint64_t end,
			 uint64_t entries[PROC_PAGES_AT_ONCE])
{
	const uint64_t page = (uint64_t)getpagesize();
	const size_t count = MIN((end - start) / page, PROC_PAGES_AT_ONCE);
	const size_t size = count * sizeof(*entries);

	memset(entries, 0xff, size);
	return pread(pagemap_fd, entries, size, (off_t)(start / page * sizeof(*entries))) ? count
											  : 0;
}

struct proc_pages proc_pages(int *fd, int keep_below, pid_t pid, pid_t tid)
{
	uint64_t field[6] = { 0 };
	char text[128], *next = text;

	/* The file may be that of a thread which has ended since. */
	for (int attempt = 0; attempt < 2 && !field[0]; attempt++) {
		if (attempt && *fd >= 0) {
			close(*fd);
			*fd = -1;
		}
		if (proc_reread(fd, keep_below, pid, tid, "statm", next = text, sizeof(text)) > 0)
			for (size_t i = 0; i < G_N_ELEMENTS(field); i++)
				field[i] = strtoull(next, &next, 10);
	}
	return (struct proc_pages){ field[0] - field[5], field[5] };
}
