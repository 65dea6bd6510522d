/* SPDX-License-Identifier: GPL-2.0 */
/* What the unwinder has to know of an architecture. Registers go by their DWARF numbers. */
#ifndef __PERF_UNWINDER_ARCH_H
#define __PERF_UNWINDER_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <linux/types.h>

#define UNWINDER_MAX_REGS	17

struct unwinder_arch {
	/* The size of an address, and of a slot in the stack. */
	u8 word;
	u8 nr_regs;
	u8 sp, fp, ip;
	/* A bit for each register that a function has to preserve. */
	u32 callee_saved;
	/* The number of each register in asm/perf_regs.h. */
	u8 perf_regs[UNWINDER_MAX_REGS];
	/* Whether the last of the @size bytes at @code end a call instruction. */
	bool (*ends_with_call)(const u8 *code, size_t size);
};

/* The registers of one frame. */
struct unwinder_regs {
	u64 value[UNWINDER_MAX_REGS];
	/* A bit for each that is known. */
	u32 valid;
};

extern const struct unwinder_arch unwinder_x86_64, unwinder_i386;

#endif /* __PERF_UNWINDER_ARCH_H */
