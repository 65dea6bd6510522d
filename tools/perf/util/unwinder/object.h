/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A program or library, with a cache of the unwind rule for each address that has been
 * looked up. An object belongs to a dso, so all processes that map the file share it.
 * Addresses are file offsets, which are the same in all of those processes.
 */
#ifndef __PERF_UNWINDER_OBJECT_H
#define __PERF_UNWINDER_OBJECT_H

#include <stdbool.h>
#include <linux/compiler.h>
#include <linux/types.h>

#include "unwinder/arch.h"

struct dso;
struct dsos;
struct go_table;
struct unwinder_image;
struct unwinder_object;

enum unwinder_rule_kind {
	/* No table covers the address. */
	RULE_NONE,
	/* The function has no caller. */
	RULE_OUTERMOST,
	/* The frame's address is a register plus an offset, and registers are saved beside it. */
	RULE_SIMPLE,
	/* The rule needs a DWARF expression, or another rare feature. */
	RULE_COMPLEX,
	/* The file has been written over, and its tables are lost. */
	RULE_GONE,
	/* The function switches stacks. Only the frame pointer can lead to its caller. */
	RULE_OTHER_STACK,
};

/* How to get from a function's registers to those of its caller. */
struct unwinder_rule {
	u8 kind;
	/* The caller was interrupted by a signal, so its ip is not a return address. */
	bool signal_frame;
	u8 cfa_reg;
	u8 nr_saved;
	s32 cfa_offset;
	/* The return address is still in the link register. */
	bool is_leaf;
	/*
	 * The step needs no register but the stack pointer and the frame pointer, and the
	 * return address is the last word of the frame.
	 */
	bool is_usual;
	/* Where such a rule has the caller's frame pointer, or 0 if it is unchanged. */
	s32 fp_offset;
	/* For RULE_COMPLEX: the image that has the table, and the address in that. */
	struct unwinder_image *image;
	u64 vaddr;
	/* For RULE_SIMPLE: a bit for each saved register, and the bytes that they lie in. */
	u64 saved_regs;
	s64 saved_start;
	u64 saved_size;
	struct {
		u32 reg;
		s32 offset;
	} saved[];
};

static inline void unwinder_rule__save(struct unwinder_rule *rule, u32 reg, s32 offset)
{
	rule->saved[rule->nr_saved].reg = reg;
	rule->saved[rule->nr_saved++].offset = offset;
}

#ifdef HAVE_LIBDW_SUPPORT
void unwinder_object__delete(struct unwinder_object *object);
#else
static inline void unwinder_object__delete(struct unwinder_object *object __maybe_unused) { }
#endif

struct unwinder_object *dso__unwinder_object(struct dso *dso);
void dsos__release_unwinder_objects(struct dsos *dsos);
void unwinder_object__survive_truncation(bool survive);

const struct unwinder_rule *unwinder_object__rule(struct unwinder_object *object,
						  const struct unwinder_arch *arch,
						  struct dso *dso, u64 offset);
const struct unwinder_rule *unwinder_object__infer_rule(struct unwinder_object *object,
							const struct unwinder_arch *arch,
							u64 offset, bool is_caller);
bool unwinder_object__follows_call(struct unwinder_object *object,
				   const struct unwinder_arch *arch, u64 offset);
u8 unwinder_object__pushed_by_plt(struct unwinder_object *object,
				  const struct unwinder_arch *arch, u64 offset);
const struct unwinder_image *unwinder_object__image(const struct unwinder_object *object);
const struct go_table *unwinder_object__go_table(struct unwinder_object *object);
bool unwinder_object__is_entry_code(struct unwinder_object *object, u64 offset);
bool unwinder_object__is_python_evaluator(struct unwinder_object *object, u64 offset);

#endif /* __PERF_UNWINDER_OBJECT_H */
