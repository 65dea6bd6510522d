// SPDX-License-Identifier: GPL-2.0
/*
 * Damage a dump of this program's own stack, which has a signal frame and frames of the C library.
 * The unwinder has to read only from the dump, and find callers only in code. If the dump was
 * merely cut short, each frame has to be right.
 */
#include "events.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <internal/lib.h>

#include "../../arch/x86/include/uapi/asm/perf_regs.h"
#include "env.h"
#include "machine.h"
#include "map.h"
#include "symbol.h"
#include "thread.h"
#include "unwinder/walk.h"

#define MAX_FRAMES	64
#define STACK_WORDS	8192

static struct {
	u64 regs[PERF_REG_X86_64_MAX];
	u64 words[STACK_WORDS];
	size_t nr;
	/* The words that point to code or to the stack. The others hardly matter. */
	size_t pointers[STACK_WORDS], nr_pointers;
	struct unwinder_stack frames;
} real;

static struct thread *thread;
static u64 generated_code;
static const u64 *stack_base;

#pragma clang attribute push(__attribute__((no_sanitize("address"))), apply_to = function)
static void take_dump(int sig)
{
	const u64 *word;
	ucontext_t context;

	getcontext(&context);
	real.regs[PERF_REG_X86_IP] = context.uc_mcontext.gregs[REG_RIP];
	real.regs[PERF_REG_X86_SP] = context.uc_mcontext.gregs[REG_RSP];
	real.regs[PERF_REG_X86_BP] = context.uc_mcontext.gregs[REG_RBP];
	real.regs[PERF_REG_X86_BX] = context.uc_mcontext.gregs[REG_RBX];

	real.nr = 0;
	word = (const u64 *)real.regs[PERF_REG_X86_SP];
	/* Not by memcpy(), in which AddressSanitizer would find the red zones of other frames. */
	while (word < stack_base && real.nr < STACK_WORDS) {
		real.words[real.nr++] = *word++;
		barrier();
	}
}

#pragma clang attribute pop

static int compare_and_dump(const void *a, const void *b)
{
	raise(SIGUSR1);
	return 0;
}

static void walk(struct unwinder_stack *stack, u64 *regs, void *dump, size_t size, u64 abi)
{
	struct regs_dump user_regs = { abi, BIT_ULL(PERF_REG_X86_64_MAX) - 1, regs };
	struct perf_sample sample = {
		.user_regs = &user_regs,
		.user_stack = { .data = dump, .size = size },
	};

	check(unwinder__walk(stack, thread, &sample, MAX_FRAMES) == stack->nr);
	check(stack->nr >= 1 && stack->nr <= MAX_FRAMES && stack->end < STACK_END__NR);
}

static bool is_pointer(u64 word)
{
	struct map *map = maps__find(thread__maps(thread), word);
	bool found = map;

	map__put(map);
	return found || word - real.regs[PERF_REG_X86_SP] < real.nr * sizeof(u64);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static struct perf_env env;
	int items[2] = {};

	stack_base = (const u64 *)*argv;
	signal(SIGUSR1, take_dump);
	qsort(items, ARRAY_SIZE(items), sizeof(*items), compare_and_dump);

	page_size = getpagesize();
	generated_code = (u64)mmap(NULL, page_size, PROT_READ | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	perf_env__init(&env);
	check(!symbol__init(&env));
	thread = machine__find_thread(machine__new_live(&env, /*kernel_maps=*/false, getpid()),
				      getpid(), getpid());

	for (size_t i = 0; i < real.nr; i++) {
		if (is_pointer(real.words[i]))
			real.pointers[real.nr_pointers++] = i;
	}
	walk(&real.frames, real.regs, real.words, real.nr * sizeof(u64), PERF_SAMPLE_REGS_ABI_64);
	check(real.frames.end == STACK_END__WHOLE && real.frames.nr >= 8);
	return 0;
}

static u64 take_short(struct input *in)
{
	u64 high = take_byte(in);

	return high << 8 | take_byte(in);
}

static u64 take_value(struct input *in)
{
	u8 kind = take_byte(in);
	u64 frame = real.frames.frames[kind / 8 % real.frames.nr].ip;

	switch (kind % 8) {
	case 0:
		return take_word(in);
	case 1:
		return generated_code + take_byte(in);
	case 2:
		return PERF_USER_DATA_NEXT_STACK;
	case 3:
		return real.regs[PERF_REG_X86_SP] + take_short(in) - 256;
	case 4:
		/* Any instruction near a frame, with whatever rule it has. */
		return frame + (s16)take_short(in) * 16LL + take_byte(in);
	case 5:
		return frame + 1;
	default:
		return real.words[real.pointers[take_short(in) % real.nr_pointers]];
	}
}

static void damage(struct input *in, u64 *regs, u64 *words)
{
	u8 kind = take_byte(in);

	if (kind < PERF_REG_X86_64_MAX)
		regs[kind] = take_value(in);
	else if (kind < 64)
		words[take_short(in) % real.nr] = take_value(in);
	else
		words[real.pointers[take_short(in) % real.nr_pointers]] = take_value(in);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static u64 words[STACK_WORDS];
	struct input in = { data, size };
	struct unwinder_stack stack = {};
	u64 regs[PERF_REG_X86_64_MAX];
	u8 kind = take_byte(&in);
	size_t bytes = real.nr * sizeof(u64);
	bool only_cut = kind % 4 == 1;
	void *dump;

	memcpy(regs, real.regs, sizeof(regs));
	memcpy(words, real.words, bytes);
	if (kind % 2)
		bytes = take_short(&in) % bytes;
	while (in.left && !only_cut)
		damage(&in, regs, words);

	/* In an allocation of just its size, so that AddressSanitizer sees a read past it. */
	dump = memcpy(malloc(bytes), words, bytes);
	walk(&stack, regs, dump, bytes,
	     kind % 32 == 2 ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64);

	/* Only an interrupted frame may be outside of code, and it is the last. */
	for (int i = 0; i < stack.nr - 1; i++)
		check(stack.frames[i].map && (map__prot(stack.frames[i].map) & PROT_EXEC));

	if (only_cut) {
		check(stack.nr <= real.frames.nr);
		check(stack.end != STACK_END__WHOLE || stack.nr == real.frames.nr);
		for (int i = 0; i < stack.nr; i++)
			check(stack.frames[i].ip == real.frames.frames[i].ip);
	}

	unwinder_stack__exit(&stack);
	free(dump);
	return 0;
}
