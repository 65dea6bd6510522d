// SPDX-License-Identifier: GPL-2.0
/* Name one frame in the code cache, and step to its caller. This is for x86-64. */
#include "runtime/hotspot/frame.h"

#include <string.h>

#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/method.h"
#include "unwinder/walk.h"

/* DWARF's numbers. The interpreter keeps its place in the bytecode in r13. */
enum { REG_FP = 6, REG_SP = 7, REG_BYTECODE = 13, REG_IP = 16 };

/* Words of an interpreted frame, from its frame pointer. */
enum { FRAME_BYTECODE = -8, FRAME_METHOD = -3, FRAME_CALLER_SP = -1, FRAME_RETURN = 1 };

#define WORD		((s64)sizeof(u64))

/* A stub's frame is small. A frame pointer further up is that of some caller. */
#define MAX_STUB_FRAME	4096

/* How much code before and after a pc is looked at. */
#define BEFORE		48
#define AFTER		8

/* What is known of one pc. */
struct site {
	u64 pc;
	/* The blob that it was in. */
	u64 blob, blob_name, compile_id;
	/* If a thread is interrupted here: how much of its frame there is, and whether with rbp. */
	u64 built;
	bool has_saved_fp;
	bool follows_call, is_described;
	int nr_frames;
	u64 frames[];
};

#define HAS(code, bytes)	(!memcmp(code, bytes, sizeof(bytes) - 1))

/* Whether @code has "sub $size, %rsp", and @end is after it. */
static bool has_reserved(const u8 *code, const u8 *end, u64 size)
{
	for (; code + 4 <= end; code++) {
		if ((HAS(code, "\x48\x83\xec") && code[3] == size) ||
		    (HAS(code, "\x48\x81\xec") && code + 7 <= end &&
		     get_unaligned_le32(code + 3) == size))
			return true;
	}
	return false;
}

/* A method begins with "push %rbp; sub" or "sub; mov %rbp", and ends with "add; pop; poll; ret". */
static void read_code(struct hotspot *vm, struct site *site, const struct hotspot_blob *blob)
{
	u8 bytes[BEFORE + AFTER] = {};
	const u8 *at = bytes + BEFORE;
	const u8 *start = at - min_t(u64, BEFORE, site->pc - blob->code);

	runtime_memory__read_cached(&vm->process->memory, bytes, sizeof(bytes), site->pc - BEFORE);
	site->follows_call = unwinder_x86_64.ends_with_call(bytes, BEFORE);
	site->built = blob->frame_size;
	site->has_saved_fp = site->pc >= blob->complete;

	if (site->pc < blob->complete) {
		if (has_reserved(start, at, blob->frame_size - 2 * WORD) ||
		    has_reserved(start, at, blob->frame_size - WORD))
			return;

		site->has_saved_fp = HAS(at - 1, "\x55") || HAS(at - 4, "\x55\x48\x8b\xec") ||
				     HAS(at - 4, "\x55\x48\x89\xe5");
		site->built = (1 + site->has_saved_fp) * WORD;
	} else if (HAS(at, "\x5d")) {
		site->built = 2 * WORD;
	} else if (HAS(at, "\xc3") || HAS(at - 1, "\x5d\x49\x3b") ||
		   HAS(at - 8, "\x5d\x49\x3b\xa7") || HAS(at - 5, "\x5d\x49\x3b\x67")) {
		site->built = WORD;
		site->has_saved_fp = false;
	}
}

/* Returns NULL if @pc is in no blob. The site and the blob last until the next call. */
static const struct site *find_site(struct hotspot *vm, u64 pc, const struct hotspot_blob **blob)
{
	struct site *site = runtime_table__find(&vm->sites, pc);
	u64 frames[HOTSPOT_MAX_INLINED];
	bool is_described = false;
	int nr;

	*blob = site ? hotspot__blob(vm, site->blob) : NULL;
	if (*blob && (*blob)->compile_id == site->compile_id &&
	    (*blob)->name == site->blob_name && pc < (*blob)->end)
		return site;

	*blob = hotspot__find_blob(vm, pc);
	if (!*blob)
		return NULL;

	frames[0] = (*blob)->address;
	nr = (*blob)->method ? hotspot_blob__frames(vm, *blob, pc, frames, &is_described) :
			       !!frames[0];
	site = nr ? runtime_table__add(&vm->sites, pc, sizeof(*site) + nr * sizeof(*frames)) : NULL;
	if (!site)
		return NULL;

	site->blob = (*blob)->key;
	site->blob_name = (*blob)->name;
	site->compile_id = (*blob)->compile_id;
	site->is_described = is_described;
	site->nr_frames = nr;
	memcpy(site->frames, frames, nr * sizeof(*frames));
	read_code(vm, site, *blob);
	return site;
}

static bool read_word(struct unwinder_cursor *cursor, u64 address, u64 *word)
{
	u64 offset = address - cursor->dump_start;

	if (offset >= cursor->dump_size || cursor->dump_size - offset < WORD) {
		cursor->ran_out |= address >= cursor->dump_start;
		return false;
	}
	*word = get_unaligned_le64(cursor->dump + offset);
	return true;
}

/* The interpreter pushes its return addresses, and then jumps. */
static bool is_return_address(struct hotspot *vm, u64 pc)
{
	const struct hotspot_blob *blob;
	const struct site *site = hotspot__heap(vm, pc) ? find_site(vm, pc, &blob) : NULL;

	return site && (site->follows_call || blob->is_interpreter || pc == blob->deopt_handler);
}

