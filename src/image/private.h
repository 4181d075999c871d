/* The parts of an image. Each is read when it is first needed. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stacktally/image.h>

/* ---- ranges.c: address ranges that may nest ---- */

struct range {
	uint64_t start, end;
	uint64_t reach; /* the highest end up to and including this range */
	const char *name;
	uint64_t tag;
};

GArray *ranges_new(void);
void ranges_add(GArray *ranges, uint64_t start, uint64_t end, const char *name, uint64_t tag);
void ranges_sort(GArray *ranges);

/* The innermost range around `addr`, or NULL. Of equal ranges, the one added last. */
const struct range *ranges_find(const GArray *ranges, uint64_t addr);

/* ---- file.c: an ELF file in memory ---- */

struct elf_file {
	uint8_t *bytes;
	size_t size;
	Elf *elf;
	GElf_Ehdr header;
	GArray *segments; /* of GElf_Phdr */
	char *build_id;	  /* hexadecimal, or empty */
	char *path;	  /* as this process sees it; NULL if it never was a file */
	dev_t device;
	ino_t inode;
	int64_t modified_unix_ns;
	uint8_t head[1024], tail[1024]; /* as they were when it was sealed */
};

/* Each returns NULL for anything but a little-endian ELF file. The first closes `fd`. */
struct elf_file *elf_file_map(int fd, enum image_kind kind);
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_from_xz(const Elf_Data *data);
void elf_file_free(struct elf_file *file);

/* In hexadecimal; NULL if it is too long to be one. */
char *build_id_text(const uint8_t *bytes, size_t size);

/* Opens for reading, or gives -1. Never opens a device or a FIFO, which could block or act. */
int open_regular_file(const char *path);

/* False once the file has been cut short or overwritten in place. */
bool elf_file_is_intact(const struct elf_file *file);

/* Accepts the present contents, after our own changes to the private mapping. */
void elf_file_seal(struct elf_file *file);

const GElf_Phdr *elf_file_segment_of_type(const struct elf_file *file, uint32_t type);
bool elf_file_segment_at(const struct elf_file *file, uint64_t addr, struct arch_code *segment);

/* The loaded bytes from `addr` on, at most `size` of them, as an array of `type`; or NULL. */
Elf_Data *elf_file_data_at(const struct elf_file *file, uint64_t addr, uint64_t size,
			   Elf_Type type);

/* Steps through the sections that have contents. Start with NULL. */
Elf_Scn *elf_file_next_section(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header,
			       const char **name);
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* The section's contents, if it has any; else NULL. */
Elf_Data *elf_file_section_data(const struct elf_file *file, const char *name);

/* The section ".debug_`suffix`", or its GNU-compressed form. */
Elf_Scn *elf_file_debug_section(const struct elf_file *file, const char *suffix);

/* ---- image.c ---- */

struct image {
	grefcount references;
	struct image_info info;
	const struct image_search *search;
	pid_t root_pid;	       /* 0, or a process under whose root debug files may lie */
	struct elf_file *file; /* NULL if it is missing or not ELF */
	uint64_t first_bias;   /* what the loader added to a rebuilt image's dynamic section */

	struct debug_files *debug;
	struct dynamic *dynamic;
	struct symbols *symbols;
	struct frames *frames;
	struct sources *sources;
	struct perf_map *perf_map;
	GPtrArray *strings; /* made for the latest location */

	void *unwind_cache;
	GDestroyNotify destroy_unwind_cache;
};

/* Keeps `string` until the next call of image_locate(). */
const char *image_keep(struct image *image, char *string);

/* ---- debug.c: separate debug files ---- */

struct debug_files {
	struct elf_file *separate; /* by build id or debuglink */
	struct elf_file *mini;	   /* .gnu_debugdata */
	struct elf_file *shared;   /* dwz's */
	Dwarf *dwarf, *shared_dwarf;
	bool dwarf_tried;
	bool symbols_only; /* `separate` is not worth inflating */
};

struct debug_files *debug_files_of(struct image *image);
void debug_files_free(struct debug_files *debug);
bool debug_files_are_intact(const struct debug_files *debug);

/* The file whose DWARF is used, or NULL. */
struct elf_file *debug_dwarf_file(struct image *image);
Dwarf *debug_dwarf(struct image *image);

/* A file with this build id, from the image's own path or where debug files are kept. */
struct elf_file *debug_find_image(const char *build_id, const char *path,
				  const struct image_search *search);

/* ---- dynamic.c: what the loader reads, which needs no section headers ---- */

struct symbol_table {
	Elf_Data *symbols, *strings;
	Elf_Data *versions; /* or NULL */
};

const struct symbol_table *dynamic_symbol_table(struct image *image);

/* The name of the function that the PLT entry around `addr` leads to, or NULL. */
const char *dynamic_plt_target(struct image *image, uint64_t addr, struct arch_plt_entry *entry);

/* ---- symbols.c ---- */

/* Reads entry `index` and returns its name, or NULL if it has none or lies beyond the table. */
const char *symbol_table_get(const struct symbol_table *table, size_t index, GElf_Sym *symbol);

/* The best-known alias of the function around `addr`. */
const struct range *symbols_function_at(struct image *image, uint64_t addr);

/* The best-known name that is defined exactly at `addr`, with or without a size; or NULL. */
const char *symbols_label_at(struct image *image, uint64_t addr);

/* Whether `name` is one of the aliases of the function around `addr`. */
bool symbols_has_alias(struct image *image, uint64_t addr, const char *name);

bool symbols_have_resolver(struct image *image, const char *name);
void symbols_find_functions(struct image *image, const char *name, GArray *addrs);
const struct range *symbols_variable_at(struct image *image, uint64_t addr);
bool symbols_beyond_exports(struct image *image);

enum language {
	LANGUAGE_UNKNOWN,
	LANGUAGE_OTHER,
	LANGUAGE_ADA,
	LANGUAGE_FORTRAN,
	LANGUAGE_GO,
};

/* What the symbols alone say of the image's language. */
enum language symbols_language(struct image *image);
void symbols_free(struct symbols *symbols);

/* ---- demangle.c ---- */

/* The name in the source, without version, clone suffix or parameters. Free it. */
char *demangle(const char *symbol, enum language language);

/* ---- frames.c: unwind tables ---- */

const struct range *frames_entry_at(struct image *image, uint64_t addr);
Dwarf_Frame *frames_row_at(struct image *image, uint64_t addr);
bool frames_exist(struct image *image);
bool frames_suit_libunwind(const struct elf_file *file);
void frames_free(struct frames *frames);

/* ---- sources.c: lines and inlined functions ---- */

/* Sets the location's sources. `symbol`, if not NULL, names the real function. */
void sources_locate(struct image *image, uint64_t addr, const char *symbol,
		    struct image_location *location);
void sources_free(struct sources *sources);

/* ---- perf_map.c: names of generated code ---- */

struct perf_map *perf_map_new(pid_t pid);
void perf_map_free(struct perf_map *map);

/* Reads what the process has appended, and gives the latest entry around `addr`, or NULL. */
const struct range *perf_map_find(struct perf_map *map, uint64_t addr);
