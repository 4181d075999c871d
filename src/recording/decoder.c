/* Checks one recording's records, and translates its ids into the store's. */
#include "decoder.h"
#include "call_records.h"
#include "code.h"
#include "refusal_fields.h"

#include <stacktally/base/text.h>
#include <stacktally/recording/wait_record.h>

static void define(struct decoder *decoder, enum id_kind kind, uint32_t id)
{
	table_add(decoder->ids[kind], &id);
}

/* ---- Definitions ---- */

static void read_text(struct decoder *decoder, struct fields *fields)
{
	size_t size = below(fields, fields->end - fields->next, FORMAT_MAX_TEXT + 1);
	g_autofree char *text = g_strndup((const char *)fields->next, size);

	g_ptr_array_add(decoder->texts, (gpointer)store_text(decoder->store, text));
}

static void read_run(struct decoder *decoder, struct fields *fields)
{
	struct recording *recording = &decoder->store->recording;
	double rate_hz = (double)get_number(fields) / 1000;
	const char *command = get_text(decoder, fields)->inert;

	if (recording->merged == 1) {
		recording->run.rate_hz = rate_hz;
		recording->run.command = command;
		recording->run.knows_host = fields->next < fields->end;
		if (recording->run.knows_host)
			get_refusal(fields, &recording->run.host);
	}
}

static struct profile_process get_process(struct decoder *decoder, struct fields *fields)
{
	struct profile_process process;

	process.pid = get_pid(fields);
	process.parent_pid = get_pid(fields);
	process.name = get_text(decoder, fields)->inert;
	process.command = get_text(decoder, fields)->inert;
	process.host = get_text(decoder, fields)->inert;
	process.rank = (int)get_below(fields, INT32_MAX) - 1;
	return process;
}

static void read_process(struct decoder *decoder, struct fields *fields)
{
	const struct profile_process process = get_process(decoder, fields);

	define(decoder, ID_PROCESS,
	       store_add_process(decoder->store, &process, decoder->continues));
}

static void read_process_again(struct decoder *decoder, struct fields *fields)
{
	uint32_t id = get_id(decoder, fields, ID_PROCESS);
	const struct profile_process process = get_process(decoder, fields);

	if (!fields->bad)
		store_replace_process(decoder->store, id, &process);
}

static void read_thread(struct decoder *decoder, struct fields *fields)
{
	struct profile_thread thread = { 0 };

	thread.process = get_id(decoder, fields, ID_PROCESS);
	thread.tid = get_pid(fields);
	thread.name = get_text(decoder, fields)->inert;
	if (!fields->bad)
		define(decoder, ID_THREAD,
		       store_add_thread(decoder->store, thread, decoder->continues));
}

static void read_thread_name(struct decoder *decoder, struct fields *fields)
{
	uint32_t thread = get_id(decoder, fields, ID_THREAD);
	const char *name = get_text(decoder, fields)->inert;

	if (!fields->bad)
		g_array_index(decoder->store->recording.threads, struct profile_thread, thread)
			.name = name;
}

static void read_library(struct decoder *decoder, struct fields *fields)
{
	struct image_info info = { 0 };

	info.name = get_text(decoder, fields)->raw;
	info.path = get_text(decoder, fields)->raw;
	info.build_id = get_text(decoder, fields)->raw;
	info.kind = get_enum(fields, IMAGE_ANONYMOUS, IMAGE_ANONYMOUS);
	info.abi = get_below(fields, ARCH_ABI_COUNT);
	info.modified_unix_ns = (int64_t)get_number(fields);

	unsigned flags = get_number(fields);

	info.checksum = fields->next < fields->end ? get_number(fields) : 0;
	define(decoder, ID_LIBRARY, store_add_library(decoder->store, &info, flags));
}

static void read_source(struct decoder *decoder, struct fields *fields)
{
	const struct text *path = get_text(decoder, fields);

	define(decoder, ID_SOURCE, store_add_file(decoder->store, path, get_number(fields)));
}

static void read_site(struct decoder *decoder, struct fields *fields)
{
	struct site site;

	site.library = get_id(decoder, fields, ID_LIBRARY);
	site.address = get_number(fields);
	site.start = site.address - get_number(fields);
	site.end = site.start + get_number(fields);
	site.depth = below(fields, get_number(fields) - 1, IMAGE_MAX_INLINE_DEPTH) + 1;
	for (size_t i = 0; i < site.depth; i++) {
		site.levels[i].function = get_text(decoder, fields);
		site.levels[i].file = get_id(decoder, fields, ID_SOURCE);
		site.levels[i].line = get_number(fields);
	}
	site.function_only = fields->next < fields->end && get_number(fields);
	if (!fields->bad)
		define(decoder, ID_SITE, store_add_site(decoder->store, &site));
}

