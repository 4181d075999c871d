/* The aggregation by code and by thread. */
#include "tally.h"
#include "ids.h"

#include <inttypes.h>

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static const char *row_name(struct counter *counter, const struct profile *profile,
			    enum profile_by by, const struct profile_frame *frame)
{
	const struct profile_function *function = &profile->functions[frame->function];
	const struct profile_library *library = &profile->libraries[function->library];

	if (by == PROFILE_BY_LIBRARY || library->role == PROFILE_ROLE_MARKER)
		return library->name;
	if (by == PROFILE_BY_ADDRESS)
		return counter_name(counter, "%s+0x%" PRIx64, library->name, frame->address);
	if (by == PROFILE_BY_LINE && frame->file != PROFILE_NONE)
		return counter_name(counter, "%s:%u", base_name(profile->files[frame->file].path),
				    frame->line);
	return function->name;
}

/* The frames of one library, or of one function for lines, share a row if this is equal. */
static uint64_t place_of(const struct profile_frame *frame, enum profile_by by)
{
	if (by == PROFILE_BY_ADDRESS)
		return frame->address;
	if (by == PROFILE_BY_LINE && frame->file != PROFILE_NONE)
		return ids_pair(frame->file, frame->line);
	return UINT64_MAX;
}

/* Gives each frame a row. Returns how many rows there are. */
static size_t assign_rows(struct counter *counter, const struct profile *profile,
			  enum profile_by by, uint32_t *rows)
{
	g_autoptr(GHashTable) places = ids_new();
	g_autoptr(GHashTable) ids = ids_new();

	/* Backwards, so that an address goes by its innermost inlined function. */
	for (size_t i = profile->frame_count; i-- > 0;) {
		const struct profile_frame *frame = &profile->frames[i];
		uint32_t library = profile->functions[frame->function].library;
		bool per_library = by == PROFILE_BY_LIBRARY || by == PROFILE_BY_ADDRESS;
		uint64_t key = ids_pair(per_library ? library : frame->function,
					ids_intern(places, place_of(frame, by)));
		size_t count = g_hash_table_size(ids);

		rows[i] = ids_intern(ids, key);
		if (rows[i] == count) {
			struct profile_row *row = counter_row(counter, counter_add_row(counter));

			row->name = row_name(counter, profile, by, frame);
			row->library = library;
			if (by != PROFILE_BY_LIBRARY) {
				row->function = frame->function;
				row->frame = i;
				row->inlined = frame->inlined;
			}
		} else if (!frame->inlined && !per_library) {
			counter_row(counter, rows[i])->inlined = false;
		}
	}
	return g_hash_table_size(ids);
}

static void count_code(struct counter *counter, const struct profile *profile, enum profile_by by)
{
	g_autofree uint32_t *rows = g_new(uint32_t, profile->frame_count);
	size_t row_count = assign_rows(counter, profile, by, rows);
	g_autofree struct link *links = link_nodes(profile, rows, row_count);

	for (const struct profile_cell *cell; (cell = counter_next(counter));) {
		uint32_t node = cell->stack;

		counter_add_self(counter, links[node].key);
		for (; node != PROFILE_NONE; node = links[node].next)
			if (links[node].first)
				counter_add_total(counter, links[node].key);
	}
}

static void count_threads(struct counter *counter, const struct profile *profile,
			  enum profile_by by)
{
	size_t count = by == PROFILE_BY_THREAD ? profile->thread_count : profile->process_count;

	for (size_t i = 0; i < count; i++) {
		struct profile_row *row = counter_row(counter, counter_add_row(counter));

		if (by == PROFILE_BY_THREAD) {
			row->name = profile->threads[i].name;
			row->thread = i;
			row->process = profile->threads[i].process;
		} else {
			row->name = profile->processes[i].name;
			row->process = i;
		}
	}
	for (const struct profile_cell *cell; (cell = counter_next(counter));)
		counter_add(counter, by == PROFILE_BY_THREAD
					     ? cell->thread
					     : profile->threads[cell->thread].process);
}

/* Unless stacks are filtered out, a thread's time is the kernel's count and no estimate. */
static void clear_exact_margins(struct profile_tally *tally, const struct profile *profile)
{
	if (profile_wall_ns(&profile->totals.time) != profile_wall_ns(&profile->totals.all_threads))
		return;
	for (size_t i = 0; i < tally->count; i++)
		tally->rows[i].self_margin = tally->rows[i].total_margin =
			(struct profile_margin){ 0 };
}

static struct profile_tally *count_all(struct counter *counter, const struct profile *profile,
				       enum profile_by by, enum profile_scope scope)
{
	bool by_thread = by == PROFILE_BY_THREAD || by == PROFILE_BY_PROCESS;

	if (by_thread)
		count_threads(counter, profile, by);
	else if (by == PROFILE_BY_WAIT)
		count_waits(counter, profile);
	else if (by == PROFILE_BY_COST)
		count_costs(counter, profile, scope);
	else if (by == PROFILE_BY_FUNCTION_COST)
		count_function_costs(counter, profile);
	else
		count_code(counter, profile, by);

	struct profile_tally *tally = counter_finish(counter);

	if (by_thread)
		clear_exact_margins(tally, profile);
	return tally;
}

struct profile_tally *profile_tally_new(const struct profile *profile, enum profile_by by,
					enum profile_scope scope)
{
	return count_all(counter_new(profile, scope), profile, by, scope);
}

struct profile_tally *profile_tally_members(const struct profile *profile, enum profile_by by,
					    GArray *members)
{
	struct counter *counter = counter_new(profile, PROFILE_ALL_THREADS);

	counter_note_members(counter, members);
	return count_all(counter, profile, by, PROFILE_ALL_THREADS);
}
