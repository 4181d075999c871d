/*
 * Nothing announces a change. Before a stack is copied, the sizes in statm show most of them. After
 * it, the kernel is asked about each mapping that any word of the copy points into, which shows a
 * library replaced by another of the same size, and about its file, which may have been
 * overwritten.
 */
#include <stacktally/tracer/mappings.h>

#include <pthread.h>
#include <stacktally/base/runtimes.h>
#include <stacktally/tracer/announce.h>
#include <stacktally/tracer/mapped_code.h>
#include <stacktally/tracer/rescans.h>
#include <stacktally/tracer/vacancies.h>
#include <stdlib.h>
#include <string.h>

/* For this many ticks after a library has gone, the mappings are read for every sample. */
#define UNSETTLED_TICKS 20

/* Meanwhile a thread that the caller has interrupted may have stopped. */
#define LOCK_WAIT_NS (500 * US)

/* A table on the stack can point into hundreds of libraries. Until a process has been seen to
 * unload one, only this many are asked about, from the innermost frame outwards. */
#define MAX_QUESTIONS 16

struct mappings {
	const struct services *services;
	pid_t pid;

	/* Its own lock is never held for long, so it can be taken while a thread stands still. */
	GMutex facts_lock;
	struct mappings_facts facts;

	pthread_mutex_t lock;		 /* for the rest, and to change `facts` */
	pid_t tid;			 /* through which to look, while it is held */
	GArray *code;			 /* of struct mapped_code, ascending */
	uint64_t loose_start, loose_end; /* around all of it that is not permanent */

	struct rescans rescans;
	uint64_t code_start;
	bool forked, in_exec;
	uint64_t executed_ns;
	uint64_t confirmations;
	unsigned questions;	/* in the present one */
	uint64_t exec_check_ns; /* when the kernel was last asked only to notice an exec */

	struct vacancies vacancies;
};

struct mappings *mappings_new(const struct services *services, pid_t pid,
			      const struct proc_stat *stat)
{
	struct mappings *mappings = g_new(struct mappings, 1);

	*mappings =
		(struct mappings){ .services = services,
				   .pid = pid,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .facts.main_stack = stat->stack_start,
				   .code = g_array_new(FALSE, FALSE, sizeof(struct mapped_code)),
				   .rescans = { services, pid, .statm_fd = -1 },
				   .code_start = stat->code_start,
				   .forked = stat->forked };
	return mappings;
}

void mappings_free(struct mappings *mappings)
{
	mapped_code_free(mappings->code, mappings->services->files);
	proc_maps_close(mappings->facts.maps);
	rescans_clear(&mappings->rescans);
	g_free(mappings);
}

struct mappings_facts mappings_facts(struct mappings *mappings, enum mappings_detail detail)
{
	g_mutex_lock(&mappings->facts_lock);

	struct mappings_facts facts = mappings->facts;

	facts.maps = detail == MAPPINGS_WITH_MAPS ? proc_maps_share(facts.maps) : NULL;
	g_mutex_unlock(&mappings->facts_lock);
	return facts;
}

static bool is_permanent(const struct mappings *mappings, const struct proc_mapping *mapping,
			 const char *path)
{
	enum runtime runtime = runtime_of(path);

	return mappings->code_start - mapping->start < mapping->end - mapping->start ||
	       runtime == RUNTIME_LIBC || runtime == RUNTIME_LOADER || g_str_equal(path, "[vdso]");
}

/* Sets the file and the offset of new code. False if it has been unmapped meanwhile. */
static bool identify(struct mappings *mappings, const struct proc_maps *maps,
		     struct mapped_code *entry)
{
	struct mapped_files *files = mappings->services->files;
	struct code_origin origin;

	entry->file = mapped_files_acquire_known(files, mappings->tid, &entry->mapping);
	entry->offset = entry->mapping.offset;
	if (entry->file)
		return true;
	if (!proc_maps_find(maps, PROC_MAPS_NEXT_CODE, entry->mapping.start, &origin.mapping,
			    origin.path))
		return false;
	entry->mapping = origin.mapping;
	origin.base = origin.size = 0;
	origin.offset = origin.mapping.offset;