static void read_site_name(struct decoder *decoder, struct fields *fields)
{
	uint32_t frame = get_id(decoder, fields, ID_SITE);
	const struct text *name = get_text(decoder, fields);
	uint64_t offset = get_number(fields), size = get_number(fields);

	if (!fields->bad)
		store_rename_site(decoder->store, frame, name, offset, size);
}

static void read_unread(struct decoder *decoder, struct fields *fields)
{
	uint32_t library = get_id(decoder, fields, ID_LIBRARY);
	struct image_unread unread;

	unread.kind = get_enum(fields, IMAGE_UNREAD_SHARED, IMAGE_UNREAD_NOTHING);
	unread.name = get_text(decoder, fields)->inert;
	if (!fields->bad && unread.kind)
		store_add_unread(decoder->store, library, unread);
}

/* The frames lie anywhere in a large table, so all are asked for before the first is used. */
static void read_stack(struct decoder *decoder, struct fields *fields)
{
	uint32_t stack = get_stack(decoder, fields), frames[FORMAT_MAX_SITES];
	const struct profile_frame *all = (void *)decoder->store->recording.frames->data;
	const size_t count = get_below(fields, FORMAT_MAX_SITES + 1);

	for (size_t i = 0; i < count; i++) {
		frames[i] = get_id(decoder, fields, ID_SITE);
		if (fields->bad)
			return;
		__builtin_prefetch(&all[frames[i] + 1].inlined);
	}
	for (size_t i = 0; i < count; i++) {
		stack = store_add_call(decoder->store, stack, frames[i]);
		define(decoder, ID_STACK, stack);
	}
}

static const char *text_by_id(void *decoder, uint64_t id)
{
	const GPtrArray *texts = ((struct decoder *)decoder)->texts;

	return id < texts->len ? ((const struct text *)texts->pdata[id])->inert : NULL;
}

static const char *intern_text(void *decoder, const char *text)
{
	return store_text(((struct decoder *)decoder)->store, text)->inert;
}

static void read_wait(struct decoder *decoder, struct fields *fields)
{
	const struct wait_record_texts texts = { text_by_id, intern_text, decoder };
	uint64_t numbers[WAIT_RECORD_FIELDS];
	size_t count = 0;
	struct thread_wait wait;

	while (count < WAIT_RECORD_FIELDS && fields->next < fields->end)
		numbers[count++] = get_number(fields);
	fields->bad |= !wait_record_decode(numbers, count, &texts, &wait);
	if (!fields->bad)
		define(decoder, ID_WAIT, table_add(decoder->store->recording.waits, &wait));
}

static void read_state(struct decoder *decoder, struct fields *fields)
{
	struct profile_cell state = { .cpu = -1 };

	state.thread = get_id(decoder, fields, ID_THREAD);
	state.stack = get_stack(decoder, fields);
	state.wait = get_id(decoder, fields, ID_WAIT);
	state.cause = get_enum(fields, CAUSE_COUNT - 1, CAUSE_BRIEF);
	fields->bad |= state.stack == PROFILE_NONE;
	if (!fields->bad)
		define(decoder, ID_STATE, table_add(decoder->store->recording.states, &state));
}

static void read_note(struct decoder *decoder, struct fields *fields)
{
	enum note_kind kind = get_enum(fields, NOTE_OTHER, NOTE_OTHER);
	g_autoptr(GString) text = g_string_new(get_text(decoder, fields)->raw);

	/* Version 1 has a refusal as text, with the remedy from its second line on. */
	const char *remedy = strstr(text->str, "\n  ");

	if (remedy)
		g_string_insert_c(text, remedy - text->str, '.');
	text_replace(text, "\n  ", " ");
	store_add_note(decoder->store, kind, text->str);
}

static void read_refusal(struct decoder *decoder, struct fields *fields)
{
	struct refusal refusal = { 0 };

	g_strlcpy(refusal.name, get_text(decoder, fields)->raw, PROC_NAME_SIZE);
	g_strlcpy(refusal.tracer_name, get_text(decoder, fields)->raw, PROC_NAME_SIZE);
	get_refusal(fields, &refusal);
	if (!fields->bad)
		store_add_refusal(decoder->store, &refusal);
}

/* ---- Time ---- */

