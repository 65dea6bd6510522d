// SPDX-License-Identifier: GPL-2.0
/*
 * A missing frame is better than a wrong one. So each step has to read only from
 * the dump, move up the stack, and land in executable memory.
 */
#include "unwinder/walk.h"

#include <elf.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <linux/bits.h>
#include <linux/kernel.h>
#include <linux/string.h>

#include "unwinder/cache.h"
#include "unwinder/expression.h"
#include "unwinder/object.h"
#include "unwinder/stats.h"
#include "user-data/record.h"
#include "util/callchain.h"
#include "util/dso.h"
#include "util/env.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/sample.h"
#include "util/thread.h"

/* The step functions return this on success, or else the reason why the stack ends. */
#define STEPPED		STACK_END__NR

struct walk {
	const struct unwinder_arch *arch;
	struct maps *maps;
	u64 cache_tag;
	bool marks_hits;
	struct unwinder_regs regs;
	/* Whether the ip is a return address, and not where the thread was interrupted. */
	bool is_caller;
	/* The frame before this one is native. */
	bool has_callee;
	/*
	 * With a link register, a frame record need not be at the top of its frame. After a
	 * step by frame pointer, the real stack pointer is then somewhere above ours.
	 */
	bool sp_is_too_low;

	/* The part of the dump that is being read, and the address of its first byte. */
	const char *dump;
	u64 dump_size;
	u64 dump_start;
	/* Why the dump is shorter than the stack, or STACK_END__WHOLE. */
	enum stack_end dump_end;
	/* The current step has tried to read beyond the end of the dump. */
	bool ran_out;
};

static bool read_word(void *arg, u64 addr, u64 *word)
{
	struct walk *walk = arg;
	u64 offset = addr - walk->dump_start;

	if (offset >= walk->dump_size || walk->dump_size - offset < walk->arch->word) {
		walk->ran_out |= addr >= walk->dump_start;
		return false;
	}

	*word = 0;
	if (walk->arch->word == sizeof(u64))
		memcpy(word, walk->dump + offset, sizeof(u64));
	else
		memcpy(word, walk->dump + offset, sizeof(u32));
	*word = le64toh(*word);
	return true;
}

static enum stack_end failed(const struct walk *walk, enum stack_end otherwise)
{
	return walk->ran_out && walk->dump_end ? walk->dump_end : otherwise;
}

/* perf inject --jit gives its maps the mode of their files, in place of a protection. */
static bool is_code(struct map *map)
{
	return (map__prot(map) & PROT_EXEC) || strstarts(dso__short_name(map__dso(map)), "jitted-");
}

/* The executable mapping at @ip, or NULL. That is often the @last one. */
static struct map *find_code(const struct walk *walk, u64 ip, struct map *last)
{
	struct map *map;

	if (last && ip >= map__start(last) && ip < map__end(last))
		return last;

	map = maps__peek(walk->maps, ip);
	return map && is_code(map) ? map : NULL;
}

static u64 file_offset(struct map *map, u64 ip)
{
	return ip - map__start(map) + map__pgoff(map);
}

/*
 * Pointer authentication puts a signature in the bits above the virtual address.
 * perf.data does not record the address width, but nothing is mapped beyond that width.
 * So use the widest one that gives an address in executable memory.
 */
static u64 strip_signature(const struct walk *walk, u64 addr)
{
	for (const u8 *bits = walk->arch->address_bits; bits && *bits; bits++) {
		u64 stripped = addr & GENMASK_ULL(*bits - 1, 0);

		if (find_code(walk, stripped - 1, /*last=*/NULL))
			return stripped;
	}
	return addr;
}

/* Make the return address the new ip. The call overwrote the caller's own link register. */
static void take_return_address(struct walk *walk)
{
	const struct unwinder_arch *arch = walk->arch;
	struct unwinder_regs *regs = &walk->regs;

	regs->value[arch->ip] = strip_signature(walk, regs->value[arch->ra]);
	regs->valid = (regs->valid & ~BIT_ULL(arch->ra)) | BIT_ULL(arch->ip);
}

