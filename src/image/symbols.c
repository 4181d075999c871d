#include <stacktally/image/symbols.h>

#define VERSION_HIDDEN 0x8000

/* A damaged table may claim any size. */
#define MAX_EXPECTED 100000

/* A range's tag. */
enum {
	SYMBOL_LOCAL = 1,
	SYMBOL_WEAK = 2,
	SYMBOL_OLD_VERSION = 4, /* kept only for programs that were linked long ago */
	SYMBOL_RESOLVER = 8,	/* picks the real function when the program is loaded */
};

struct symbols {
	const struct elf_file *file;
	struct dynamic *dynamic;
	struct debug *debug;
	GArray *functions;
	GArray *labels; /* code symbols without a size, each one byte long here */
	GArray *variables;
	GPtrArray *resolvers; /* their names */
	enum language language;
};

enum wanted {
	WANT_CODE,
	WANT_DATA,
};

struct symbols *symbols_new(const struct elf_file *file, struct dynamic *dynamic,
			    struct debug *debug)
{
	return g_memdup(&(struct symbols){ .file = file, .dynamic = dynamic, .debug = debug },
			sizeof(struct symbols));
}

static uint64_t tag_of(const struct symbol_table *table, size_t index, const GElf_Sym *symbol)
{
	GElf_Versym version = 0;

	if (table->versions && index < table->versions->d_size / sizeof(version))
		version = ((const GElf_Versym *)table->versions->d_buf)[index];
	return (GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? SYMBOL_LOCAL : 0) |
	       (GELF_ST_BIND(symbol->st_info) == STB_WEAK ? SYMBOL_WEAK : 0) |
	       (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? SYMBOL_RESOLVER : 0) |
	       (version & VERSION_HIDDEN ? SYMBOL_OLD_VERSION : 0);
}

/* Arm's assemblers mark where code and data begin with $x and $d, and perhaps a dot and more. */
static bool is_mapping_symbol(const char *name)
{
	return name[0] == '$' && (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

static size_t count_entries(const struct symbols *symbols, const struct symbol_table *table)
{
	const size_t entry_size = gelf_fsize(symbols->file->elf, ELF_T_SYM, 1, EV_CURRENT);

	return table->symbols ? table->symbols->d_size / entry_size : 0;
}

static void add_table(struct symbols *symbols, const struct symbol_table *table, enum wanted wanted)
{
	const size_t count = count_entries(symbols, table);

	for (size_t i = 0; i < count; i++) {
		GElf_Sym symbol;
		const char *name = symbol_table_get(table, i, &symbol);
		GArray *ranges = NULL;
		int type;

		if (!name || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS ||
		    is_mapping_symbol(name))
			continue;
		type = GELF_ST_TYPE(symbol.st_info);
		if (wanted == WANT_DATA && type == STT_OBJECT && symbol.st_size)
			ranges = symbols->variables;
		if (wanted == WANT_CODE &&
		    (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE))
			ranges = symbol.st_size ? symbols->functions : symbols->labels;
		if (wanted == WANT_CODE && type == STT_GNU_IFUNC && symbol.st_size)
			g_ptr_array_add(symbols->resolvers, (void *)name);
		if (ranges)
			ranges_add(ranges, symbol.st_value,
				   symbol.st_value + MAX(symbol.st_size, 1), name,
				   tag_of(table, i, &symbol));
	}
}

static bool full_table(const struct elf_file *file, struct symbol_table *table)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".symtab", &header);

	if (!section)
		return false;
	*table = (struct symbol_table){
		.symbols = elf_file_contents(file, section),
		.strings = elf_file_contents(file, elf_getscn(file->elf, header.sh_link)),
	};
	return table->symbols && table->strings;
}

static void add_tables(struct symbols *symbols, enum wanted wanted)
{
	const struct symbol_table *exported = dynamic_symbol_table(symbols->dynamic);
	struct symbol_table full;

	if (!full_table(debug_symbol_file(symbols->debug), &full))
		full = (struct symbol_table){ 0 };
	if (wanted == WANT_CODE)
		ranges_expect(symbols->functions,
			      MIN(count_entries(symbols, exported) + count_entries(symbols, &full),
				  MAX_EXPECTED));
	add_table(symbols, exported, wanted);
	add_table(symbols, &full, wanted);
}

static struct symbols *with_code(struct symbols *symbols)
{
	if (!symbols->functions) {
		symbols->functions = ranges_new();
		symbols->labels = ranges_new();
		symbols->resolvers = g_ptr_array_new();
		add_tables(symbols, WANT_CODE);
		ranges_sort(symbols->functions);
		ranges_sort(symbols->labels);
	}
	return symbols;
}

void symbols_free(struct symbols *symbols)
{
	g_clear_pointer(&symbols->functions, g_array_unref);
	g_clear_pointer(&symbols->labels, g_array_unref);
	g_clear_pointer(&symbols->variables, g_array_unref);
	g_clear_pointer(&symbols->resolvers, g_ptr_array_unref);
	g_free(symbols);
}

static size_t unversioned_length(const char *name)
{
	return strcspn(name, "@");
}

/* Negative if users know `a` better than `b`: malloc, not __libc_malloc; free, not cfree. */
static int compare_aliases(const struct range *a, const struct range *b)
{
	const int64_t differences[] = {
		(int64_t)(a->tag & SYMBOL_LOCAL) - (int64_t)(b->tag & SYMBOL_LOCAL),
		(int64_t)strspn(a->name, "_") - (int64_t)strspn(b->name, "_"),
		(int64_t)unversioned_length(a->name) - (int64_t)unversioned_length(b->name),
		(int64_t)(a->tag & SYMBOL_WEAK) - (int64_t)(b->tag & SYMBOL_WEAK),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(differences); i++)
		if (differences[i])
			return differences[i] < 0 ? -1 : 1;
	return strcmp(a->name, b->name);
}

