/* What the loader reads: exported symbols and the relocations behind the PLT. */
#include "private.h"

struct dynamic {
	struct symbol_table table;
	Elf_Data *plt_relocations, *other_relocations;
};

static uint64_t tag_value(Elf_Data *entries, int64_t tag)
{
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	return 0;
}

static Elf_Data *tag_data(struct image *image, Elf_Data *entries, int64_t tag, uint64_t size,
			  Elf_Type type)
{
	uint64_t addr = tag_value(entries, tag);

	/* glibc's loader relocates most of these pointers in place. */
	if (image->info.kind == IMAGE_REBUILT && addr >= image->first_bias)
		addr -= image->first_bias;
	return elf_file_data_at(image->file, addr, size, type);
}

/* Nothing states the number of symbols, but the last chain of the GNU hash table ends with it. */
static size_t count_by_gnu_hash(const Elf_Data *table, enum arch_abi abi)
{
	const uint32_t *words = table->d_buf;
	size_t length = table->d_size / sizeof(*words), buckets, chains, last = 0;

	if (length < 4)
		return 0;
	buckets = 4 + (size_t)words[2] * arch_word_size(abi) / sizeof(*words);
	chains = buckets + words[0];
	for (size_t i = buckets; i < MIN(chains, length); i++)
		last = MAX(last, words[i]);
	if (last < words[1])
		return words[1];
	while (chains + last - words[1] < length && !(words[chains + last - words[1]] & 1))
		last++;
	return last + 1;
}

static size_t count_symbols(struct image *image, Elf_Data *entries)
{
	GElf_Shdr header;
	Elf_Data *table;

	if (elf_file_section(image->file, ".dynsym", &header) && header.sh_entsize)
		return header.sh_size / header.sh_entsize;
	table = tag_data(image, entries, DT_HASH, 2 * sizeof(uint32_t), ELF_T_WORD);
	if (table && table->d_size == 2 * sizeof(uint32_t))
		return ((const uint32_t *)table->d_buf)[1];
	table = tag_data(image, entries, DT_GNU_HASH, UINT64_MAX, ELF_T_WORD);
	return table ? count_by_gnu_hash(table, image->info.abi) : 0;
}

static const struct dynamic *dynamic_of(struct image *image)
{
	const struct elf_file *file = image->file;
	const GElf_Phdr *segment = elf_file_segment_of_type(file, PT_DYNAMIC);
	struct dynamic *dynamic = image->dynamic;
	Elf_Data *entries;
	size_t count;

	if (dynamic)
		return dynamic;
	dynamic = image->dynamic = g_new0(struct dynamic, 1);
	if (!segment) {
		/* A static program still has a PLT for the string functions that suit the CPU. */
		dynamic->plt_relocations = elf_file_section_data(file, ".rela.plt");
		return dynamic;
	}
	entries = elf_file_data_at(file, segment->p_vaddr, segment->p_filesz, ELF_T_DYN);
	count = count_symbols(image, entries);
	dynamic->table.symbols =
		tag_data(image, entries, DT_SYMTAB,
			 gelf_fsize(file->elf, ELF_T_SYM, count, EV_CURRENT), ELF_T_SYM);
	dynamic->table.strings =
		tag_data(image, entries, DT_STRTAB, tag_value(entries, DT_STRSZ), ELF_T_BYTE);
	dynamic->table.versions =
		tag_data(image, entries, DT_VERSYM, count * sizeof(GElf_Versym), ELF_T_HALF);
	dynamic->plt_relocations =
		tag_data(image, entries, DT_JMPREL, tag_value(entries, DT_PLTRELSZ), ELF_T_RELA);
	dynamic->other_relocations =
		tag_data(image, entries, DT_RELA, tag_value(entries, DT_RELASZ), ELF_T_RELA);
	return dynamic;
}

const struct symbol_table *dynamic_symbol_table(struct image *image)
{
	return &dynamic_of(image)->table;
}

static bool find_relocation(Elf_Data *relocations, uint64_t slot, GElf_Rela *relocation)
{
	for (int i = 0; gelf_getrela(relocations, i, relocation); i++)
		if (relocation->r_offset == slot)
			return true;
	return false;
}

static bool in_plt_section(const struct elf_file *file, uint64_t addr)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	const char *name;

	while ((section = elf_file_next_section(file, section, &header, &name)))
		if ((header.sh_flags & SHF_EXECINSTR) && addr - header.sh_addr < header.sh_size)
			return g_str_has_prefix(name, ".plt") || g_str_equal(name, ".iplt");
	return false;
}

const char *dynamic_plt_target(struct image *image, uint64_t addr, struct arch_plt_entry *entry)
{
	const struct dynamic *dynamic;
	struct arch_code code;
	GElf_Rela relocation;
	GElf_Sym symbol;

	if (image->info.abi != ARCH_ABI_64 || !elf_file_segment_at(image->file, addr, &code) ||
	    !arch_code_plt_entry(&code, addr, entry))
		return NULL;
	/* Tail calls compiled with -fno-plt look the same, but never use the PLT's own slots. */
	dynamic = dynamic_of(image);
	if (!find_relocation(dynamic->plt_relocations, entry->slot, &relocation) &&
	    !(in_plt_section(image->file, addr) &&
	      find_relocation(dynamic->other_relocations, entry->slot, &relocation)))
		return NULL;
	if (GELF_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE)
		return symbols_label_at(image, relocation.r_addend);
	return symbol_table_get(&dynamic->table, GELF_R_SYM(relocation.r_info), &symbol);
}
