/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __ASM_UNWIND_USER_H
#define __ASM_UNWIND_USER_H

#include <asm/compiler.h>
#include <asm/ptrace.h>

/*
 * These are the frames that arch_stack_walk_user() follows. In AArch64, the
 * frame pointer has the address of {fp, lr}. In AArch32, it has the address of
 * the last word of {fp, sp, lr, pc}.
 *
 * An AArch64 function may put its record anywhere in its frame, so the "CFA"
 * here is only the end of the record. The caller's record is not below that.
 */
#define ARCH_INIT_USER_FP_FRAME(ws)			\
	.cfa_off	= (ws) == 8 ?  16 :   4,	\
	.ra_off		= -8,				\
	.fp_off		= -16,				\
	.use_fp		= true,

static inline int unwind_user_word_size(struct pt_regs *regs)
{
	return compat_user_mode(regs) ? 4 : 8;
}

#define unwind_user_strip_ra unwind_user_strip_ra
static inline unsigned long unwind_user_strip_ra(unsigned long ra)
{
	return ptrauth_strip_user_insn_pac(ra);
}

#endif /* __ASM_UNWIND_USER_H */