	/* A filter may kill us for reading memory. */
	if (!mappings->services->host.trials[SOURCE_PTRACE].filtered)
		code_origin_find(mappings->tid, maps, mappings->code_start, &origin);
	entry->file = mapped_files_acquire(files, mappings->tid, maps, &origin);
	entry->offset = origin.offset;
	return true;
}

/* Returns whether `list` differs from the present one, and takes over the files of what does not.
 */
static bool list_code(struct mappings *mappings, struct mappings_facts *facts, GArray *list)
{
	struct mapped_code entry = { 0 };
	bool changed = false;

	while (proc_maps_find(facts->maps, PROC_MAPS_NEXT_CODE, entry.mapping.end, &entry.mapping,
			      NULL)) {
		struct mapped_code *old = mapped_code_at(mappings->code, entry.mapping.start);

		/* Code that is being moved is writable until it has been copied. */
		if (old && mapped_code_is_in(old, &entry.mapping) &&
		    old->mapping.protection == entry.mapping.protection &&
		    old->mapping.start == entry.mapping.start &&
		    old->mapping.end == entry.mapping.end &&
		    !mapped_file_is_overwritten(old->file, mappings->tid)) {
			entry.file = g_steal_pointer(&old->file);
			entry.offset = old->offset;
			entry.permanent = old->permanent;
			entry.head_address = old->head_address;
		} else if (identify(mappings, facts->maps, &entry)) {
			const char *path = mapped_file_name(entry.file);

			entry.permanent = is_permanent(mappings, &entry.mapping, path);
			facts->checks_leaks |= strstr(path, "/liblsan.") != NULL;
			entry.head_address =
				entry.permanent || proc_maps_are_live(facts->maps) ||
						mappings->services->host.trials[SOURCE_PTRACE]
							.filtered
					? 0
					: mapped_code_find_head(&entry, facts->maps);
			changed = true;
		} else {
			break;
		}
		g_array_append_val(list, entry);
	}
	return changed || list->len != mappings->code->len;
}

static void notice_exec(struct mappings *mappings, struct mappings_facts *facts,
			const struct proc_stat *stat, uint64_t time_ns)
{
	bool leader = mappings->tid == mappings->pid;

	/* These are set late in an exec. */
	mappings->in_exec = stat->in_exec;
	if (stat->code_start <= 1 || !stat->stack_start)
		return;
	if (stat->code_start != mappings->code_start || stat->stack_start != facts->main_stack ||
	    (leader && mappings->forked && !stat->forked)) {
		/* Without a leader they were unknown, not different. */
		if (leader || facts->main_stack) {
			struct proc_stat of_leader = *stat;

			if (!leader)
				proc_stat(mappings->pid, mappings->pid, &of_leader);
			announce_process(mappings->services, mappings->pid, &of_leader);
			mappings->executed_ns = time_ns;
		}
		mappings->code_start = stat->code_start;
		facts->main_stack = stat->stack_start;
		mappings->forked = facts->checks_leaks = false;
	}
	facts->abi =
		facts->main_stack && facts->main_stack <= UINT32_MAX ? ARCH_ABI_32 : ARCH_ABI_64;
}

/* AddressSanitizer includes LeakSanitizer, and may be linked statically. */
static bool has_asan_shadow(const struct proc_maps *maps)
{
	struct proc_mapping mapping;

	return proc_maps_find(maps, PROC_MAPS_AT, ARCH_ASAN_SHADOW, &mapping, NULL) &&
	       mapping.start == ARCH_ASAN_SHADOW;
}

static void bound_loose_code(struct mappings *mappings)
{
	mappings->loose_start = mappings->loose_end = 0;
	for (guint i = 0; i < mappings->code->len; i++) {
		const struct mapped_code *code =
			&g_array_index(mappings->code, struct mapped_code, i);

		if (!code->permanent) {
			mappings->loose_start = mappings->loose_start ?: code->mapping.start;
			mappings->loose_end = code->mapping.end;
		}
	}
}

static void replace_code(struct mappings *mappings, GArray *list, uint64_t time_ns)
{
	for (guint i = 0; i < mappings->code->len && mappings->executed_ns != time_ns; i++) {
		const struct mapped_code *old =
			&g_array_index(mappings->code, struct mapped_code, i);
		const struct mapped_code *now = mapped_code_at(list, old->mapping.start);

		if (mapped_file_id(old->file) &&
		    (!now || now->file != old->file ||
		     now->mapping.start - now->offset != old->mapping.start - old->offset))
			vacancies_add(&mappings->vacancies, old->mapping.start, old->mapping.end,
				      time_ns);
	}
	mapped_code_free(mappings->code, mappings->services->files);
	mappings->code = list;
	bound_loose_code(mappings);
}

