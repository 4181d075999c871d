/* Keeps the images, address spaces and names that the tracer's events describe. */
#include "roster.h"

#include <string.h>

/* A process's anonymous code is filed among the images under its negated pid. */
#define ANONYMOUS_KEY(pid) GINT_TO_POINTER(-(pid))

static void free_process(void *data)
{
	struct roster_process *process = data;

	unwind_space_free(process->space);
	g_free(process->name);
	g_free(process->command);
	g_free(process);
}

static void free_image(void *image)
{
	image_unref(image);
}

void roster_init(struct roster *roster, const struct image_search *search)
{
	*roster = (struct roster){
		.search = search,
		.images = g_hash_table_new_full(NULL, NULL, NULL, free_image),
		.processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
		.threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
}

void roster_clear(struct roster *roster)
{
	g_hash_table_unref(roster->threads);
	g_hash_table_unref(roster->processes);
	g_hash_table_unref(roster->images);
}

struct roster_thread *roster_thread(const struct roster *roster, pid_t tid)
{
	return g_hash_table_lookup(roster->threads, GINT_TO_POINTER(tid));
}

static struct roster_process *find_process(const struct roster *roster, pid_t pid)
{
	return g_hash_table_lookup(roster->processes, GINT_TO_POINTER(pid));
}

static void add_file(struct roster *roster, const struct capture_event *event)
{
	static const enum image_kind kinds[] = { [CAPTURE_FILE_WHOLE] = IMAGE_FILE,
						 [CAPTURE_FILE_REBUILT] = IMAGE_REBUILT,
						 [CAPTURE_FILE_VDSO] = IMAGE_VDSO };

	enum image_kind kind = kinds[event->file.kind];
	struct image *image = image_open(event->file.fd, event->data, kind, roster->search);
	int64_t modified_unix_ns = image_info(image)->modified_unix_ns;

	/* It has been overwritten on its way here. */
	if (kind == IMAGE_FILE && modified_unix_ns &&
	    modified_unix_ns != event->file.modified_unix_ns) {
		image_unref(image);
		image = image_open(-1, event->data, kind, roster->search);
	}
	g_hash_table_insert(roster->images, GUINT_TO_POINTER(event->file.id), image);
}

static void describe_process(struct roster *roster, const struct capture_event *event)
{
	struct roster_process *process = find_process(roster, event->pid);

	if (!process) {
		process = g_new0(struct roster_process, 1);
		process->space = unwind_space_new(NULL, 0);
		g_hash_table_insert(roster->processes, GINT_TO_POINTER(event->pid), process);
	}
	g_free(process->name);
	g_free(process->command);
	*process = (struct roster_process){ .pid = event->pid,
					    .parent = event->process.parent,
					    .rank = event->process.rank,
					    .name = g_strdup(event->process.name),
					    .command = g_strdup(event->data),
					    .id = PROFILE_NONE,
					    .space = process->space };
	g_hash_table_remove(roster->images, ANONYMOUS_KEY(event->pid));
}

static struct image *anonymous_image(struct roster *roster, pid_t pid)
{
	struct image *image = g_hash_table_lookup(roster->images, ANONYMOUS_KEY(pid));

	if (!image) {
		image = image_open_anonymous(pid);
		g_hash_table_insert(roster->images, ANONYMOUS_KEY(pid), image);
	}
	return image;
}

static void set_mappings(struct roster *roster, const struct capture_event *event)
{
	struct roster_process *process = find_process(roster, event->pid);
	const struct capture_mapping *list = (const void *)event->data;
	size_t count = event->data_size / sizeof(*list);
	g_autofree struct unwind_mapping *mappings = g_new(struct unwind_mapping, count);

	for (size_t i = 0; i < count; i++) {
		struct image *image =
			g_hash_table_lookup(roster->images, GUINT_TO_POINTER(list[i].file));

		if (image)
			image_search_root_of(image, event->pid);
		mappings[i] = (struct unwind_mapping){
			.start = list[i].start,
			.end = list[i].end,
			.inode = list[i].inode,
			.bias = image ? image_load_bias(image, list[i].start, list[i].offset) : 0,
			.image = image ? image : anonymous_image(roster, event->pid),
		};
	}
	unwind_space_free(process->space);
	process->space = unwind_space_new(mappings, count);
}

static void name_thread(struct roster *roster, const struct capture_event *event)
{
	struct roster_thread *thread = roster_thread(roster, event->tid);

	if (!thread) {
		thread = g_new(struct roster_thread, 1);
		*thread = (struct roster_thread){ .tid = event->tid,
						  .process = find_process(roster, event->pid) };
		g_hash_table_insert(roster->threads, GINT_TO_POINTER(event->tid), thread);
	}
	memcpy(thread->name, event->name, sizeof(thread->name));
	thread->renamed = true;
}

void roster_update(struct roster *roster, const struct capture_event *event)
{
	switch (event->kind) {
	case CAPTURE_EVENT_FILE:
		add_file(roster, event);
		break;
	case CAPTURE_EVENT_FILE_END:
		g_hash_table_remove(roster->images, GUINT_TO_POINTER(event->file.id));
		break;
	case CAPTURE_EVENT_PROCESS:
		describe_process(roster, event);
		break;
	case CAPTURE_EVENT_MAPPINGS:
		set_mappings(roster, event);
		break;
	case CAPTURE_EVENT_PROCESS_END:
		g_hash_table_remove(roster->processes, GINT_TO_POINTER(event->pid));
		g_hash_table_remove(roster->images, ANONYMOUS_KEY(event->pid));
		break;
	case CAPTURE_EVENT_THREAD:
		name_thread(roster, event);
		break;
	case CAPTURE_EVENT_THREAD_END:
		g_hash_table_remove(roster->threads, GINT_TO_POINTER(event->tid));
		break;
	default:
		break;
	}
}