/* Go to the caller whose frame begins at @sp. @fp_at is 0 if rbp is still the caller's. */
static void step_to(struct unwinder_cursor *cursor, u64 sp, u64 return_at, u64 fp_at)
{
	struct unwinder_regs *regs = &cursor->regs;

	cursor->stepped = read_word(cursor, return_at, &regs->value[REG_IP]) &&
			  (!fp_at || read_word(cursor, fp_at, &regs->value[REG_FP]));
	regs->value[REG_SP] = sp;
	regs->valid = BIT_ULL(REG_FP) | BIT_ULL(REG_SP) | BIT_ULL(REG_IP);
}

/* The same for a frame whose shape is a guess. Returns whether that was right. */
static bool try_step_to(struct hotspot *vm, struct unwinder_cursor *cursor, u64 sp, bool has_fp)
{
	u64 pc;

	if (sp - cursor->regs.value[REG_SP] > cursor->dump_size + MAX_STUB_FRAME ||
	    !read_word(cursor, sp - WORD, &pc) || !is_return_address(vm, pc))
		return false;

	step_to(cursor, sp, sp - WORD, has_fp ? sp - 2 * WORD : 0);
	return true;
}

static void step_out_of_stub(struct hotspot *vm, struct unwinder_cursor *cursor)
{
	u64 sp = cursor->regs.value[REG_SP], fp = cursor->regs.value[REG_FP];

	/* It either pushes nothing, or sets up a frame pointer. */
	if ((cursor->is_caller || !try_step_to(vm, cursor, sp + WORD, /*has_fp=*/false)) &&
	    fp - sp < MAX_STUB_FRAME)
		try_step_to(vm, cursor, fp + 2 * WORD, /*has_fp=*/true);
}

static void step_out_of_interpreter(struct hotspot *vm, struct unwinder_cursor *cursor)
{
	u64 fp = cursor->regs.value[REG_FP], sp = cursor->regs.value[REG_SP];
	u64 pointer, at, caller_sp;
	const struct hotspot_method *method;

	/* A frame that is being built has the caller's stack pointer first. */
	if (fp < sp + (cursor->is_caller ? -FRAME_BYTECODE * WORD : 0))
		return;
	if (fp + FRAME_BYTECODE * WORD < sp) {
		if (fp == sp || !read_word(cursor, fp + FRAME_CALLER_SP * WORD, &caller_sp))
			caller_sp = cursor->regs.value[REG_BYTECODE];
		if (try_step_to(vm, cursor, fp + 2 * WORD, /*has_fp=*/true))
			cursor->regs.value[REG_SP] = caller_sp;
		return;
	}

	if (!read_word(cursor, fp + FRAME_BYTECODE * WORD, &at) ||
	    !read_word(cursor, fp + FRAME_METHOD * WORD, &pointer) ||
	    !read_word(cursor, fp + FRAME_CALLER_SP * WORD, &caller_sp))
		return;

	/* The frame points into the bytecode of its method, unless that is native. */
	method = hotspot__method(vm, pointer);
	if (!method || (method->bytecode_size && at - method->bytecode >= method->bytecode_size))
		return;

	if (!cursor->is_caller &&
	    cursor->regs.value[REG_BYTECODE] - method->bytecode < method->bytecode_size)
		at = cursor->regs.value[REG_BYTECODE];

	vm->frames[0] = hotspot_method__at(method, at - method->bytecode);
	cursor->nr_frames = 1;
	step_to(cursor, caller_sp, fp + FRAME_RETURN * WORD, fp);
}

/* As unwinder_stack::step_generated. */
bool hotspot__step(struct hotspot *vm, struct unwinder_cursor *cursor)
{
	u64 pc = cursor->regs.value[REG_IP], sp = cursor->regs.value[REG_SP];
	const struct hotspot_blob *blob;
	const struct site *site;

	if (!hotspot__is_ready(vm) || !hotspot__heap(vm, pc))
		return false;

	site = find_site(vm, pc, &blob);
	if (site && blob->method && cursor->is_caller && pc == blob->deopt_handler)
		site = read_word(cursor, sp + blob->original_pc, &pc) ? find_site(vm, pc, &blob) :
									NULL;
	/* An old dump may return to code that has since given its place to another method. */
	if (!site || (cursor->is_caller && blob->method && !site->follows_call &&
		      !site->is_described))
		return true;

	/* To check a return address may replace the site. */
	cursor->frames = memcpy(vm->frames, site->frames, site->nr_frames * sizeof(u64));
	cursor->nr_frames = site->nr_frames;

	if (pc == vm->call_stub_return) {
		u64 fp = cursor->regs.value[REG_FP];

		step_to(cursor, fp + 2 * WORD, fp + WORD, fp);
	} else if (blob->is_interpreter) {
		step_out_of_interpreter(vm, cursor);
	} else if (!blob->frame_size) {
		step_out_of_stub(vm, cursor);
	} else if (cursor->is_caller) {
		sp += blob->frame_size;
		step_to(cursor, sp, sp - WORD, sp - 2 * WORD);
	} else if (blob->method) {
		try_step_to(vm, cursor, sp + site->built, site->has_saved_fp);
	} else if (!try_step_to(vm, cursor, sp + site->built, site->has_saved_fp)) {
		step_out_of_stub(vm, cursor);
	}
	return true;
}