/* Compute the CFA from the frame pointer, and the offset at which @rule saves the frame record. */
static bool cfa_by_frame_pointer(const struct walk *walk, const struct unwinder_rule *rule,
				 u64 *cfa)
{
	const struct unwinder_arch *arch = walk->arch;

	for (int i = 0; i < rule->nr_saved && !rule->signal_frame; i++) {
		if (rule->saved[i].reg == arch->fp) {
			*cfa = walk->regs.value[arch->fp] - rule->saved[i].offset;
			return *cfa >= walk->regs.value[arch->sp] + rule->cfa_offset;
		}
	}
	return false;
}

/* Read the registers that @rule saves beside @cfa. @sp is that of the frame that is left. */
static __always_inline void restore_saved(struct walk *walk, const struct unwinder_rule *rule,
					  u64 cfa, u64 sp)
{
	u64 start = cfa + rule->saved_start - walk->dump_start, word;
	struct unwinder_regs *regs = &walk->regs;
	int nr = rule->nr_saved;

	if (likely(walk->arch->word == sizeof(word) && start < walk->dump_size &&
		   walk->dump_size - start >= rule->saved_size)) {
		const char *frame = walk->dump + start - rule->saved_start;

		for (int i = 0; i < nr; i++) {
			memcpy(&word, frame + rule->saved[i].offset, sizeof(word));
			regs->value[rule->saved[i].reg] = le64toh(word);
		}
		regs->valid |= rule->saved_regs;
		return;
	}

	for (int i = 0; i < nr; i++) {
		u64 addr = cfa + rule->saved[i].offset;
		u32 reg = rule->saved[i].reg;

		/* The table of an epilogue still lists the registers that it has popped. */
		if (read_word(walk, addr, &regs->value[reg]))
			regs->valid |= BIT_ULL(reg);
		else if (walk->is_caller || addr >= sp)
			regs->valid &= ~BIT_ULL(reg);
	}
}

static enum stack_end step_by_rule(struct walk *walk, const struct unwinder_rule *rule)
{
	const struct unwinder_arch *arch = walk->arch;
	struct unwinder_regs *regs = &walk->regs;
	u64 cfa, sp = regs->value[arch->sp], kept = arch->callee_saved;

	if (!(regs->valid & BIT_ULL(rule->cfa_reg)))
		return STACK_END__BAD_FRAME;

	cfa = regs->value[rule->cfa_reg] + rule->cfa_offset;
	if (walk->sp_is_too_low && rule->cfa_reg == arch->sp &&
	    !cfa_by_frame_pointer(walk, rule, &cfa))
		return STACK_END__NO_TABLE;

	/* A function that has not saved the link register still has it. */
	if (unwinder_arch__has_link_register(arch))
		kept |= BIT_ULL(arch->ra);

	walk->sp_is_too_low = false;
	regs->value[arch->sp] = cfa;
	regs->valid = (regs->valid & kept) | BIT_ULL(arch->sp);
	restore_saved(walk, rule, cfa, sp);
	if (regs->valid & BIT_ULL(arch->ip))
		return STEPPED;

	/* A signal frame saves the ip separately, so its link register is not the new ip. */
	if (!(regs->valid & BIT_ULL(arch->ra)) || rule->signal_frame)
		return failed(walk, STACK_END__BAD_FRAME);

	take_return_address(walk);
	return STEPPED;
}

/* Switch to the stack that the kernel dumped after the signal stack, if it starts at the new sp. */
static bool find_next_stack(struct walk *walk, u64 signal_frame)
{
	u64 mark[] = { PERF_USER_DATA_NEXT_STACK, walk->regs.value[walk->arch->sp] };
	u64 offset = round_down(signal_frame - walk->dump_start, sizeof(u64));

	for (; offset < walk->dump_size && walk->dump_size - offset >= sizeof(mark);
	     offset += sizeof(u64)) {
		if (!memcmp(walk->dump + offset, mark, sizeof(mark))) {
			walk->dump += offset + sizeof(mark);
			walk->dump_size -= offset + sizeof(mark);
			walk->dump_start = mark[1];
			return true;
		}
	}
	return false;
}

