// SPDX-License-Identifier: GPL-2.0
#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwinder/arch.h"

#define INSN_SIZE	4

#define BL		0x94000000
#define BL_MASK		0xfc000000
#define BLR		0xd63f0000
#define BLR_MASK	0xfffffc1f
/* BLRAA, BLRAB and their forms with a zero modifier. */
#define BLRA		0xd63f0800
#define BLRA_MASK	0xfefff800

#define NOP		0xd503201f
#define BTI_C		0xd503245f

/* The first PLT entry is "stp x16, x30, [sp, #-16]!; adrp; ldr; add; br x17". */
#define PLT_PUSH		0xa9bf7bf0
#define PLT_JUMP		0xd61f0220
#define PLT_JUMP_OFFSET		(4 * INSN_SIZE)

#define MOV_X8_RT_SIGRETURN	0xd2801168
#define SVC_0			0xd4000001

/* In struct rt_sigframe, x0 follows the siginfo, the head of the ucontext and a fault address. */
#define SIGNAL_FRAME_REGS	(128 + 176 + 8)

static bool ends_with_call(const u8 *code, size_t size)
{
	u32 insn = size < INSN_SIZE ? 0 : get_unaligned_le32(code + size - INSN_SIZE);

	return (insn & BL_MASK) == BL || (insn & BLR_MASK) == BLR || (insn & BLRA_MASK) == BLRA;
}

/*
 * The trampoline is "mov x8, #__NR_rt_sigreturn; svc #0". A signal handler returns to
 * its first instruction, and callers are looked up at the return address minus one, so
 * @offset may be one byte before the trampoline.
 */
static bool is_signal_return(const u8 *file, size_t size, u64 offset)
{
	u64 at = (offset + 1) & -INSN_SIZE;

	if (offset >= size)
		return false;

	if (at >= INSN_SIZE && at + INSN_SIZE <= size && get_unaligned_le32(file + at) == SVC_0)
		at -= INSN_SIZE;

	return at + 2 * INSN_SIZE <= size && get_unaligned_le32(file + at) == MOV_X8_RT_SIGRETURN &&
	       get_unaligned_le32(file + at + INSN_SIZE) == SVC_0;
}

static bool follows_plt_push(const u8 *file, size_t size, u64 offset)
{
	for (u64 back = INSN_SIZE; back <= PLT_JUMP_OFFSET; back += INSN_SIZE) {
		u64 at = offset - back;

		if (at < size && size - at >= PLT_JUMP_OFFSET + INSN_SIZE &&
		    get_unaligned_le32(file + at) == PLT_PUSH &&
		    get_unaligned_le32(file + at + PLT_JUMP_OFFSET) == PLT_JUMP)
			return true;
	}
	return false;
}

static int nop_size(const u8 *file, size_t size, u64 offset)
{
	u32 insn;

	/* A caller is looked up at an unaligned offset, and so keeps its own rule. */
	if (offset % INSN_SIZE || offset >= size || size - offset < INSN_SIZE)
		return 0;

	insn = get_unaligned_le32(file + offset);
	return insn == NOP || insn == BTI_C ? INSN_SIZE : 0;
}

/* What CONFIG_ARM64_VA_BITS can be. */
static const u8 address_bits[] = { 52, 48, 47, 42, 39, 36, 0 };

const struct unwinder_arch unwinder_arm64 = {
	.word = 8,
	.nr_regs = 33,
	.fp = 29,
	.ra = 30,
	.sp = 31,
	.ip = 32,
	.callee_saved = GENMASK_ULL(29, 19),
	/* asm/perf_regs.h has the same numbers. */
	.perf_regs = {
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
		17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32,
	},
	.ends_with_call = ends_with_call,
	.address_bits = address_bits,
	.is_signal_return = is_signal_return,
	.signal_frame_regs = SIGNAL_FRAME_REGS,
	.plt_push = 16,
	.follows_plt_push = follows_plt_push,
	.nop_size = nop_size,
};
