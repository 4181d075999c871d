/* Finds source files, and refuses those that the code was not built from. */
#include <stacktally/view.h>

#include <sys/stat.h>

#define MAX_SOURCE_BYTES (64 << 20)
#define TAB_WIDTH 8
#define UTF8_BOM "\xef\xbb\xbf"

struct view_sources {
	const struct profile *profile;
	struct view_source_options options;
	struct view_source **known; /* by file */
};

struct view_sources *view_sources_new(const struct profile *profile,
				      const struct view_source_options *options)
{
	struct view_sources *sources = g_new(struct view_sources, 1);

	*sources = (struct view_sources){ profile, *options,
					  g_new0(struct view_source *, profile->file_count) };
	return sources;
}

void view_sources_free(struct view_sources *sources)
{
	for (size_t i = 0; i < sources->profile->file_count; i++) {
		struct view_source *source = sources->known[i];

		if (!source)
			continue;
		g_free(source->path);
		g_free(source->contents);
		g_ptr_array_unref(source->lines);
		g_free(source);
	}
	g_free(sources->known);
	g_free(sources);
}

/* In each of `dirs`, every tail of the path, the longest first. Then the path itself. */
static GPtrArray *candidates(const char *path, char **dirs)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	for (; dirs && *dirs; dirs++)
		for (const char *tail = path; tail; tail = *tail ? strchr(tail + 1, '/') : NULL)
			g_ptr_array_add(paths, g_build_filename(*dirs, tail, NULL));
	g_ptr_array_add(paths, g_strdup(path));
	return paths;
}

/* Without a digest, only the dates can tell. */
static const char *doubt(const struct profile_file *file, int64_t built_unix_ns,
			 const struct stat *status, const char *contents, size_t size)
{
	if (file->digest)
		return profile_digest(contents, size) == file->digest
			       ? NULL
			       : "has changed since it was recorded";
	return (__int128)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec >
			       built_unix_ns
		       ? "is newer than the code that was recorded"
		       : NULL;
}

static void split_lines(struct view_source *source, size_t size)
{
	char *end = source->contents + size;
	char *line = source->contents + (g_str_has_prefix(source->contents, UTF8_BOM) ? 3 : 0);

	/* Compilers end a line at LF, at CRLF and at a CR alone. */
	while (line < end) {
		char *next = line;

		while (next < end && *next != '\n' && *next != '\r')
			next++;

		size_t ending = next[0] == '\r' && next[1] == '\n' ? 2 : 1;

		*next = '\0';
		g_ptr_array_add(source->lines, line);
		line = next + ending;
	}
}

/* The first candidate that passes, or else the first that exists. */
static void find(struct view_source *source, const struct view_sources *sources,
		 const struct profile_file *file, int64_t built_unix_ns)
{
	g_autoptr(GPtrArray) paths = candidates(file->raw_path, sources->options.dirs);
	size_t size = 0;

	source->path = g_strdup(file->path);
	source->problem = "was not found";
	for (size_t i = 0; i < paths->len && source->problem; i++) {
		g_autofree char *contents = NULL;
		struct stat status;
		size_t length;

		/* The path is the target's word: it may name a device or a FIFO. */
		if (stat(paths->pdata[i], &status) != 0 || !S_ISREG(status.st_mode) ||
		    status.st_size == 0 || status.st_size > MAX_SOURCE_BYTES ||
		    !g_file_get_contents(paths->pdata[i], &contents, &length, NULL))
			continue;

		const char *problem = doubt(file, built_unix_ns, &status, contents, length);

		if (problem && source->contents)
			continue;
		g_free(source->path);
		g_free(source->contents);
		source->path = profile_inert(paths->pdata[i]);
		source->contents = g_steal_pointer(&contents);
		source->problem = problem;
		source->vouched = file->digest || i + 1 < paths->len || sources->options.trust;
		size = length;
	}
	if (source->contents && (!source->problem || sources->options.trust))
		split_lines(source, size);
}

const struct view_source *view_source(struct view_sources *sources, uint32_t file, uint32_t library)
{
	const struct profile *profile = sources->profile;
	int64_t built_unix_ns = profile->libraries[library].modified_unix_ns;

	if (!sources->known[file]) {
		sources->known[file] = g_new0(struct view_source, 1);
		sources->known[file]->lines = g_ptr_array_new();
		find(sources->known[file], sources, &profile->files[file],
		     built_unix_ns ? built_unix_ns : profile->run.started_unix_ns);
	}
	return sources->known[file];
}

char *view_source_line(const struct view_source *source, uint32_t line)
{
	if (line == 0 || line > source->lines->len)
		return NULL;

	g_auto(GStrv) pieces = g_strsplit(source->lines->pdata[line - 1], "\t", 0);
	GString *text = g_string_new(NULL);
	size_t column = 0;

	for (char **piece = pieces; *piece; piece++) {
		g_autofree char *inert = profile_inert(*piece);

		g_string_append(text, inert);
		column += view_width(inert);
		if (piece[1]) {
			g_string_append_printf(text, "%*s", (int)(TAB_WIDTH - column % TAB_WIDTH),
					       "");
			column = 0;
		}
	}
	return g_strchomp(g_string_free(text, false));
}