/* Whether @addr can be a return address. The instructions of generated code cannot be checked. */
static bool is_return_address(const struct walk *walk, u64 addr, bool *certain)
{
	struct map *map = find_code(walk, addr - 1, /*last=*/NULL);
	struct dso *dso = map ? map__dso(map) : NULL;
	struct unwinder_object *object = dso ? dso__unwinder_object(dso) : NULL;
	bool good = map;

	if (object) {
		u64 offset = file_offset(map, addr);

		good = unwinder_object__follows_call(object, walk->arch, offset) ||
		       unwinder_object__rule(object, walk->arch, dso, offset - 1)->signal_frame;
	}

	*certain = good && object;
	return good;
}

/* Leave a stub that has saved no register, and has @size bytes below its return address. */
static bool step_out_of_stub(struct walk *walk, u64 size)
{
	const struct unwinder_arch *arch = walk->arch;
	struct unwinder_regs *regs = &walk->regs;
	bool certain;
	u64 addr;

	if (!read_word(walk, regs->value[arch->sp] + size, &addr) ||
	    !is_return_address(walk, addr, &certain) || !certain)
		return false;

	regs->value[arch->ip] = addr;
	regs->value[arch->sp] += size + arch->word;
	regs->valid &= arch->callee_saved | BIT_ULL(arch->sp) | BIT_ULL(arch->ip);
	return true;
}

/*
 * Step out of an interrupted function that has no unwind table and has not set up a frame.
 * @pushed is the number of bytes that it has pushed.
 */
static bool step_by_link_register(struct walk *walk, u8 pushed)
{
	const struct unwinder_arch *arch = walk->arch;
	struct unwinder_regs *regs = &walk->regs;
	u64 addr = strip_signature(walk, regs->value[arch->ra]), in_record;
	struct unwinder_object *object;
	struct map *map;
	u64 offset;
	bool good;

	if (!(regs->valid & BIT_ULL(arch->ra)) ||
	    (read_word(walk, regs->value[arch->fp] + arch->word, &in_record) &&
	     strip_signature(walk, in_record) == addr))
		return false;

	/*
	 * If the function has made a call, the link register points back into it, where
	 * there is no unwind table.
	 */
	map = find_code(walk, addr - 1, /*last=*/NULL);
	object = map ? dso__unwinder_object(map__dso(map)) : NULL;
	offset = map ? file_offset(map, addr) : 0;
	good = object && unwinder_object__follows_call(object, arch, offset) &&
	       unwinder_object__rule(object, arch, map__dso(map), offset - 1)->kind != RULE_NONE;

	walk->ran_out = false;
	if (good) {
		take_return_address(walk);
		regs->value[arch->sp] += pushed;
		regs->valid &= arch->callee_saved | BIT_ULL(arch->sp) | BIT_ULL(arch->ip);
	}
	return good;
}

static bool step_out_of_leaf(struct walk *walk, struct unwinder_object *object, u64 offset)
{
	const struct unwinder_arch *arch = walk->arch;

	if (!unwinder_arch__has_link_register(arch))
		return step_out_of_stub(walk, /*size=*/0);

	return step_by_link_register(walk, unwinder_object__pushed_by_plt(object, arch, offset));
}

static enum stack_end step_by_frame_pointer(struct walk *walk)
{
	const struct unwinder_arch *arch = walk->arch;
	struct unwinder_regs *regs = &walk->regs;
	u64 fp = regs->value[arch->fp], next_fp, addr;
	bool certain;

	if (!(regs->valid & BIT_ULL(arch->fp)) || fp < regs->value[arch->sp] || fp % arch->word)
		return STACK_END__NO_TABLE;

	/* A value far above the dump is no frame pointer, and a larger dump would not help. */
	if (!read_word(walk, fp, &next_fp) || !read_word(walk, fp + arch->word, &addr))
		return fp - regs->value[arch->sp] < PERF_USER_DATA_MAX_STACK ?
		       failed(walk, STACK_END__NO_TABLE) : STACK_END__NO_TABLE;

	addr = strip_signature(walk, addr);
	if (!is_return_address(walk, addr, &certain))
		return STACK_END__NO_TABLE;

