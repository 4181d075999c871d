#include <stacktally/image/ranges.h>

#include <stacktally/base/ids.h>
#include <stacktally/base/sort.h>
#include <stdbool.h>

GArray *ranges_new(void)
{
	return g_array_new(false, false, sizeof(struct range));
}

void ranges_add(GArray *ranges, uint64_t start, uint64_t end, const char *name, uint64_t tag)
{
	struct range range = { .start = start, .end = end, .name = name, .tag = tag };

	/* Linkers move the code that they discard to address 0, or to -1. */
	if (start != 0 && start < end)
		g_array_append_val(ranges, range);
}

void ranges_expect(GArray *ranges, size_t count)
{
	const guint used = ranges->len;

	g_array_set_size(g_array_set_size(ranges, used + count), used);
}

static int outer_first(gconstpointer a, gconstpointer b, gpointer data)
{
	const struct range *ranges = data;

	return COMPARE(ranges[((const struct sort_item *)b)->row].end,
		       ranges[((const struct sort_item *)a)->row].end);
}

/* By start, and of those with the same start the outer first. */
static struct sort_item *order_of(const struct range *ranges, size_t count)
{
	struct sort_item *order = g_new(struct sort_item, count);

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ranges[i].start, i };
	sort_items(order, count);
	for (size_t first = 0, end = 1; first < count; first = end++) {
		while (end < count && order[end].key == order[first].key)
			end++;
		if (end - first > 1)
			g_qsort_with_data(order + first, (gint)(end - first), sizeof(*order),
					  outer_first, (void *)ranges);
	}
	return order;
}

void ranges_sort(GArray *ranges)
{
	struct range *all = (struct range *)ranges->data;
	g_autofree struct sort_item *order = order_of(all, ranges->len);
	uint64_t reach = 0;

	/* In place, one cycle of the permutation at a time. */
	for (size_t first = 0; first < ranges->len; first++) {
		struct range displaced = all[first];
		size_t at = first;

		for (size_t from; (from = order[at].row) != first; at = from) {
			all[at] = all[from];
			order[at].row = at;
		}
		all[at] = displaced;
		order[at].row = at;
	}
	for (size_t i = 0; i < ranges->len; i++) {
		struct range *range = &g_array_index(ranges, struct range, i);

		reach = MAX(reach, range->end);
		range->reach = reach;
	}
}

const struct range *ranges_find(const GArray *ranges, uint64_t addr)
{
	const struct range *all = (const struct range *)ranges->data;
	size_t low = 0, high = ranges->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (all[middle].start <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low > 0 && all[low - 1].reach > addr; low--)
		if (all[low - 1].end > addr)
			return &all[low - 1];
	return NULL;
}

static uint64_t start_at(const GArray *ranges, guint index)
{
	return index < ranges->len ? g_array_index(ranges, struct range, index).start : UINT64_MAX;
}

/* No range starts at 0 or at UINT64_MAX. */
GArray *ranges_starts(const GArray *some, const GArray *others)
{
	GArray *starts = g_array_new(false, false, sizeof(uint64_t));
	uint64_t start, last = 0;

	for (guint i = 0, k = 0; i < some->len || k < others->len; last = start) {
		start = start_at(some, i) < start_at(others, k) ? start_at(some, i++)
								: start_at(others, k++);
		if (start != last)
			g_array_append_val(starts, start);
	}
	return starts;
}
