// SPDX-License-Identifier: GPL-2.0
/*
 * From any x86-64 code, the unwinder infers no rule or one that it can apply. At each instruction
 * of a function that is written as a compiler would, the rule has to be right.
 */
#include "events.h"

#include <sys/mman.h>
#include <unistd.h>

#include <linux/bits.h>

#include "unwinder/object.h"

#define MAX_CODE	256
#define FP		6

static struct function {
	u8 code[MAX_CODE];
	size_t size;
	/* At each instruction: how far the two pointers are below the frame's address, or 0. */
	struct place {
		int offset, sp, fp;
	} places[MAX_CODE], now;
	int nr_places;
	/* By DWARF's numbers: how far below that address a register is saved, or 0. */
	int saved[UNWINDER_MAX_REGS];
} function;

/* The decoder is not instrumented, so the code ends at a page that cannot be read. */
static u8 *guard;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	size_t page = getpagesize();

	guard = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	guard += page;
	check(!mprotect(guard, page, PROT_NONE));
	return 0;
}

/* NULL if there is no rule. */
static struct unwinder_rule *infer(const u8 *code, size_t size, u64 offset, bool is_caller)
{
	const struct unwinder_arch *arch = &unwinder_x86_64;
	struct unwinder_rule *rule;
	u64 allowed = arch->callee_saved;

	rule = calloc(1, sizeof(*rule) + arch->nr_regs * sizeof(*rule->saved));
	if (!arch->infer(rule, memcpy(guard - size, code, size), size, offset, is_caller)) {
		free(rule);
		return NULL;
	}

	check(rule->cfa_reg == arch->sp || rule->cfa_reg == arch->fp);
	check(rule->cfa_offset >= 8 && rule->cfa_offset <= (1 << 20) + 8);
	check(rule->nr_saved && rule->saved[0].reg == arch->ip && rule->saved[0].offset == -8);
	for (int i = 1; i < rule->nr_saved; i++) {
		check(allowed & BIT_ULL(rule->saved[i].reg));
		allowed &= ~BIT_ULL(rule->saved[i].reg);
	}
	return rule;
}

/* An instruction of @size bytes, the first in the lowest of @bytes, that pushes @pushed bytes. */
static void emit(u64 bytes, int size, int pushed)
{
	function.now.offset = function.size;
	function.places[function.nr_places++] = function.now;
	memcpy(function.code + function.size, &bytes, size);
	function.size += size;
	function.now.sp += pushed;
}

static void emit_statement(u8 kind)
{
	switch (kind % 6) {
	case 0: /* A call with an argument on the stack. */
		emit(0x016a, 2, 8);
		emit(0xe8, 5, 0);
		emit(0x58, 1, -8);
		break;
	case 1: /* A jump over a call that never returns. */
		emit(0x0774, 2, 0);
		emit(0xe8, 5, 0);
		emit(0x0b0f, 2, 0);
		function.nr_places -= 2;
		break;
	case 2: /* A loop. */
		emit(0xd0ff, 2, 0);
		emit(0xfffffff8850f, 6, 0);
		break;
	case 3: /* A jump over int3. */
		emit(0xcc01eb, 3, 0);
		break;
	case 4: /* lea 8(%rsp), %rax */
		emit(0x0824448d48, 5, 0);
		break;
	default: /* vzeroupper */
		emit(0x77f8c5, 3, 0);
	}
}

static void take_function(struct input *in)
{
	/* rbp, rbx and r12 to r15: DWARF's number, and the push. */
	static const u16 regs[][2] = {
		{ FP, 0x55 }, { 3, 0x53 }, { 12, 0x5441 }, { 13, 0x5541 }, { 14, 0x5641 },
		{ 15, 0x5741 },
	};
	u8 pushes = take_byte(in);
	bool has_fp = pushes & 1 && pushes & 0x40;
	u64 locals = take_byte(in) * 8;
	int above;

	/* An offset of 0 would be in the header of a file. */
	function.size = 1;
	function.nr_places = 0;
	function.now = (struct place){ .sp = 8 };
	for (size_t i = 0; i < ARRAY_SIZE(regs); i++) {
		if (pushes & BIT(i))
			emit(regs[i][1], i < 2 ? 1 : 2, 8);
		function.saved[regs[i][0]] = pushes & BIT(i) ? function.now.sp : 0;
		if (!i && has_fp) {
			emit(0xe58948, 3, 0);
			function.now.fp = function.now.sp;
		}
	}

	above = function.now.sp;
	emit(0xec8148 | locals << 24, 7, locals);
	for (int nr = take_byte(in) % 8; nr; nr--)
		emit_statement(take_byte(in));

	/* lea from rbp, or add */
	if (has_fp)
		emit(0x658d48 | (u64)(u8)(function.now.fp - above) << 24, 4, -locals);
	else
		emit(0xc48148 | locals << 24, 7, -locals);
	function.now.fp = 0;

	for (int i = ARRAY_SIZE(regs) - 1; i >= 0; i--) {
		if (pushes & BIT(i))
			emit(regs[i][1] + (i < 2 ? 0x08 : 0x0800), i < 2 ? 1 : 2, -8);
	}
	emit(0xc3, 1, 0);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	u8 kind = take_byte(&in), at = take_byte(&in);
	const struct place *place;
	struct unwinder_rule *rule;

	if (kind & 1) {
		free(infer(in.next, in.left, at, /*is_caller=*/kind & 2));
		return 0;
	}

	take_function(&in);
	place = &function.places[at % function.nr_places];
	rule = infer(function.code, function.size, place->offset, /*is_caller=*/false);
	check(rule && rule->cfa_offset == (rule->cfa_reg == FP ? place->fp : place->sp));

	/* A register has to be taken from the stack while it is there, and only then. */
	for (int reg = 0; reg < unwinder_x86_64.ip; reg++) {
		int offset = 0;

		for (int i = 0; i < rule->nr_saved; i++)
			offset = rule->saved[i].reg == reg ? rule->saved[i].offset : offset;
		check(-offset == (function.saved[reg] <= place->sp ? function.saved[reg] : 0));
	}
	free(rule);
	return 0;
}