	regs->value[arch->fp] = next_fp;
	regs->value[arch->ip] = addr;
	regs->value[arch->sp] = fp + 2 * arch->word;
	regs->valid = BIT_ULL(arch->fp) | BIT_ULL(arch->sp) | BIT_ULL(arch->ip);
	walk->sp_is_too_low = unwinder_arch__has_link_register(arch);
	return STEPPED;
}

static enum stack_end step_by_expression(struct walk *walk, const struct unwinder_rule *rule)
{
	struct unwinder_regs regs = walk->regs;

	if (!walk->sp_is_too_low &&
	    unwinder_rule__evaluate(rule, walk->arch, &regs, read_word, walk)) {
		walk->regs = regs;
		take_return_address(walk);
		return STEPPED;
	}

	/* The size of a frame with SVE registers depends on VG, which we do not have. */
	if (!unwinder_arch__has_link_register(walk->arch) || walk->ran_out)
		return failed(walk, STACK_END__BAD_FRAME);
	if (!rule->is_leaf)
		return step_by_frame_pointer(walk);
	if (!(walk->regs.valid & BIT_ULL(walk->arch->ra)))
		return STACK_END__BAD_FRAME;

	take_return_address(walk);
	walk->sp_is_too_low = true;
	return STEPPED;
}

/* Some runtimes generate their code into shared memory, so that they can map it twice. */
static bool is_generated(struct dso *dso)
{
	const char *name = dso__long_name(dso);

	return is_perf_pid_map_name(name) ||
	       (!dso__has_build_id(dso) && strstarts(name, "/memfd:"));
}

/*
 * With -X perf, CPython calls its evaluator through a generated trampoline. In 3.12 the
 * trampoline keeps no frame pointer, and reserves only one word to align the stack.
 */
static bool is_frameless_python_trampoline(const struct walk *walk,
					   const struct unwinder_frame *frame)
{
	const struct unwinder_arch *arch = walk->arch;
	const struct unwinder_frame *callee;
	struct unwinder_object *object;

	if (unwinder_arch__has_link_register(arch) || !walk->is_caller || !walk->has_callee ||
	    walk->regs.value[arch->fp] == walk->regs.value[arch->sp])
		return false;

	callee = frame - 1;
	object = dso__unwinder_object(map__dso(callee->map));
	return object &&
	       unwinder_object__is_python_evaluator(object, file_offset(callee->map, callee->ip));
}

static enum stack_end step_without_file(struct walk *walk, const struct unwinder_frame *frame)
{
	if (!frame->map)
		return STACK_END__NO_MAP;
	if (!strcmp(dso__short_name(map__dso(frame->map)), "[uprobes]"))
		return STACK_END__UPROBE;
	if (!is_generated(map__dso(frame->map)))
		return STACK_END__NO_FILE;
	if (!is_frameless_python_trampoline(walk, frame))
		return step_by_frame_pointer(walk);

	return step_out_of_stub(walk, walk->arch->word) ? STEPPED :
	       failed(walk, STACK_END__NO_TABLE);
}

static bool step_by_inferred_rule(struct walk *walk, const struct unwinder_rule *rule)
{
	struct unwinder_regs before = walk->regs;
	bool certain;

	if (step_by_rule(walk, rule) == STEPPED &&
	    is_return_address(walk, walk->regs.value[walk->arch->ip], &certain))
		return true;

	walk->regs = before;
	return false;
}

static enum stack_end step_without_table(struct walk *walk, const struct unwinder_frame *frame)
{
	struct unwinder_object *object = dso__unwinder_object(map__dso(frame->map));
	u64 offset = file_offset(frame->map, frame->ip);
	const struct unwinder_rule *rule;
	enum stack_end end;

	if (unwinder_object__is_entry_code(object, offset))
		return STACK_END__WHOLE;

	rule = unwinder_object__infer_rule(object, walk->arch, offset + walk->is_caller,
					   walk->is_caller);
	if (rule->kind == RULE_SIMPLE && step_by_inferred_rule(walk, rule))
		return STEPPED;

	/* An innermost frame without a table is usually a PLT entry or clone3(). */
	if (!walk->is_caller && step_out_of_leaf(walk, object, offset))
		return STEPPED;