/* Aliases are neighbours, and ranges_find() gives the last of them. */
static const struct range *next_alias(const GArray *ranges, const struct range *alias)
{
	return alias > (const struct range *)ranges->data && alias[-1].start == alias->start
		       ? alias - 1
		       : NULL;
}

static const struct range *best_alias(const GArray *ranges, uint64_t addr)
{
	const struct range *best = NULL;

	for (const struct range *alias = ranges_find(ranges, addr); alias;
	     alias = next_alias(ranges, alias))
		if (alias->name[0] && (!best || compare_aliases(alias, best) < 0))
			best = alias;
	return best;
}

const GArray *symbols_functions(struct symbols *symbols)
{
	return with_code(symbols)->functions;
}

const struct range *symbols_function_at(struct symbols *symbols, uint64_t addr)
{
	return best_alias(with_code(symbols)->functions, addr);
}

const char *symbols_label_at(struct symbols *symbols, uint64_t addr)
{
	const struct range *found = symbols_function_at(symbols, addr);

	if (!found || found->start != addr)
		found = best_alias(with_code(symbols)->labels, addr);
	return found ? found->name : NULL;
}

static bool is_spelled(const char *symbol, const char *name)
{
	size_t length = strlen(name);

	return strncmp(symbol, name, length) == 0 && (!symbol[length] || symbol[length] == '@');
}

bool symbols_has_alias(struct symbols *symbols, uint64_t addr, const char *name)
{
	const GArray *functions = with_code(symbols)->functions;

	for (const struct range *alias = ranges_find(functions, addr); alias;
	     alias = next_alias(functions, alias))
		if (is_spelled(alias->name, name))
			return true;
	return false;
}

/* The last identifier of a source name, which every mangling spells out. */
static char *last_identifier(const char *name)
{
	size_t end = strcspn(name, "<[("), start = end;

	while (start > 0 && (g_ascii_isalnum(name[start - 1]) || name[start - 1] == '_'))
		start--;
	return g_strndup(name + start, end - start);
}

enum match {
	MATCH_NONE,
	MATCH_OLD_VERSION,
	MATCH_CURRENT,
};

static enum match match_function(const struct range *function, const char *name,
				 const char *identifier, enum language language)
{
	const char *version;

	if (!strstr(function->name, identifier) || (function->tag & SYMBOL_RESOLVER))
		return MATCH_NONE;
	if (!is_spelled(function->name, name)) {
		g_autofree char *demangled = demangle(function->name, language);

		/* These are pieces of the function, which its callers do not enter. */
		if (!g_str_equal(demangled, name) || strstr(function->name, ".cold") ||
		    strstr(function->name, ".part.") || strstr(function->name, "._omp_fn."))
			return MATCH_NONE;
	}
	version = strchr(function->name, '@');
	if ((function->tag & SYMBOL_OLD_VERSION) || (version && version[1] != '@'))
		return MATCH_OLD_VERSION;
	return MATCH_CURRENT;
}

bool symbols_have_resolver(struct symbols *symbols, const char *name)
{
	const GPtrArray *resolvers = with_code(symbols)->resolvers;

	for (size_t i = 0; i < resolvers->len; i++)
		if (is_spelled(resolvers->pdata[i], name))
			return true;
	return false;
}

void symbols_find_functions(struct symbols *symbols, const char *name, GArray *addrs)
{
	const GArray *functions = with_code(symbols)->functions;
	g_autofree char *identifier = last_identifier(name);
	enum language language = symbols_language(symbols);
	enum match best = MATCH_OLD_VERSION;

	for (size_t i = 0; i < functions->len; i++) {
		const struct range *function = &g_array_index(functions, struct range, i);
		enum match match = match_function(function, name, identifier, language);

		if (match > best)
			g_array_set_size(addrs, 0);
		best = MAX(best, match);
		if (match == best &&
		    (!addrs->len ||
		     g_array_index(addrs, uint64_t, addrs->len - 1) != function->start))
			g_array_append_val(addrs, function->start);
	}
}

const struct range *symbols_variable_at(struct symbols *symbols, uint64_t addr)
{
	if (!symbols->variables) {
		symbols->variables = ranges_new();
		add_tables(symbols, WANT_DATA);
		ranges_sort(symbols->variables);
	}
	return best_alias(symbols->variables, addr);
}

static bool mentions(const Elf_Data *strings, const char *text)
{
	return strings && strings->d_buf &&
	       memmem(strings->d_buf, strings->d_size, text, strlen(text));
}

enum language symbols_language(struct symbols *symbols)
{
	struct symbol_table table = *dynamic_symbol_table(symbols->dynamic);

	if (symbols->language != LANGUAGE_UNKNOWN)
		return symbols->language;
	/* Ada code calls GNAT's runtime: imported, or else linked in. */
	if (!table.strings)
		full_table(debug_symbol_file(symbols->debug), &table);
	if (elf_file_section_data(symbols->file, ".go.buildinfo"))
		symbols->language = LANGUAGE_GO;
	else if (mentions(table.strings, "__gnat_"))
		symbols->language = LANGUAGE_ADA;
	else
		symbols->language = LANGUAGE_OTHER;
	return symbols->language;
}
