/* SPDX-License-Identifier: GPL-2.0 */
/* What the unwinder has to know of an architecture. Registers go by their DWARF numbers. */
#ifndef __PERF_UNWINDER_ARCH_H
#define __PERF_UNWINDER_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

#define UNWINDER_MAX_REGS	33

struct unwinder_rule;

struct unwinder_arch {
	/* The size of an address, and of a slot in the stack. */
	u8 word;
	u8 nr_regs;
	/* The ip is the last register. */
	u8 sp, fp, ip;
	/* The register that holds the return address: the link register if any, else the ip. */
	u8 ra;
	/* A bit for each register that a function has to preserve. */
	u64 callee_saved;
	/* The number of each register in asm/perf_regs.h. */
	u8 perf_regs[UNWINDER_MAX_REGS];
	/* Whether the last of the @size bytes at @code end a call instruction. */
	bool (*ends_with_call)(const u8 *code, size_t size);

	/*
	 * Optional, for code without tables: fill in @rule from the instructions that begin at
	 * @offset in @file. Returns false if they lead to no return.
	 */
	bool (*infer)(struct unwinder_rule *rule, const u8 *file, size_t size, u64 offset,
		      bool is_caller);
	/* With that: as ends_with_call(), but only for a call through a pointer. */
	bool (*ends_with_indirect_call)(const u8 *code, size_t size);

	/* If return addresses can be signed: the possible address widths, terminated by 0. */
	const u8 *address_bits;

	/* For a signal trampoline without unwind tables: whether it is at @offset in @file. */
	bool (*is_signal_return)(const u8 *file, size_t size, u64 offset);
	/* The offset from the trampoline's stack pointer to the saved registers, in DWARF order. */
	u16 signal_frame_regs;

	/* The bytes that the PLT pushes for lazy binding. The link register is their last word. */
	u8 plt_push;
	/* Whether the instruction at @offset in @file is in the PLT, after that push. */
	bool (*follows_plt_push)(const u8 *file, size_t size, u64 offset);
	/* The size of the instruction at @offset in @file if it changes no register, else 0. */
	int (*nop_size)(const u8 *file, size_t size, u64 offset);
};

static inline bool unwinder_arch__has_link_register(const struct unwinder_arch *arch)
{
	return arch->ra != arch->ip;
}

/* The registers of one frame. */
struct unwinder_regs {
	u64 value[UNWINDER_MAX_REGS];
	/* A bit for each register whose value is known. */
	u64 valid;
};

extern const struct unwinder_arch unwinder_arm64, unwinder_x86_64, unwinder_i386;

bool unwinder_x86_64__infer(struct unwinder_rule *rule, const u8 *file, size_t size, u64 offset,
			    bool is_caller);

#endif /* __PERF_UNWINDER_ARCH_H */
