/* Works out the rule for an address, and keeps it for as long as its image lives. */
#include "private.h"

/* Past this many in one image, which take about 16 MB, they are all worked out anew. */
#define MAX_RULES 250000

/* The start-up code of glibc's loader and of musl, which has no unwind entry, is shorter. */
#define ENTRY_CODE_BYTES 96

struct rule_cache {
	GHashTable *rules; /* PC and its kind: struct rule */
	struct libunwind_table *table;
	uint64_t last_run;
};

static void rule_free(void *data)
{
	struct rule *rule = data;

	free(rule->row);
	g_free(rule);
}

static void rule_cache_free(void *data)
{
	struct rule_cache *cache = data;

	g_hash_table_unref(cache->rules);
	libunwind_table_free(cache->table);
	g_free(cache);
}

static struct rule_cache *rule_cache_of(struct unwinder *unwinder, struct image *image)
{
	struct rule_cache *cache = image_unwind_cache(image);

	if (!cache) {
		cache = g_new0(struct rule_cache, 1);
		cache->rules = g_hash_table_new_full(NULL, NULL, NULL, rule_free);
		cache->table = libunwind_table_new(unwinder->address_space, image);
		image_set_unwind_cache(image, cache, rule_cache_free);
	}
	/* Never in the middle of a walk, which holds on to rules. */
	if (cache->last_run != unwinder->runs && g_hash_table_size(cache->rules) >= MAX_RULES)
		g_hash_table_remove_all(cache->rules);
	cache->last_run = unwinder->runs;
	return cache;
}

bool rule_add_saved(struct rule *rule, int reg, uint64_t bytes_below, enum arch_abi abi)
{
	uint64_t words = bytes_below / arch_word_size(abi);

	if (rule->saved_count == RULE_MAX_SAVED || bytes_below % arch_word_size(abi) ||
	    words > UINT8_MAX)
		return false;
	rule->saved[rule->saved_count].reg = reg;
	rule->saved[rule->saved_count++].words_below = words;
	return true;
}

static bool is_one_of(const char *symbol, const char *const *names)
{
	for (; *names; names++)
		if (g_str_has_prefix(symbol, *names) &&
		    (!symbol[strlen(*names)] || g_str_equal(symbol + strlen(*names), ".abi0")))
			return true;
	return false;
}

/* Go's runtime switches stacks and injects calls, and its unwind entries do not say so. */
static void adapt_to_go(struct image *image, uint64_t addr, enum pc_kind kind, struct rule *rule)
{
	static const char *const begin_a_stack[] = { "runtime.mcall",
						     "runtime.morestack",
						     "runtime.systemstack",
						     "runtime.clone",
						     "runtime.rt0_go",
						     "runtime.goexit",
						     NULL };
	static const char *const injected[] = { "runtime.asyncPreempt", "runtime.sigpanic", NULL };
	struct image_function function;

	if (!image_function_at(image, addr, &function) || !function.symbol)
		return;
	if (is_one_of(function.symbol, injected))
		rule->interrupts = true;
	if (kind == PC_RETURN && is_one_of(function.symbol, begin_a_stack)) {
		rule->kind = RULE_OUTERMOST;
		rule->after_call = true;
	}
}

/* For hand-written assembly, some linkers' PLT, musl, and the end of glibc's clone(). */
static void read_off_code(struct image *image, const struct arch_code *code, uint64_t pc,
			  enum pc_kind kind, struct rule *rule)
{
	enum arch_exit way_out = ARCH_EXIT_UNKNOWN;
	uint64_t entry = image_entry_point(image);
	struct image_function function;
	struct arch_frame frame = { 0 };

