// SPDX-License-Identifier: GPL-2.0
/*
 * Work out the frame of an x86-64 function that has no unwind table, as in musl. Follow its
 * instructions up to a return, and add up what they do to the stack pointer.
 *
 * A call that never returns leads into the next function. Such a path ends with too small a
 * frame, so the largest one wins. The caller still has to check the return address.
 */
#include <string.h>

#include <linux/bits.h>
#include <linux/kernel.h>

#include "../../../arch/x86/include/asm/insn.h"
#include "unwinder/arch.h"
#include "unwinder/object.h"

#define MAX_STEPS	1500
#define MAX_BRANCHES	64
#define MAX_FRAME	0x100000
#define SEEN_BITS	12

/* Registers as instructions encode them. */
enum { X86_SP = 4, X86_BP = 5, X86_NR_REGS = 16 };

/* The middle field of the ModRM byte, where that is part of the opcode. */
enum { GROUP_ADD = 0, GROUP_SUB = 5, GROUP_CMP = 7 };
enum { GROUP_CALL = 2, GROUP_JMP = 4, GROUP_PUSH = 6 };

enum outcome { GOES_ON, BRANCHES, RETURNS, GIVES_UP };

struct path {
	u64 at, target;
	/* These are relative to the first stack pointer, or with @by_fp to the frame pointer. */
	s64 sp, fp, saved[X86_NR_REGS];
	u16 pushed, popped;
	/* The path has set @fp itself. It has changed the stack pointer by an unknown amount. */
	bool has_fp, is_lost;
	bool by_fp, has_called;
};

static void push(struct path *path, int reg)
{
	path->sp -= sizeof(u64);
	path->pushed |= BIT(reg);
}

static void pop(struct path *path, int reg)
{
	/* What the path has pushed itself is still in the register at its start. */
	if (!(path->pushed & BIT(reg))) {
		path->saved[reg] = path->sp;
		path->popped |= BIT(reg);
	}
	path->sp += sizeof(u64);
}

static void set_sp_from_fp(struct path *path, s64 offset)
{
	if (!path->has_fp) {
		path->by_fp = true;
		path->popped = 0;
	}
	path->sp = path->fp + offset;
	path->is_lost = false;
}

static void move(struct path *path, int to, int from, s64 offset)
{
	if (to == X86_BP && from == X86_SP) {
		path->fp = path->sp + offset;
		path->has_fp = true;
	} else if (to == X86_SP && from == X86_BP) {
		set_sp_from_fp(path, offset);
	} else if (to == X86_SP && from == X86_SP) {
		path->sp += offset;
	} else if (to == X86_SP) {
		path->is_lost = true;
	}
}

/* The instructions with a ModRM byte that compilers use on the stack pointer. */
static void follow_operands(struct path *path, const struct insn *insn)
{
	u8 rex = insn->rex_prefix.bytes[0], modrm = insn->modrm.bytes[0];
	int reg = X86_MODRM_REG(modrm) | !!X86_REX_R(rex) << 3;
	int rm = X86_MODRM_RM(modrm) | !!X86_REX_B(rex) << 3;
	bool is_register = X86_MODRM_MOD(modrm) == 3;
	bool is_plain = X86_MODRM_MOD(modrm) && (!insn->sib.nbytes || insn->sib.bytes[0] == 0x24);

	switch (insn->opcode.bytes[0]) {
	case 0x81: case 0x83: /* An operation with a constant. */
		if (!is_register || rm != X86_SP || reg == GROUP_CMP)
			break;
		if (reg == GROUP_ADD || reg == GROUP_SUB)
			path->sp += (reg == GROUP_ADD ? 1LL : -1LL) * insn->immediate.value;
		else
			path->is_lost = true;
		break;
	case 0x01: case 0x29: /* add, sub */
		path->is_lost |= is_register && rm == X86_SP;
		break;
	case 0x89: /* mov */
		if (is_register)
			move(path, rm, reg, 0);
		break;
	case 0x8b: /* mov, the other way */
		move(path, reg, is_register ? rm : -1, 0);
		break;
	case 0x8d: /* lea */
		move(path, reg, is_plain ? rm : -1, insn->displacement.value);
		break;
	default:
		break;
	}
}

static enum outcome follow_group(struct path *path, int operation)
{
	path->has_called |= operation == GROUP_CALL;
	if (operation == GROUP_PUSH)
		push(path, 0);

