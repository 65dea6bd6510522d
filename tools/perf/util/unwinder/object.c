// SPDX-License-Identifier: GPL-2.0
#include "unwinder/object.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <internal/lib.h>
#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "unwinder/cache.h"
#include "unwinder/go-table.h"
#include "unwinder/image.h"
#include "util/build-id.h"
#include "util/dso-open.h"
#include "util/dso.h"
#include "util/dsos.h"
#include "util/hashmap.h"
#include "util/held-files.h"
#include "util/symbol.h"
#include "util/vdso.h"

/* The start-up code of the dynamic linker has no table, and is shorter than this. */
#define ENTRY_CODE_SIZE		128

/* No call instruction is longer. */
#define MAX_CALL_SIZE		8

struct unwinder_object {
	/* image.elf is NULL if the file is not available. */
	struct unwinder_image image;
	Dwarf_CFI *eh_frame;
	/* The build id in the image, which changes if the file is written over. */
	const void *build_id;
	ssize_t build_id_size;
	/* The separate debug information file, if there is one. */
	struct unwinder_image debug;
	bool debug_opened;
	/* From an offset to its struct unwinder_rule. An inferred one has a negative key. */
	struct hashmap rules;
	/* What held_files__open() was given and gave. The dso may get a build id later. */
	struct dso_id held_id;
	unsigned int held_version;
	/* It has mapped a file that the workload may want to delete or unmount. */
	bool in_the_way;
	/* CPython's _PyEval_EvalFrameDefault(), or zeros. */
	GElf_Sym python_evaluator;
	bool python_looked_up;
	struct go_table go;
	bool go_looked_up;
};

/* How many objects are in the way. A process unwinds in one thread at a time. */
static unsigned int nr_in_the_way;

static const struct unwinder_rule no_rule = { .kind = RULE_NONE };
static const struct unwinder_rule gone = { .kind = RULE_GONE };

static size_t offset_hash(long offset, void *ctx __maybe_unused)
{
	return offset;
}

static bool offset_equal(long a, long b, void *ctx __maybe_unused)
{
	return a == b;
}

static void set_in_the_way(struct unwinder_object *object)
{
	nr_in_the_way += !object->in_the_way;
	object->in_the_way = true;
}

static struct unwinder_object *unwinder_object__new(struct dso *dso)
{
	struct unwinder_object *object = zalloc(sizeof(*object));
	int fd;

	if (!object)
		return NULL;

	hashmap__init(&object->rules, offset_hash, offset_equal, /*ctx=*/NULL);
	elf_version(EV_CURRENT);
	object->held_id = *dso__id(dso);
	fd = held_files__open(&object->held_id, &object->held_version);
	if (fd < 0) {
		fd = dso__open_as_mapped(dso);
		if (fd >= 0 && !dso__is_vdso(dso) && !held_files__may_keep(fd))
			set_in_the_way(object);
	}

	unwinder_image__open(&object->image, fd);
	if (object->image.elf) {
		object->eh_frame = dwarf_getcfi_elf(object->image.elf);
		object->build_id_size = dwelf_elf_gnu_build_id(object->image.elf,
							       &object->build_id);
	}
	return object;
}

static bool is_written_over(const struct unwinder_object *object, struct dso *dso)
{
	return object->build_id_size > 0 &&
	       memcmp(object->build_id, dso__bid(dso)->data,
		      min_t(size_t, object->build_id_size, dso__bid(dso)->size));
}

static __thread bool survives_truncation;

static void map_zeros(int sig, siginfo_t *info, void *context __maybe_unused)
{
	void *page = (void *)round_down((unsigned long)info->si_addr, page_size);

	if (survives_truncation && info->si_code == BUS_ADRERR &&
	    mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != MAP_FAILED)
		return;

	signal(sig, SIG_DFL);
	raise(sig);
}