	end = step_by_frame_pointer(walk);
	return end == STACK_END__NO_TABLE && rule->kind == RULE_OUTERMOST ? STACK_END__WHOLE : end;
}

/* This is apart from step(), to leave the registers of the CPU to the usual case. */
static noinline enum stack_end step_otherwise(struct walk *walk, const struct unwinder_frame *frame,
					      const struct unwinder_rule *rule)
{
	if (!rule)
		return step_without_file(walk, frame);

	switch (rule->kind) {
	case RULE_COMPLEX:
		return step_by_expression(walk, rule);
	case RULE_OUTERMOST:
		return STACK_END__WHOLE;
	case RULE_GONE:
		return STACK_END__NO_FILE;
	case RULE_OTHER_STACK:
		return step_by_frame_pointer(walk);
	default:
		return step_without_table(walk, frame);
	}
}

/* Go from @frame to its caller. @rule is NULL if the code is in no file that is available. */
static enum stack_end step(struct walk *walk, struct unwinder_frame *frame,
			   const struct unwinder_rule *rule)
{
	const struct unwinder_arch *arch = walk->arch;
	bool signal_frame = rule && rule->signal_frame;
	u64 old_sp = walk->regs.value[arch->sp], sp;
	enum stack_end end;

	walk->ran_out = false;
	if (likely(rule && rule->kind == RULE_SIMPLE))
		end = step_by_rule(walk, rule);
	else
		end = step_otherwise(walk, frame, rule);

	/* The kernel returns to the first instruction of a signal trampoline, not after a call. */
	if (signal_frame && walk->is_caller)
		frame->ip++;
	if (end != STEPPED)
		return end;

	/* Only the caller of an interrupted function, such as vfork(), can have the same sp. */
	sp = walk->regs.value[arch->sp];
	if (!signal_frame && (sp < old_sp || (sp == old_sp && walk->is_caller)))
		return STACK_END__BAD_FRAME;

	/* The interrupted ip is known even if the interrupted stack is not in the dump. */
	if (signal_frame && !find_next_stack(walk, old_sp) &&
	    (sp <= old_sp || sp - old_sp > PERF_USER_DATA_MAX_STACK)) {
		walk->dump_start = sp;
		walk->dump_size = 0;
		walk->dump_end = STACK_END__OTHER_STACK;
	}

	walk->is_caller = !signal_frame;
	return walk->regs.value[arch->ip] ? STEPPED : STACK_END__WHOLE;
}

/*
 * makecontext() and Go begin a stack with the address of a function that never
 * returns, in place of a return address. There is nothing beyond such a frame.
 */
static bool is_planted(const struct walk *walk, const struct unwinder_frame *frame)
{
	struct unwinder_object *object = dso__unwinder_object(map__dso(frame->map));

	return object && !unwinder_object__follows_call(object, walk->arch,
							file_offset(frame->map, frame->ip + 1));
}

static enum stack_end why_dump_ends(const struct perf_sample *sample)
{
	if (sample->user_stack.deferred)
		return sample->user_stack.end;

	if (sample->user_stack.shortened)
		return STACK_END__DUMP_LOSS;

	if (sample->evsel && sample->evsel->core.attr.user_data &&
	    sample->user_stack.size < sample->evsel->core.attr.sample_stack_user)
		return STACK_END__DUMP_INLINE;

	/* The kernel shortens the largest dumps, to make room for the rest of the sample. */
	if (!sample->evsel || sample->user_stack.size > PERF_SAMPLE_MAX_SIZE / 2 ||
	    sample->user_stack.size >= sample->evsel->core.attr.sample_stack_user)
		return STACK_END__DUMP_SIZE;

	return STACK_END__DUMP_FAULT;
}

static const struct unwinder_arch *find_arch(struct machine *machine, u64 abi)
{
	u16 e_machine = perf_env__e_machine(machine->env, /*e_flags=*/NULL);

	if (!unwinder_evaluator__supported())
		return NULL;

	/* AArch32 uses a different format of unwind tables. */
	if (e_machine == EM_AARCH64)
		return abi == PERF_SAMPLE_REGS_ABI_32 ? NULL : &unwinder_arm64;

	if (e_machine == EM_X86_64 && abi != PERF_SAMPLE_REGS_ABI_32)
		return &unwinder_x86_64;

	return e_machine == EM_X86_64 || e_machine == EM_386 ? &unwinder_i386 : NULL;
}