static void read_sample(struct decoder *decoder, struct fields *fields)
{
	struct profile_span span = { .cell = get_id(decoder, fields, ID_STATE) };
	uint64_t gap_us = format_unzigzag(get_number(fields));
	uint64_t length_us = get_below(fields, FORMAT_MAX_TIME_US);

	span.time.cpu_ns = get_ns(fields);
	span.time.runnable_ns = get_ns(fields);
	span.time.blocked_ns = get_ns(fields);
	span.looks = get_below(fields, 1ull << 32);

	int cpu = fields->next < fields->end ? (int)get_below(fields, INT32_MAX) - 1 : -1;

	if (fields->bad)
		return;
	span.cell = store_state_on_cpu(decoder->store, span.cell, cpu);
	span.cpu = cpu;

	uint32_t id = recording_state(&decoder->store->recording, span.cell)->thread;
	struct thread_state *thread = store_thread(decoder->store, id);
	uint64_t start_us = below(fields, thread->end_us + gap_us, FORMAT_MAX_TIME_US);

	thread->end_us = start_us + length_us;
	span.start_ns = decoder->offset_ns + start_us * US;
	span.end_ns = span.start_ns + length_us * US;
	store_end_idle(decoder->store, id, span.start_ns);
	store_add_span(decoder->store, span);
}

static void read_idle(struct decoder *decoder, struct fields *fields)
{
	uint32_t state = get_id(decoder, fields, ID_STATE);
	uint64_t start_ns = decoder->offset_ns + get_ns(fields);

	if (fields->bad)
		return;

	uint32_t thread = recording_state(&decoder->store->recording, state)->thread;

	store_end_idle(decoder->store, thread, start_ns);
	store_thread(decoder->store, thread)->idle_state = state;
	store_thread(decoder->store, thread)->idle_start_ns = start_ns;
}

static void read_thread_end(struct decoder *decoder, struct fields *fields)
{
	uint32_t thread = get_id(decoder, fields, ID_THREAD);
	uint64_t end_ns = decoder->offset_ns + get_ns(fields);

	if (!fields->bad)
		store_end_idle(decoder->store, thread, end_ns);
}

static void advance(uint64_t *sum, uint64_t *own, struct fields *fields)
{
	uint64_t total = get_number(fields);

	*sum += total - *own;
	*own = total;
}

static void read_progress(struct decoder *decoder, struct fields *fields)
{
	struct run_totals *sum = &decoder->store->recording.progress;
	struct run_totals *own = &decoder->progress;
	uint64_t time_ns = get_ns(fields);

	decoder->store->recording.recorded_ns += time_ns - own->time_ns;
	own->time_ns = time_ns;
	sum->time_ns = MAX(sum->time_ns, decoder->offset_ns + own->time_ns);
	advance(&sum->ticks, &own->ticks, fields);
	advance(&sum->stops, &own->stops, fields);
	advance(&sum->stall_ns, &own->stall_ns, fields);
	own->max_stall_ns = get_number(fields);
	sum->max_stall_ns = MAX(sum->max_stall_ns, own->max_stall_ns);
	advance(&sum->restarts, &own->restarts, fields);
	advance(&sum->finished_transfers, &own->finished_transfers, fields);
	advance(&sum->dropped, &own->dropped, fields);
}

static void read_lockstep(struct decoder *decoder, struct fields *fields)
{
	decoder->store->recording.lockstep.samples += get_number(fields);
	decoder->store->recording.lockstep.as_if += get_number(fields);
}

static void read_end(struct decoder *decoder, struct fields *fields)
{
	read_progress(decoder, fields);
	decoder_finish(decoder);
	decoder->state = DECODER_ENDED;
}

/* ---- Records ---- */

static void (*const readers[RECORD_KIND_COUNT])(struct decoder *, struct fields *) = {
	[RECORD_TEXT] = read_text,
	[RECORD_RUN] = read_run,
	[RECORD_PROCESS] = read_process,
	[RECORD_THREAD] = read_thread,
	[RECORD_THREAD_NAME] = read_thread_name,
	[RECORD_THREAD_END] = read_thread_end,
	[RECORD_LIBRARY] = read_library,
	[RECORD_SOURCE] = read_source,
	[RECORD_SITE] = read_site,
	[RECORD_STACK] = read_stack,
	[RECORD_WAIT] = read_wait,
	[RECORD_STATE] = read_state,
	[RECORD_SAMPLE] = read_sample,
	[RECORD_IDLE] = read_idle,
	[RECORD_NOTE] = read_note,
	[RECORD_PROGRESS] = read_progress,
	[RECORD_END] = read_end,
	[RECORD_COUNTING] = read_counting,
	[RECORD_CALLS] = read_calls,
	[RECORD_SLOW_CALL] = read_slow_call,
	[RECORD_FRAME_TOTALS] = read_frame_totals,
	[RECORD_OVERRUN] = read_overrun,
	[RECORD_FRAME_TIME] = read_frame_time,
	[RECORD_ARCS] = read_arcs,
	[RECORD_PROCESS_AGAIN] = read_process_again,
	[RECORD_LOCKSTEP] = read_lockstep,
	[RECORD_REFUSAL] = read_refusal,
	[RECORD_SITE_NAME] = read_site_name,
	[RECORD_UNREAD] = read_unread,
};