	return operation == GROUP_JMP ? GIVES_UP : GOES_ON;
}

static enum outcome follow(struct path *path, const struct insn *insn)
{
	int reg = (insn->opcode.bytes[0] & 7) | !!X86_REX_B(insn->rex_prefix.bytes[0]) << 3;

	path->at += insn->length;
	path->target = path->at + insn->immediate.value;
	if (insn->vex_prefix.nbytes)
		return GOES_ON;

	switch (insn->opcode.bytes[0]) {
	case 0x0f: /* ud2, or a long conditional jump */
		if (insn->opcode.bytes[1] == 0x0b)
			return GIVES_UP;
		return insn->opcode.bytes[1] >> 4 == 8 ? BRANCHES : GOES_ON;
	case 0x50 ... 0x57:
		push(path, reg);
		break;
	case 0x68: case 0x6a: case 0x9c:
		push(path, 0);
		break;
	case 0x58 ... 0x5f:
		pop(path, reg);
		break;
	case 0x8f: case 0x9d:
		pop(path, 0);
		break;
	case 0x70 ... 0x7f:
		return BRANCHES;
	case 0xc3:
		return path->is_lost ? GIVES_UP : RETURNS;
	case 0xc9: /* leave */
		set_sp_from_fp(path, 0);
		pop(path, X86_BP);
		break;
	case 0xc2: case 0xcc: case 0xf4: /* ret with a size, int3, hlt */
		return GIVES_UP;
	case 0xe8:
		path->has_called = true;
		break;
	case 0xe9: case 0xeb:
		path->at = path->target;
		break;
	case 0xff:
		return follow_group(path, X86_MODRM_REG(insn->modrm.bytes[0]));
	default:
		follow_operands(path, insn);
	}
	return GOES_ON;
}

static bool is_better(const struct path *path, const struct path *best, bool is_caller)
{
	/* A function that calls another keeps the stack aligned, so it has a frame. */
	if (path->sp < (is_caller && path->has_called) || path->sp > MAX_FRAME)
		return false;

	return !best->at || !path->has_called || path->by_fp > best->by_fp ||
	       (path->by_fp == best->by_fp && path->sp > best->sp);
}

static void make_rule(struct unwinder_rule *rule, const struct path *path)
{
	static const u8 dwarf[X86_NR_REGS] = {
		0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15
	};
	const struct unwinder_arch *arch = &unwinder_x86_64;

	rule->cfa_reg = path->by_fp ? arch->fp : arch->sp;
	rule->cfa_offset = path->sp + sizeof(u64);
	unwinder_rule__save(rule, arch->ip, -(s32)sizeof(u64));

	for (int reg = 0; reg < X86_NR_REGS; reg++) {
		if ((path->popped & BIT(reg)) && (arch->callee_saved & BIT(dwarf[reg])))
			unwinder_rule__save(rule, dwarf[reg], path->saved[reg] - rule->cfa_offset);
	}
}

bool unwinder_x86_64__infer(struct unwinder_rule *rule, const u8 *file, size_t size, u64 offset,
			    bool is_caller)
{
	struct path todo[MAX_BRANCHES], path = { .at = offset }, best = {};
	u32 seen[1 << SEEN_BITS] = {};
	int nr_todo = 0;

	for (int steps = 0; steps < MAX_STEPS; steps++) {
		u32 *slot = &seen[path.at % ARRAY_SIZE(seen)];
		enum outcome outcome = GIVES_UP;
		struct insn insn;

		if (path.at < size && *slot != path.at &&
		    !insn_decode(&insn, file + path.at, min_t(u64, size - path.at, MAX_INSN_SIZE),
				 INSN_MODE_64)) {
			*slot = path.at;
			outcome = follow(&path, &insn);
		}

		if (outcome == BRANCHES && nr_todo < MAX_BRANCHES) {
			todo[nr_todo] = path;
			todo[nr_todo++].at = path.target;
		}
		if (outcome == GOES_ON || outcome == BRANCHES)
			continue;

		if (outcome == RETURNS && is_better(&path, &best, is_caller))
			best = path;
		if (!nr_todo || (best.at && !best.has_called))
			break;
		path = todo[--nr_todo];
	}

	if (best.at)
		make_rule(rule, &best);
	return best.at;
}