bool unwinder__supports(struct machine *machine)
{
	return find_arch(machine, PERF_SAMPLE_REGS_ABI_NONE);
}

static void locate_regs(struct unwinder_stack *stack, struct machine *machine,
			const struct user_data *dump)
{
	const struct unwinder_arch *arch = find_arch(machine, dump->regs_abi);
	u8 index[64], nr = 0;

	stack->arch = arch;
	stack->machine = machine;
	stack->regs_abi = dump->regs_abi;
	stack->regs_mask = dump->regs_mask;
	stack->regs_valid = 0;
	memset(stack->regs_index, 0, sizeof(stack->regs_index));

	for (u64 left = dump->regs_mask; left; left &= left - 1)
		index[__builtin_ctzll(left)] = nr++;

	for (int reg = 0; arch && reg < arch->nr_regs; reg++) {
		if (dump->regs_mask & BIT_ULL(arch->perf_regs[reg])) {
			stack->regs_index[reg] = index[arch->perf_regs[reg]];
			stack->regs_valid |= BIT_ULL(reg);
		}
	}
}

/* Returns false if there is nothing to start from, with the reason in @stack. */
static bool walk__init(struct walk *walk, struct unwinder_stack *stack, struct maps *maps,
		       const struct user_data *dump)
{
	struct machine *machine = maps__machine(maps);
	const struct unwinder_arch *arch;

	stack->end = STACK_END__WHOLE;
	if (!dump->regs)
		return false;

	if (stack->machine != machine || stack->regs_abi != dump->regs_abi ||
	    stack->regs_mask != dump->regs_mask)
		locate_regs(stack, machine, dump);

	arch = stack->arch;
	if (!arch) {
		stack->end = STACK_END__OTHER_ARCH;
		return false;
	}

	walk->arch = arch;
	walk->maps = maps;
	walk->marks_hits = stack->marks_hits;
	walk->cache_tag = unwinder_cache__tag(maps);
	return (stack->regs_valid & BIT_ULL(arch->sp)) && (stack->regs_valid & BIT_ULL(arch->ip));
}

static void walk__start(struct walk *walk, const struct unwinder_stack *stack,
			const struct user_data *dump, enum stack_end dump_end)
{
	const struct unwinder_arch *arch = walk->arch;
	u64 word_mask = GENMASK_ULL(arch->word * 8 - 1, 0);

	/* A register that is not valid gets the value of some other. */
	for (int reg = 0, nr = arch->nr_regs; reg < nr; reg++)
		walk->regs.value[reg] = dump->regs[stack->regs_index[reg]] & word_mask;

	walk->regs.valid = stack->regs_valid;
	walk->is_caller = false;
	walk->sp_is_too_low = false;
	walk->dump = dump->stack;
	walk->dump_size = dump->stack_size;
	walk->dump_start = walk->regs.value[arch->sp];
	walk->dump_end = dump_end;
}

/* Fill in the @site of an @ip that is not in the cache. Its map is often the @last one. */
static noinline void find_site(const struct walk *walk, struct unwinder_site *site, u64 ip,
			       struct map *last)
{
	struct map *map = find_code(walk, ip, last);
	struct unwinder_object *object = map ? dso__unwinder_object(map__dso(map)) : NULL;

	*site = (struct unwinder_site){ .ip = ip, .map = map };
	if (map && walk->marks_hits)
		dso__set_hit(map__dso(map));
	if (!object)
		return;

	/* A file that is missing or gone may come back, so that gets no tag. */
	site->rule = unwinder_object__rule(object, walk->arch, map__dso(map), file_offset(map, ip));
	if (site->rule->kind != RULE_GONE)
		site->tag = walk->cache_tag;
}

void unwinder_stack__exit(struct unwinder_stack *stack)
{
	free(stack->frames);
}

static bool unwinder_stack__grow(struct unwinder_stack *stack)
{
	int room = 2 * stack->room ?: 64;
	struct unwinder_frame *frames = reallocarray(stack->frames, room, sizeof(*frames));

	if (frames) {
		stack->frames = frames;
		stack->room = room;
	}
	return frames;
}