/* While @survive is set, this thread reads zeros beyond the end of a mapped file. */
void unwinder_object__survive_truncation(bool survive)
{
	struct sigaction action = { .sa_sigaction = map_zeros, .sa_flags = SA_SIGINFO };
	sigset_t set;

	survives_truncation = survive;
	if (!survive)
		return;

	sigaction(SIGBUS, &action, NULL);
	sigemptyset(&set);
	sigaddset(&set, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void unwinder_object__delete(struct unwinder_object *object)
{
	struct hashmap_entry *entry;
	size_t bucket;

	if (!object)
		return;

	if (hashmap__size(&object->rules))
		unwinder_cache__clear();

	hashmap__for_each_entry(&object->rules, entry, bucket) {
		if (entry->pvalue != &no_rule)
			free(entry->pvalue);
	}
	hashmap__clear(&object->rules);
	dwarf_cfi_end(object->eh_frame);
	unwinder_image__close(&object->debug);
	unwinder_image__close(&object->image);
	nr_in_the_way -= object->in_the_way;
	free(object);
}

static bool is_outdated(const struct unwinder_object *object)
{
	return object->held_version != held_files__version(&object->held_id);
}

static int release_object(struct dso *dso, void *arg __maybe_unused)
{
	struct unwinder_object **object = &RC_CHK_ACCESS(dso)->unwinder_object;

	if (*object && ((*object)->in_the_way || is_outdated(*object))) {
		unwinder_object__delete(*object);
		*object = NULL;
	}
	return 0;
}

/* While recording, call this between samples, so that no file stays mapped longer than it may. */
void dsos__release_unwinder_objects(struct dsos *dsos)
{
	static unsigned int seen_version;
	unsigned int version = held_files__last_version();

	if (nr_in_the_way || version != seen_version)
		dsos__for_each_dso(dsos, release_object, /*data=*/NULL);
	seen_version = version;
}

/* Returns NULL if the file of @dso is not available. Only one thread may unwind through a dso. */
struct unwinder_object *dso__unwinder_object(struct dso *dso)
{
	struct unwinder_object **object = &RC_CHK_ACCESS(dso)->unwinder_object;

	/* A file that vanished with one process may have been found through another since. */
	if (*object && !(*object)->image.elf && (dso__has_build_id(dso) || dso__id(dso)->ino))
		release_object(dso, /*arg=*/NULL);

	if (!*object)
		*object = unwinder_object__new(dso);

	return *object && (*object)->image.elf ? *object : NULL;
}

/* Whether @ops say that a register is saved at an @offset from the frame's address. */
static bool is_saved_in_frame(const Dwarf_Op *ops, size_t nr, s32 *offset)
{
	if (nr > 2 || ops[0].atom != DW_OP_call_frame_cfa ||
	    (nr == 2 && ops[1].atom != DW_OP_plus_uconst))
		return false;

	*offset = nr == 2 ? ops[1].number : 0;
	return nr == 1 || *offset == (s64)ops[1].number;
}

/*
 * glibc's table for _dl_runtime_resolve() leaves out what the PLT has pushed. Such a
 * rule saves the link register above the CFA, in the frame of the caller.
 */
static void add_plt_push(struct unwinder_rule *rule, const struct unwinder_arch *arch)
{
	bool left_out = false;

	if (!arch->plt_push || rule->signal_frame || rule->cfa_reg != arch->sp)
		return;

	for (int i = 0; i < rule->nr_saved; i++) {
		if (rule->saved[i].reg == arch->ra)
			left_out = rule->saved[i].offset == arch->plt_push - arch->word;
	}
	if (!left_out || rule->cfa_offset > INT_MAX - arch->plt_push)
		return;

	rule->cfa_offset += arch->plt_push;
	for (int i = 0; i < rule->nr_saved; i++)
		rule->saved[i].offset -= (u32)arch->plt_push;
}

static enum unwinder_rule_kind compile_frame(struct unwinder_rule *rule, Dwarf_Frame *frame,
					     const struct unwinder_arch *arch)
{
	int return_reg = dwarf_frame_info(frame, NULL, NULL, &rule->signal_frame);
	Dwarf_Op room[3], *ops;
	size_t nr;

	if (return_reg != arch->ra || dwarf_frame_register(frame, arch->ra, room, &ops, &nr))
		return RULE_NONE;

	/* With nr == 0, libdw sets ops for an undefined register, and NULL for an unchanged one. */
	if (!nr && (ops || !unwinder_arch__has_link_register(arch)))
		return RULE_OUTERMOST;
	rule->is_leaf = !nr;

	if (dwarf_frame_cfa(frame, &ops, &nr) || !nr)
		return RULE_NONE;
	if (nr > 1 || ops->atom != DW_OP_bregx || ops->number >= arch->nr_regs ||
	    (s32)ops->number2 != (s64)ops->number2)
		return RULE_COMPLEX;

	rule->cfa_reg = ops->number;
	rule->cfa_offset = ops->number2;

	for (int reg = 0; reg <= max(arch->ra, arch->sp); reg++) {
		if (dwarf_frame_register(frame, reg, room, &ops, &nr))
			return RULE_NONE;

		/* As a rule, the caller's stack pointer is the frame's address. */
		if (!nr || (reg == arch->sp && nr == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
			    ops[1].atom == DW_OP_stack_value))
			continue;

		if (!is_saved_in_frame(ops, nr, &rule->saved[rule->nr_saved].offset))
			return RULE_COMPLEX;
		rule->saved[rule->nr_saved++].reg = reg;
	}
	add_plt_push(rule, arch);
	return RULE_SIMPLE;
}

/* Returns NULL if @cfi does not cover @vaddr. */
static struct unwinder_rule *compile_rule(struct unwinder_image *image, Dwarf_CFI *cfi,
					  const struct unwinder_arch *arch, u64 vaddr)
{
	struct unwinder_rule *rule;
	Dwarf_Frame *frame;

	if (!cfi || dwarf_cfi_addrframe(cfi, vaddr, &frame))
		return NULL;

	rule = zalloc(sizeof(*rule) + arch->nr_regs * sizeof(*rule->saved));
	if (rule) {
		rule->image = image;
		rule->vaddr = vaddr;
		rule->kind = compile_frame(rule, frame, arch);
		rule = realloc(rule, sizeof(*rule) + rule->nr_saved * sizeof(*rule->saved)) ?: rule;
	}
	free(frame);
	return rule;
}

/* Returns NULL unless @offset is in a signal trampoline that is recognized by its instructions. */
static struct unwinder_rule *signal_rule(const struct unwinder_image *image,
					 const struct unwinder_arch *arch, u64 offset)
{
	struct unwinder_rule *rule;

	if (!arch->is_signal_return || !arch->is_signal_return(image->data, image->size, offset))
		return NULL;

	rule = zalloc(sizeof(*rule) + arch->nr_regs * sizeof(*rule->saved));
	if (!rule)
		return NULL;

	rule->kind = RULE_SIMPLE;
	rule->signal_frame = true;
	rule->cfa_reg = arch->sp;
	rule->nr_saved = arch->nr_regs;
	for (int reg = 0; reg < arch->nr_regs; reg++) {
		rule->saved[reg].reg = reg;
		rule->saved[reg].offset = arch->signal_frame_regs + reg * arch->word;
	}
	return rule;
}

const struct unwinder_image *unwinder_object__image(const struct unwinder_object *object)
{
	return &object->image;
}

/* NULL unless it is a Go program for x86-64. */
const struct go_table *unwinder_object__go_table(struct unwinder_object *object)
{
	if (!object->go_looked_up)
		go_table__init(&object->go, &object->image);
	object->go_looked_up = true;

	return object->go.nr_functions ? &object->go : NULL;
}

/* Returns NULL unless @vaddr is in a function that Go has compiled or assembled. */
static struct unwinder_rule *go_rule(struct unwinder_object *object,
				     const struct unwinder_arch *arch, u64 vaddr)
{
	const struct go_table *table = unwinder_object__go_table(object);
	struct go_function function;
	struct unwinder_rule *rule;
	int size;

	if (!table || arch != &unwinder_x86_64 || !go_table__find(table, vaddr, &function))
		return NULL;

	size = go_table__frame_size(table, &function, vaddr);
	rule = size < 0 ? NULL : zalloc(sizeof(*rule) + 2 * sizeof(*rule->saved));
	if (!rule || function.is_outermost || function.writes_sp || size > INT_MAX / 2) {
		if (rule)
			rule->kind = function.is_outermost ? RULE_OUTERMOST : RULE_OTHER_STACK;
		return rule;
	}

	rule->kind = RULE_SIMPLE;
	rule->cfa_reg = arch->sp;
	rule->cfa_offset = size + arch->word;
	unwinder_rule__save(rule, arch->ip, -arch->word);
	if (size)
		unwinder_rule__save(rule, arch->fp, -2 * arch->word);
	return rule;
}

/* Look for a separate file with a .debug_frame, in the places where dso__load() looks. */
static void open_debug_file(struct unwinder_object *object, struct dso *dso)
{
	static const enum dso_binary_type places[] = {
		DSO_BINARY_TYPE__DEBUGLINK,
		DSO_BINARY_TYPE__BUILD_ID_CACHE_DEBUGINFO,
		DSO_BINARY_TYPE__FEDORA_DEBUGINFO,
		DSO_BINARY_TYPE__UBUNTU_DEBUGINFO,
		DSO_BINARY_TYPE__BUILDID_DEBUGINFO,
		DSO_BINARY_TYPE__OPENEMBEDDED_DEBUGINFO,
		DSO_BINARY_TYPE__MIXEDUP_UBUNTU_DEBUGINFO,
		/* The image may be a stripped copy from the build-id cache. */
		DSO_BINARY_TYPE__SYSTEM_PATH_DSO,
	};

	object->debug_opened = true;
	if (unwinder_image__debug_frame(&object->image))
		return;

	if (!dso__has_build_id(dso) && object->build_id_size > 0) {
		struct build_id bid;

		build_id__init(&bid, object->build_id, object->build_id_size);
		dso__set_build_id(dso, &bid);
	}

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		int fd = dso__open_debug_file(dso, places[i]);
		bool may_keep = fd < 0 || held_files__may_keep(fd);

		unwinder_image__open(&object->debug, fd);
		if (unwinder_image__debug_frame(&object->debug)) {
			if (!may_keep)
				set_in_the_way(object);
			return;
		}

		unwinder_image__close(&object->debug);
		object->debug = (struct unwinder_image){};
	}
}

/* With this, a step checks only once that all of the saved registers are in the dump. */
static void sum_up_saved(struct unwinder_rule *rule, const struct unwinder_arch *arch)
{
	s64 first = rule->nr_saved ? rule->saved[0].offset : 0, last = first;

	for (int i = 0; i < rule->nr_saved; i++) {
		rule->saved_regs |= BIT_ULL(rule->saved[i].reg);
		first = min_t(s64, first, rule->saved[i].offset);
		last = max_t(s64, last, rule->saved[i].offset);
	}
	rule->saved_start = first;
	rule->saved_size = last - first + arch->word;
}

static void check_if_usual(struct unwinder_rule *rule, const struct unwinder_arch *arch)
{
	bool ra_is_last = false;

	if (rule->kind != RULE_SIMPLE || rule->signal_frame ||
	    (rule->cfa_reg != arch->sp && rule->cfa_reg != arch->fp))
		return;

	for (int i = 0; i < rule->nr_saved; i++) {
		u32 reg = rule->saved[i].reg;
		s32 offset = rule->saved[i].offset;

		if (reg == arch->sp || offset > -arch->word)
			return;
		if (reg == arch->fp)
			rule->fp_offset = offset;
		ra_is_last |= reg == arch->ip && offset == -arch->word;
	}
	rule->is_usual = ra_is_last;
}

/* The rule at @offset in @object, the file of @dso. It lasts as long as the object. */
const struct unwinder_rule *unwinder_object__rule(struct unwinder_object *object,
						  const struct unwinder_arch *arch,
						  struct dso *dso, u64 offset)
{
	struct unwinder_image *image = &object->image, *debug = &object->debug;
	struct unwinder_rule *rule;
	u64 vaddr;

	if (hashmap__find(&object->rules, offset, &rule))
		return rule;

	if (is_written_over(object, dso))
		return &gone;

	vaddr = unwinder_image__vaddr(image, offset);
	/* The table of _dl_runtime_resolve() describes its frame only after the first nop. */
	if (arch->nop_size)
		vaddr += arch->nop_size(image->data, image->size, offset);

	rule = signal_rule(image, arch, offset) ?:
	       compile_rule(image, object->eh_frame, arch, vaddr) ?: go_rule(object, arch, vaddr) ?:
	       compile_rule(image, unwinder_image__debug_frame(image), arch, vaddr);

	if (!rule && !object->debug_opened && !unwinder_object__is_entry_code(object, offset))
		open_debug_file(object, dso);
	if (!rule)
		rule = compile_rule(debug, unwinder_image__debug_frame(debug), arch, vaddr);

	if (is_written_over(object, dso)) {
		free(rule);
		return &gone;
	}

	if (rule) {
		sum_up_saved(rule, arch);
		check_if_usual(rule, arch);
	}
	if (hashmap__add(&object->rules, offset, rule ?: &no_rule))
		zfree(&rule);
	return rule ?: &no_rule;
}

/*
 * For code without a table: what the instructions from @offset on say. They may mislead, so check
 * where a RULE_SIMPLE leads. RULE_OUTERMOST is for a function that calls through a pointer and
 * never returns, which is how C libraries start main() and threads.
 */
const struct unwinder_rule *unwinder_object__infer_rule(struct unwinder_object *object,
							const struct unwinder_arch *arch,
							u64 offset, bool is_caller)
{
	const struct unwinder_image *image = &object->image;
	size_t before = min_t(u64, offset, MAX_CALL_SIZE);
	long key = ~(offset << 1 | is_caller);
	struct unwinder_rule *rule;

	if (!arch->infer || offset >= image->size)
		return &no_rule;
	if (hashmap__find(&object->rules, key, &rule))
		return rule;

	rule = zalloc(sizeof(*rule) + arch->nr_regs * sizeof(*rule->saved));
	if (!rule)
		return &no_rule;

	if (arch->infer(rule, image->data, image->size, offset, is_caller))
		rule->kind = RULE_SIMPLE;
	else if (is_caller && arch->ends_with_indirect_call(image->data + offset - before, before))
		rule->kind = RULE_OUTERMOST;

	sum_up_saved(rule, arch);
	if (hashmap__add(&object->rules, key, rule))
		zfree(&rule);
	return rule ?: &no_rule;
}

/* Whether @offset can be a return address. */
bool unwinder_object__follows_call(struct unwinder_object *object,
				   const struct unwinder_arch *arch, u64 offset)
{
	size_t size = min_t(u64, offset, MAX_CALL_SIZE);

	return offset <= object->image.size &&
	       arch->ends_with_call(object->image.data + offset - size, size);
}

/* The bytes that the PLT has pushed for lazy binding, if @offset is in its first entry. */
u8 unwinder_object__pushed_by_plt(struct unwinder_object *object,
				  const struct unwinder_arch *arch, u64 offset)
{
	const struct unwinder_image *image = &object->image;

	return arch->follows_plt_push && arch->follows_plt_push(image->data, image->size, offset) ?
	       arch->plt_push : 0;
}

/* Whether @offset is in the code that a process begins with. */
bool unwinder_object__is_entry_code(struct unwinder_object *object, u64 offset)
{
	GElf_Ehdr ehdr;

	/* A file of perf inject --jit has one segment, and its function as the entry. */
	return gelf_getehdr(object->image.elf, &ehdr) && ehdr.e_entry && ehdr.e_phnum > 1 &&
	       unwinder_image__vaddr(&object->image, offset) - ehdr.e_entry < ENTRY_CODE_SIZE;
}

/* Whether @offset is in CPython's bytecode evaluator, which runs each Python function. */
bool unwinder_object__is_python_evaluator(struct unwinder_object *object, u64 offset)
{
	GElf_Sym *sym = &object->python_evaluator;

	if (!object->python_looked_up)
		unwinder_image__find_export(&object->image, "_PyEval_EvalFrameDefault", sym);
	object->python_looked_up = true;

	return unwinder_image__vaddr(&object->image, offset) - sym->st_value < sym->st_size;
}