/* Takes over `maps`, which may be NULL. `spent_ns` went into them before `began_ns`. */
static void adopt(struct mappings *mappings, struct proc_maps *maps, uint64_t began_ns,
		  uint64_t spent_ns)
{
	struct mappings_facts facts = mappings->facts;
	struct proc_maps *old_maps = facts.maps;
	struct proc_stat stat;

	rescans_begin(&mappings->rescans, began_ns);
	facts.maps = maps;
	if (!facts.maps || !proc_stat(mappings->pid, mappings->tid, &stat) || stat.ending) {
		proc_maps_close(facts.maps);
		return;
	}
	facts.generation++;
	notice_exec(mappings, &facts, &stat, began_ns);
	facts.checks_leaks |= has_asan_shadow(facts.maps);

	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct mapped_code));

	if (list_code(mappings, &facts, list))
		mapped_code_send(list, mappings->services->channel, mappings->pid);
	replace_code(mappings, list, began_ns);
	g_mutex_lock(&mappings->facts_lock);
	mappings->facts = facts;
	g_mutex_unlock(&mappings->facts_lock);
	proc_maps_close(old_maps);
	rescans_end(&mappings->rescans, spent_ns);
}

/* An open maps file stays with the memory it was opened on, even after an exec. */
static void rescan(struct mappings *mappings)
{
	const uint64_t began_ns = now_ns();

	adopt(mappings, proc_maps_open(mappings->pid, mappings->tid), began_ns, 0);
}

static bool is_unsettled(const struct mappings *mappings, uint64_t time_ns)
{
	return mappings->vacancies.noticed_ns &&
	       time_ns - mappings->vacancies.noticed_ns <
		       UNSETTLED_TICKS * budget_period_ns(mappings->services->budget);
}

static void update(struct mappings *mappings)
{
	const enum rescan_need need =
		rescans_check(&mappings->rescans, mappings->tid, mappings->facts.maps);

	if (need == RESCAN_NOW || is_unsettled(mappings, now_ns()))
		rescan(mappings);
	else if (need == RESCAN_ASIDE)
		g_async_queue_push(mappings->services->aging_mappings,
				   GINT_TO_POINTER(mappings->pid));
}

bool mappings_lock(struct mappings *mappings, pid_t tid)
{
	const struct timespec limit = timespec_of(clock_ns(CLOCK_REALTIME) + LOCK_WAIT_NS);

	if (pthread_mutex_timedlock(&mappings->lock, &limit) != 0)
		return false;
	mappings->tid = tid;
	return true;
}

void mappings_unlock(struct mappings *mappings)
{
	pthread_mutex_unlock(&mappings->lock);
}

/* To wait for the lock would give the CPU back to the thread that the caller has displaced. */
uint64_t mappings_prepare(struct mappings *mappings, pid_t tid)
{
	if (pthread_mutex_trylock(&mappings->lock) == 0) {
		mappings->tid = tid;
		update(mappings);
		mappings_unlock(mappings);
	}
	return now_ns();
}

void mappings_refresh(struct mappings *mappings, pid_t tid)
{
	if (!mappings_lock(mappings, tid))
		return;
	rescan(mappings);
	mappings_unlock(mappings);
}

/* Samples go on meanwhile, so the lock is free while the kernel writes the text. */
void mappings_catch_up(struct mappings *mappings, pid_t tid)
{
	struct proc_stat stat;

	if (!proc_stat(mappings->pid, 0, &stat) || !mappings_lock(mappings, tid))
		return;

	const bool due = rescans_are_due(&mappings->rescans, stat.page_faults);
	const uint64_t generation = mappings->facts.generation, began_ns = now_ns();

	mappings_unlock(mappings);

	struct proc_maps *maps = due ? proc_maps_open(mappings->pid, tid) : NULL;

	if (due && mappings_lock(mappings, tid)) {
		const uint64_t read_ns = now_ns();

		if (mappings->facts.generation == generation)
			adopt(mappings, g_steal_pointer(&maps), read_ns, read_ns - began_ns);
		mappings_unlock(mappings);
	}
	proc_maps_close(maps);
}