/* Let the runtime add the frames for the code in @map, and step. Returns 0 if it will not. */
static noinline int ask_runtime(struct walk *walk, struct unwinder_stack *stack, struct map *map,
				int max_frames, enum stack_end *end)
{
	struct unwinder_cursor cursor = {
		.regs = walk->regs,
		.is_caller = walk->is_caller,
		.dump = walk->dump,
		.dump_start = walk->dump_start,
		.dump_size = walk->dump_size,
	};
	u8 sp = walk->arch->sp;

	if (!map || !stack->step_generated(stack->arg, &cursor))
		return 0;

	walk->ran_out = cursor.ran_out;
	*end = cursor.stepped && cursor.regs.value[sp] > walk->regs.value[sp] ? STEPPED :
	       failed(walk, STACK_END__RUNTIME);
	walk->regs = cursor.regs;
	walk->is_caller = true;

	for (int i = 0; i < cursor.nr_frames; i++) {
		if (stack->nr >= max_frames) {
			*end = STACK_END__MAX_FRAMES;
			break;
		}
		if (stack->nr == stack->room && !unwinder_stack__grow(stack))
			return -ENOMEM;

		stack->frames[stack->nr++] = (struct unwinder_frame){ cursor.frames[i], map };
	}
	return 1;
}

static u64 word_at(const char *dump, u64 offset)
{
	u64 word;

	memcpy(&word, dump + offset, sizeof(word));
	return le64toh(word);
}

/*
 * Most stacks on x86-64 are whole, and have only usual rules. Such a walk needs just three
 * registers, and is several times faster. Returns false for any other stack.
 */
static bool walk_usual(const struct walk *walk, struct unwinder_stack *stack,
		       const struct user_data *dump, int max_frames)
{
	const struct unwinder_arch *arch = &unwinder_x86_64;
	struct unwinder_frame *frame = stack->frames, *end;
	u64 ip, start, fp, size = dump->stack_size, tag = walk->cache_tag;
	/* Addresses in the stack are kept as offsets into the dump. */
	u64 sp = 0, cfa;

	if (walk->arch != arch || !(stack->regs_valid & BIT_ULL(arch->fp)))
		return false;

	ip = dump->regs[stack->regs_index[arch->ip]];
	fp = dump->regs[stack->regs_index[arch->fp]];
	start = dump->regs[stack->regs_index[arch->sp]];

	for (end = frame + min(stack->room, max_frames); frame < end; frame++) {
		struct unwinder_site *site = unwinder_cache__slot(tag, ip);
		const struct unwinder_rule *rule;

		if (unlikely(site->ip != ip || site->tag != tag)) {
			find_site(walk, site, ip, sp ? frame[-1].map : NULL);
			if (!site->rule)
				return false;
		}

		*frame = (struct unwinder_frame){ .ip = ip, .map = site->map };
		rule = site->rule;
		if (unlikely(!rule->is_usual)) {
			if (rule->kind != RULE_OUTERMOST || rule->signal_frame)
				return false;

			stack->nr = frame + 1 - stack->frames;
			return true;
		}

		cfa = (rule->cfa_reg == arch->sp ? sp : fp - start) + rule->cfa_offset;
		if (cfa > size || cfa < sp + sizeof(u64))
			return false;

		if (rule->fp_offset) {
			if (cfa < -(u64)rule->fp_offset)
				return false;
			fp = word_at(dump->stack, cfa + rule->fp_offset);
		}
		ip = word_at(dump->stack, cfa - sizeof(u64)) - 1;
		sp = cfa;
	}
	return false;
}

/*
 * Fill in @stack from the registers and the stack of @dump, which is shorter than the real
 * one because of @dump_end. Returns the number of frames, which is 0 for a dump that this
 * unwinder cannot take, or -ENOMEM.
 */