static bool too_large(const struct store *store)
{
	return MAX(MAX(store->recording.nodes->len, store->recording.frames->len),
		   store->recording.states->len) > STORE_MAX_ROWS;
}

/* Returns its kind. */
static inline uint64_t next_record(struct fields *frame, struct fields *fields)
{
	uint64_t kind = get_number(frame);
	uint64_t length = get_number(frame);

	*fields = (struct fields){ .next = frame->next };
	frame->next += below(frame, length, frame->end - frame->next + 1);
	fields->end = frame->next;
	return kind;
}

/* A sample's state and a state's stack lie anywhere in a large table. */
static void fetch_for_next_record(struct decoder *decoder, struct fields *frame)
{
	const GArray *stacks = decoder->ids[ID_STACK];
	struct fields fields;
	uint64_t kind = next_record(frame, &fields);

	if (kind == RECORD_SAMPLE) {
		const GArray *states = decoder->ids[ID_STATE];
		const uint32_t *ids = (const uint32_t *)states->data;
		uint64_t index = get_number(&fields);

		if (index >= states->len)
			return;
		/* One file's states are nearly always consecutive. */
		__builtin_prefetch(&ids[index]);
		fetch_row(recording_state(&decoder->store->recording, ids[0] + index));
	} else if (kind == RECORD_STATE) {
		get_number(&fields);
		__builtin_prefetch(
			&g_array_index(stacks, uint32_t, get_below(&fields, stacks->len)));
	}
}

enum decoder_state decoder_feed(struct decoder *decoder, const uint8_t *records, size_t size)
{
	struct fields frame = { records, records + size, false }, ahead = frame, fields;

	for (int i = 0; i < FETCH_AHEAD; i++)
		fetch_for_next_record(decoder, &ahead);
	while (decoder->state == DECODER_READING && frame.next < frame.end) {
		uint64_t kind = next_record(&frame, &fields);

		fetch_for_next_record(decoder, &ahead);
		if (!frame.bad && kind < RECORD_KIND_COUNT && readers[kind])
			readers[kind](decoder, &fields);
		if (frame.bad || fields.bad)
			decoder->state = DECODER_INVALID;
		else if (too_large(decoder->store))
			decoder->state = DECODER_TOO_LARGE;
	}
	store_forget(decoder->store);
	return decoder->state;
}

uint64_t decoder_finish(struct decoder *decoder)
{
	for (size_t i = 0; i < decoder->ids[ID_THREAD]->len; i++)
		store_end_idle(decoder->store, g_array_index(decoder->ids[ID_THREAD], uint32_t, i),
			       decoder->offset_ns + decoder->progress.time_ns);
	return decoder->progress.time_ns;
}

int decoder_rank(const struct decoder *decoder)
{
	const GArray *ids = decoder->ids[ID_PROCESS];

	if (ids->len == 0)
		return -1;
	return g_array_index(decoder->store->recording.processes, struct profile_process,
			     g_array_index(ids, uint32_t, 0))
		.rank;
}

struct decoder *decoder_new(struct store *store, int64_t started_unix_ns)
{
	struct decoder *decoder = g_new0(struct decoder, 1);

	decoder->store = store;
	decoder->texts = g_ptr_array_new();
	g_ptr_array_add(decoder->texts, (gpointer)store_text(store, ""));
	for (size_t i = 0; i < ID_KIND_COUNT; i++)
		decoder->ids[i] = table_new(uint32_t);
	define(decoder, ID_SOURCE, PROFILE_NONE);
	define(decoder, ID_WAIT, PROFILE_NONE);
	g_array_set_size(decoder->ids[ID_STACK], PROFILE_ROOT_COUNT);
	decoder->offset_ns = store_begin_file(store, started_unix_ns);
	decoder->continues = decoder->offset_ns > 0;
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	for (size_t i = 0; i < ID_KIND_COUNT; i++)
		g_array_unref(decoder->ids[i]);
	g_ptr_array_unref(decoder->texts);
	g_free(decoder);
}