	/* After a call that never returns comes another function's code. */
	if (image_info(image)->abi == ARCH_ABI_64 &&
	    !(kind == PC_RETURN && image_function_at(image, pc - 1, &function) &&
	      function.end == pc))
		way_out = arch_code_find_exit(code, pc, &frame);
	if (way_out == ARCH_EXIT_HALTS ||
	    (entry && pc - entry < ENTRY_CODE_BYTES &&
	     (way_out == ARCH_EXIT_UNKNOWN || (kind == PC_RETURN && pc - entry < 32)))) {
		rule->kind = RULE_OUTERMOST;
	} else if (way_out == ARCH_EXIT_RETURNS && frame.size <= INT32_MAX &&
		   (!frame.fp_below ||
		    rule_add_saved(rule, ARCH_REG_FP, frame.fp_below, ARCH_ABI_64))) {
		rule->kind = RULE_FROM_CODE;
		rule->base = frame.base;
		rule->size = frame.size;
		rule->follows_clone = arch_code_follows_clone(code, pc);
		rule->guessed = !frame.certain || kind == PC_RETURN;
	}
}

static bool starts_function(struct image *image, uint64_t addr)
{
	struct image_function function;

	return image_function_at(image, addr, &function) && function.start == addr;
}

static struct rule work_out(struct unwinder *unwinder, struct libunwind_table *table,
			    struct image *image, uint64_t pc, enum pc_kind kind)
{
	uint64_t addr = kind == PC_RETURN ? pc - 1 : pc, target;
	struct rule rule = { .kind = RULE_NONE };
	struct arch_code code;

	if (!image_segment_at(image, addr, &code))
		return (struct rule){ .kind = RULE_NO_CALLER };
	if (arch_code_is_sigreturn(&code, image_info(image)->abi, pc, &rule.size))
		return (struct rule){ .kind = RULE_SIGNAL, .size = rule.size, .interrupts = true };

	bool plain = table && libunwind_rule(unwinder->address_space, table, addr, &rule);

	rule.after_call = kind == PC_RETURN && arch_code_call_before(&code, pc, &target);
	if (!plain) {
		if (libdw_rule(image, addr, &rule))
			adapt_to_go(image, addr, kind, &rule);
		else if (kind == PC_EXACT || rule.after_call)
			read_off_code(image, &code, pc, kind, &rule);
	}
	/* makecontext() and its kin plant a function's own address, for a coroutine to return to.
	 */
	if (kind == PC_RETURN && !rule.after_call && !rule.interrupts)
		rule.kind = starts_function(image, pc) ? RULE_OUTERMOST : RULE_NO_CALLER;
	return rule;
}

struct rule *rules_find(struct unwinder *unwinder, struct image *image, uint64_t pc,
			enum pc_kind kind)
{
	struct rule_cache *cache = rule_cache_of(unwinder, image);
	void *key = GSIZE_TO_POINTER(pc << 1 | kind);
	struct rule *rule = g_hash_table_lookup(cache->rules, key);

	if (rule)
		return rule;
	rule = g_new(struct rule, 1);
	/* Generated code, or a file that could not be had: there are no bytes to check. */
	if (!image_has_code(image))
		*rule = (struct rule){ .kind = RULE_NONE, .after_call = kind == PC_RETURN };
	else
		*rule = work_out(unwinder, cache->table, image, pc, kind);
	g_hash_table_insert(cache->rules, key, rule);
	return rule;
}

bool rules_frame_depth(struct rule *rule, struct image *image, uint64_t pc, enum pc_kind kind,
		       uint64_t *depth)
{
	struct image_function function;
	struct arch_code code;
	int64_t found;

	if (rule->depth_state == DEPTH_UNTRIED) {
		rule->depth_state = DEPTH_VARIES;
		if (image_info(image)->abi != ARCH_ABI_64 ||
		    !image_function_at(image, kind == PC_RETURN ? pc - 1 : pc, &function) ||
		    !image_segment_at(image, function.start, &code))
			return false;
		code = arch_code_part(&code, function.start, function.end);
		if (arch_code_frame_depth(&code, pc, &found) && found >= 0 && found <= INT32_MAX) {
			rule->depth_state = DEPTH_FIXED;
			rule->depth = found;
		}
	}
	*depth = rule->depth;
	return rule->depth_state == DEPTH_FIXED;
}