int unwinder__walk_dump(struct unwinder_stack *stack, struct maps *maps,
			const struct user_data *dump, enum stack_end dump_end, int max_frames)
{
	struct unwinder_frame *frame = NULL;
	bool frame_is_caller = false;
	enum stack_end end;
	struct walk walk;

	stack->nr = 0;
	stack->last_fp = 0;
	if (!walk__init(&walk, stack, maps, dump))
		return 0;

	stack->first_sp = dump->regs[stack->regs_index[walk.arch->sp]];
	if (!stack->room && !unwinder_stack__grow(stack))
		return -ENOMEM;
	if (walk_usual(&walk, stack, dump, max_frames))
		return stack->nr;

	walk__start(&walk, stack, dump, dump_end);
	do {
		u64 ip = walk.regs.value[walk.arch->ip] - walk.is_caller;
		struct unwinder_site *site = unwinder_cache__slot(walk.cache_tag, ip);

		if (unlikely(site->ip != ip || site->tag != walk.cache_tag)) {
			find_site(&walk, site, ip, frame ? frame->map : NULL);

			/* An interrupted ip is trusted, but a return address must be in code. */
			if (!site->map && walk.is_caller) {
				end = STACK_END__BAD_FRAME;
				break;
			}
		}

		if (unlikely(!site->rule && stack->step_generated)) {
			int ret = ask_runtime(&walk, stack, site->map, max_frames, &end);

			if (ret < 0)
				return ret;
			if (ret) {
				frame = NULL;
				frame_is_caller = false;
				continue;
			}
		}

		if (stack->nr >= max_frames) {
			stack->end = STACK_END__MAX_FRAMES;
			return stack->nr;
		}

		if (stack->nr == stack->room && !unwinder_stack__grow(stack))
			return -ENOMEM;

		walk.has_callee = frame;
		frame = &stack->frames[stack->nr++];
		*frame = (struct unwinder_frame){ .ip = ip, .map = site->map };
		frame_is_caller = walk.is_caller;
		stack->last_fp = walk.regs.value[walk.arch->fp];
		end = step(&walk, frame, site->rule);
		frame_is_caller &= frame->ip == ip;
	} while (end == STEPPED);

	stack->end = end;
	if (stack->end != STACK_END__WHOLE && stack->end != STACK_END__NO_FILE &&
	    frame_is_caller && is_planted(&walk, frame))
		stack->end = STACK_END__WHOLE;

	return stack->nr;
}

/* The same for the registers and the stack that are in @sample. */
int unwinder__walk(struct unwinder_stack *stack, struct thread *thread, struct perf_sample *sample,
		   int max_frames)
{
	const struct regs_dump *regs = sample->user_regs;
	struct user_data dump = {
		.stack = sample->user_stack.data,
		.stack_size = sample->user_stack.size,
	};

	if (regs) {
		dump.regs = regs->regs;
		dump.regs_abi = regs->abi;
		dump.regs_mask = regs->mask;
	}
	return unwinder__walk_dump(stack, thread__maps(thread), &dump, why_dump_ends(sample),
				   max_frames);
}

/* For unwind__get_entries(). Returns the number of frames, or a negative error. */
int unwinder__get_entries(unwind_entry_cb_t cb, void *arg, struct thread *thread,
			  struct perf_sample *sample, int max_stack, bool best_effort)
{
	struct unwinder_stack stack = {};
	int nr = unwinder__walk(&stack, thread, sample, max_stack), err = 0;

	for (int i = 0; i < nr && !err; i++) {
		int index = callchain_param.order == ORDER_CALLER ? nr - 1 - i : i;
		struct unwinder_frame *frame = &stack.frames[index];
		struct unwind_entry entry = {
			.ip = frame->ip,
			.ms = { .thread = thread, .map = frame->map },
		};

		if (frame->map && !map__load(frame->map))
			entry.ms.sym = map__find_symbol(frame->map,
							map__map_ip(frame->map, frame->ip));
		err = cb(&entry, arg);
	}

	/* Do not warn about a lower limit that the user has asked for. */
	if (stack.end == STACK_END__MAX_FRAMES && max_stack < PERF_READ_STACK_DEPTH)
		stack.end = STACK_END__WHOLE;
	if (nr > 0 && !best_effort)
		unwinder_stats__count(sample, stack.end, stack.frames[nr - 1].map);

	unwinder_stack__exit(&stack);
	return err == -ENOMEM ? err : nr;
}
