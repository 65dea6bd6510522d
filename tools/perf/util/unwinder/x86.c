// SPDX-License-Identifier: GPL-2.0
#include <linux/bits.h>

#include "../../../arch/x86/include/uapi/asm/perf_regs.h"
#include "unwinder/arch.h"

#define CALL_DIRECT		0xe8
#define CALL_DIRECT_SIZE	5

/* An indirect call is this opcode with a ModRM byte whose middle field is 2. */
#define CALL_INDIRECT		0xff
#define CALL_INDIRECT_MAX_SIZE	7

static size_t indirect_call_size(u8 modrm, u8 sib)
{
	u8 mod = modrm >> 6, base = modrm & 7;
	size_t size = 2;

	if (mod == 3)
		return size;

	if (base == 4) {
		base = sib & 7;
		size++;
	}

	return size + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

static bool ends_with_indirect_call(const u8 *code, size_t size)
{
	for (size_t len = 2; len <= size && len <= CALL_INDIRECT_MAX_SIZE; len++) {
		const u8 *insn = code + size - len;

		if (insn[0] == CALL_INDIRECT && (insn[1] >> 3 & 7) == 2 &&
		    indirect_call_size(insn[1], len > 2 ? insn[2] : 0) == len)
			return true;
	}
	return false;
}

static bool ends_with_call(const u8 *code, size_t size)
{
	return (size >= CALL_DIRECT_SIZE && code[size - CALL_DIRECT_SIZE] == CALL_DIRECT) ||
	       ends_with_indirect_call(code, size);
}

const struct unwinder_arch unwinder_x86_64 = {
	.word = 8,
	.nr_regs = 17,
	.fp = 6,
	.sp = 7,
	.ip = 16,
	.ra = 16,
	.callee_saved = BIT(3) | BIT(6) | GENMASK(15, 12),
	.perf_regs = {
		PERF_REG_X86_AX, PERF_REG_X86_DX, PERF_REG_X86_CX, PERF_REG_X86_BX,
		PERF_REG_X86_SI, PERF_REG_X86_DI, PERF_REG_X86_BP, PERF_REG_X86_SP,
		PERF_REG_X86_R8, PERF_REG_X86_R9, PERF_REG_X86_R10, PERF_REG_X86_R11,
		PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15,
		PERF_REG_X86_IP,
	},
	.ends_with_call = ends_with_call,
	.infer = unwinder_x86_64__infer,
	.ends_with_indirect_call = ends_with_indirect_call,
};

const struct unwinder_arch unwinder_i386 = {
	.word = 4,
	.nr_regs = 9,
	.sp = 4,
	.fp = 5,
	.ip = 8,
	.ra = 8,
	.callee_saved = BIT(3) | GENMASK(7, 5),
	.perf_regs = {
		PERF_REG_X86_AX, PERF_REG_X86_CX, PERF_REG_X86_DX, PERF_REG_X86_BX,
		PERF_REG_X86_SP, PERF_REG_X86_BP, PERF_REG_X86_SI, PERF_REG_X86_DI,
		PERF_REG_X86_IP,
	},
	.ends_with_call = ends_with_call,
};
