/* The aggregation by code and by thread. */
#include "costs.h"
#include "links.h"
#include "wait_rows.h"

#include <inttypes.h>
#include <stacktally/analysis/tally.h>
#include <stacktally/base/sort.h>

static const char *row_name(struct tally_builder *builder, const struct profile *profile,
			    enum profile_by by, const struct profile_frame *frame)
{
	const struct profile_function *function = &profile->functions[frame->function];
	const struct profile_library *library = &profile->libraries[function->library];

	if (by == PROFILE_BY_LIBRARY || library->role == PROFILE_ROLE_MARKER)
		return library->name;
	if (by == PROFILE_BY_ADDRESS)
		return builder_name(builder, "%s+0x%" PRIx64, library->name, frame->address);
	if (by == PROFILE_BY_LINE && frame->file != PROFILE_NONE)
		return builder_name(builder, "%s:%u", file_label(profile, frame->file),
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
static size_t assign_rows(struct tally_builder *builder, const struct profile *profile,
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
			struct profile_row *row = builder_row(builder, builder_add_row(builder));

			row->name = row_name(builder, profile, by, frame);
			row->library = library;
			if (by != PROFILE_BY_LIBRARY) {
				row->function = frame->function;
				row->frame = i;
				row->inlined = frame->inlined;
			}
		} else if (!frame->inlined && !per_library) {
			builder_row(builder, rows[i])->inlined = false;
		}
	}
	return g_hash_table_size(ids);
}

static void count_code(struct tally_builder *builder, const struct profile *profile,
		       enum profile_by by)
{
	g_autofree uint32_t *rows = g_new(uint32_t, profile->frame_count);
	size_t row_count = assign_rows(builder, profile, by, rows);
	g_autofree struct link *links = link_nodes(profile, rows, row_count);

	for (const struct profile_cell *cell; (cell = builder_next(builder));) {
		uint32_t node = by == PROFILE_BY_LINE ? profile_charged_node(profile, cell->stack)
						      : cell->stack;

		builder_add_self(builder, links[node].key);
		if (cell->idle)
			builder_row(builder, links[node].key)->idle_ns +=
				profile_wall_ns(&cell->time);
		for (; node != PROFILE_NONE; node = link_next(links, node))
			if (links[node].first)
				builder_add_total(builder, links[node].key);
	}
}

static void count_threads(struct tally_builder *builder, const struct profile *profile,
			  enum profile_by by)
{
	size_t count = by == PROFILE_BY_THREAD ? profile->thread_count : profile->process_count;

	for (size_t i = 0; i < count; i++) {
		struct profile_row *row = builder_row(builder, builder_add_row(builder));

		if (by == PROFILE_BY_THREAD) {
			row->name = profile->threads[i].name;
			row->thread = i;
			row->process = profile->threads[i].process;
		} else {
			row->name = profile->processes[i].name;
			row->process = i;
		}
	}
	for (const struct profile_cell *cell; (cell = builder_next(builder));)
		builder_add(builder, by == PROFILE_BY_THREAD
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
			tally->rows[i].total_chance = (struct profile_margin){ 0 };
}

struct profile_tally *profile_tally_full(const struct profile *profile, enum profile_by by,
					 enum profile_scope scope, GArray *members,
					 wait_row_namer *namer)
{
	struct tally_builder *builder = builder_new(profile, scope, members);
	bool by_thread = by == PROFILE_BY_THREAD || by == PROFILE_BY_PROCESS;

	if (by_thread)
		count_threads(builder, profile, by);
	else if (by == PROFILE_BY_WAIT)
		count_waits(builder, profile);
	else if (by == PROFILE_BY_COST)
		count_costs(builder, profile, scope);
	else if (by == PROFILE_BY_CPU)
		count_cpus(builder, profile);
	else if (by == PROFILE_BY_FUNCTION_COST)
		count_function_costs(builder, profile);
	else
		count_code(builder, profile, by);

	struct profile_tally *tally = builder_finish(builder, namer);

	if (by_thread)
		clear_exact_margins(tally, profile);
	return tally;
}

struct profile_tally *profile_tally_new(const struct profile *profile, enum profile_by by,
					enum profile_scope scope)
{
	return profile_tally_full(profile, by, scope, NULL, NULL);
}

void profile_tally_free(struct profile_tally *tally)
{
	if (!tally)
		return;
	g_free(tally->rows);
	g_string_chunk_free(tally->names);
	g_free(tally);
}

uint32_t *profile_library_ranks(const struct profile *profile)
{
	g_autofree struct sort_item *order = g_new0(struct sort_item, profile->library_count);
	uint32_t *ranks = ids_none(profile->library_count);
	uint32_t next = 0;

	for (size_t i = 0; i < profile->library_count; i++)
		order[i] = (struct sort_item){ UINT64_MAX, i };
	for (size_t i = 0; i < profile->cell_count; i++) {
		const struct charge *charge = &profile->charges[profile->cells[i].stack];

		if (charge->caller != PROFILE_NONE)
			order[charge->library].key -= profile->cells[i].time.cpu_ns;
	}
	sort_items(order, profile->library_count);
	for (size_t i = 0; i < profile->library_count; i++)
		if (profile->libraries[order[i].row].role <= PROFILE_ROLE_PROGRAM)
			ranks[order[i].row] = next++;
	return ranks;
}

struct sorting {
	enum row_order order;
	enum profile_clock clock;
};

static int by_weight(gconstpointer a, gconstpointer b, gpointer data)
{
	const struct sorting *sorting = data;
	const struct profile_row *left = a, *right = b;
	bool self = sorting->order == ORDER_BY_SELF;
	uint64_t left_ns = profile_clock_ns(self ? &left->self : &left->total, sorting->clock);
	uint64_t right_ns = profile_clock_ns(self ? &right->self : &right->total, sorting->clock);

	return COMPARE(right_ns, left_ns);
}

bool row_is_mainly_idle(const struct profile_row *row)
{
	return row->idle_ns > profile_wall_ns(&row->self) / 2;
}

static int idle_last(gconstpointer a, gconstpointer b, gpointer data G_GNUC_UNUSED)
{
	return COMPARE(row_is_mainly_idle(a), row_is_mainly_idle(b));
}

void put_idle_rows_last(struct profile_tally *tally, size_t count)
{
	g_qsort_with_data(tally->rows, (gint)count, sizeof(struct profile_row), idle_last, NULL);
}

void sort_rows(struct profile_tally *tally, enum row_order order, enum profile_clock clock)
{
	g_qsort_with_data(tally->rows, (gint)tally->count, sizeof(struct profile_row), by_weight,
			  &(struct sorting){ order, clock });
}