/* The code at `address`, if it may change and this confirmation has yet to ask about it. */
static struct mapped_code *next_question(struct mappings *mappings, uint64_t address)
{
	struct mapped_code *code = mapped_code_at(mappings->code, address);

	if (!code || code->permanent || code->confirmed == mappings->confirmations ||
	    (++mappings->questions > MAX_QUESTIONS && !mappings->vacancies.noticed_ns))
		return NULL;
	code->confirmed = mappings->confirmations;
	return code;
}

static bool is_replaced(uint64_t address, void *data)
{
	struct mappings *mappings = data;
	const struct mapped_code *code = next_question(mappings, address);

	return code && mapped_code_is_replaced(code, mappings->facts.maps, mappings->tid, address);
}

static bool is_overwritten(uint64_t address, void *data)
{
	struct mappings *mappings = data;
	const struct mapped_code *code = next_question(mappings, address);

	return code && mapped_file_is_overwritten(code->file, mappings->tid);
}

static bool has_changed(uint64_t address, void *data)
{
	struct mappings *mappings = data;
	const struct mapped_code *code = next_question(mappings, address);

	return code &&
	       (mapped_code_is_replaced(code, mappings->facts.maps, mappings->tid, address) ||
		mapped_file_is_overwritten(code->file, mappings->tid));
}

static bool has_stale_address(struct mappings *mappings, const struct stack_copy *copy,
			      bool (*is_stale)(uint64_t address, void *data))
{
	mappings->confirmations++;
	mappings->questions = 0;
	return mappings->loose_end &&
	       stack_copy_has_address(copy, mappings->loose_start, mappings->loose_end, is_stale,
				      mappings);
}

enum mappings_check mappings_check_held(struct mappings *mappings, pid_t tid,
					const struct stack_copy *copy)
{
	enum mappings_check check = MAPPINGS_UNCHECKED;

	if (pthread_mutex_trylock(&mappings->lock) != 0)
		return check;
	mappings->tid = tid;
	if (mappings->facts.maps)
		check = has_stale_address(mappings, copy, is_replaced) ? MAPPINGS_REPLACED
								       : MAPPINGS_SAME;
	mappings_unlock(mappings);
	return check;
}

static bool needs_rescan(struct mappings *mappings, const struct stack_copy *copy,
			 const struct mappings_moment *moment)
{
	uint64_t pc = copy->regs.value[ARCH_REG_PC];
	const struct mapped_code *innermost = mapped_code_at(mappings->code, pc);

	if (!mappings->facts.maps || !innermost || mappings->in_exec)
		return true;
	if (!proc_maps_are_live(mappings->facts.maps) && is_unsettled(mappings, now_ns()))
		return true;
	if (has_stale_address(mappings, copy,
			      moment->held == MAPPINGS_SAME ? is_overwritten : has_changed))
		return true;

	/* Any one question also shows an exec, which a thread that only computes has not made. */
	if (mappings->questions || !proc_maps_are_live(mappings->facts.maps) ||
	    (moment->computing && moment->prepared_ns - mappings->exec_check_ns < RECHECK_NS))
		return false;
	mappings->exec_check_ns = moment->prepared_ns;
	return mapped_code_is_replaced(innermost, mappings->facts.maps, mappings->tid, pc);
}

bool mappings_confirm(struct mappings *mappings, const struct stack_copy *copy,
		      const struct mappings_moment *moment)
{
	/* The caller may have found the lock taken, or lost its CPU while the thread ran on. */
	if (mappings->rescans.sized_ns + RECHECK_NS < moment->taken_ns)
		update(mappings);
	if (needs_rescan(mappings, copy, moment))
		rescan(mappings);

	/* A stop waits for an exec to end, and then finds the thread in the new program. */
	if (mappings->executed_ns > moment->prepared_ns)
		return mappings->executed_ns - moment->taken_ns < SWAP_BACK_NS &&
		       mapped_code_at(mappings->code, copy->regs.value[ARCH_REG_PC]);
	return moment->held != MAPPINGS_REPLACED &&
	       !vacancies_put_in_doubt(&mappings->vacancies, copy, moment->prepared_ns);
}
