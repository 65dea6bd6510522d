// SPDX-License-Identifier: GPL-2.0
#include "waits/stack.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>

#include "waits/pool.h"

/* The frames that begin every stack of a thread, a system call or a kernel worker. */
static const char * const outermost_symbols[] = {
	"_start", "__libc_start", "clone", "__clone", "start_thread", "entry_", "asm_",
	"do_syscall", "x64_sys_call", "ret_from_fork", "kthread", "worker_thread", "process_",
	"el0_", "el0t_", "do_el0_", "invoke_syscall", "thread_start", NULL
};

/* A VM has threads of its own too. These frames show that it is running the program. */
static const char * const interpreter_symbols[] = {
	"_PyEval_EvalFrame", "JavaCalls::call", "[JIT]", "Builtins_", "vm_exec", "Perl_runops",
	"execute_ex", "JVM_Sleep", "JVM_MonitorWait", "Unsafe_Park", "Interpreter",
	NULL
};

#define UNNAMED	"[code without names]"

/* How many frames above a wait for events may still say that it is for a lock. */
#define MAX_LOCK_FRAMES	5

static bool starts_with_any(const char *text, const char * const *prefixes)
{
	for (; *prefixes; prefixes++) {
		if (*text == **prefixes && strstarts(text, *prefixes))
			return true;
	}
	return false;
}

#define RANK(code)	(4 * (int)(code))

static bool is_python_or_java(const struct waits_frame *frame)
{
	return frame->code == WAITS_CODE_RUNTIME && frame->is_library;
}

/*
 * An interpreter's function says more than the C library's, and less than one of its language's
 * standard library. That of an installed package says less than the user's own.
 */
static int rank_of(const struct waits_frame *frame)
{
	if (frame->is_library)
		return RANK(frame->code) + (is_python_or_java(frame) ? 2 : -1);

	return RANK(frame->code) + (frame->flag && frame->name[0] != '[');
}

/*
 * Return the index of the innermost frame of the highest rank. If all are the kernel's or the C
 * library's, return that of the outermost one that is not in outermost_symbols[].
 */
static u32 own_frame(const struct waits_frame *frames, u32 nr)
{
	u32 own = 0;

	while (own + 1 < nr && frames[own].code <= WAITS_CODE_RUNTIME &&
	       starts_with_any(frames[own].name, outermost_symbols))
		own++;

	for (u32 i = own + 1; i < nr; i++) {
		if (rank_of(&frames[i]) >= rank_of(&frames[own]) &&
		    rank_of(&frames[i]) > RANK(WAITS_CODE_RUNTIME))
			own = i;
	}
	return own;
}

/* Return the program's own function in @frames, without adding a stack to the pool. */
const char *waits_frames__function(const struct waits_frame *frames, u32 nr)
{
	return nr ? frames[own_frame(frames, nr)].name : NULL;
}

/* The index of the first frame beneath all of the program's. */
static u32 runtime_frame(const struct waits_frame *frames, u32 nr)
{
	while (nr && frames[nr - 1].code <= WAITS_CODE_RUNTIME)
		nr--;
	return nr;
}

/* The library function that the program called, or NULL. The VM between them does not count. */
static const char *call_of(const struct waits_frame *frames, u32 nr, u32 own)
{
	for (u32 i = max(runtime_frame(frames, nr), own + 1);
	     i < nr && frames[i].code == WAITS_CODE_RUNTIME; i++) {
		if (strstarts(frames[i].name, "ObjectMonitor::enter") ||
		    strstarts(frames[i].name, "ObjectMonitor::Enter"))
			return "synchronized";

		/* A frame with no symbol is named after its file, in brackets. */
		if (frames[i].name[0] != '[' && !frames[i].flag &&
		    !waits_name__is_stub(frames[i].name))
			return frames[i].name;
	}
	return NULL;
}

/* The interpreter is not what makes a program slow, so its functions must not be the answer. */
static bool lacks_names(const struct waits_frame *frames, u32 nr, u32 own)
{
	if (frames[own].code > WAITS_CODE_NAMELESS || is_python_or_java(&frames[own]))
		return false;

	for (u32 i = 0; i < nr; i++) {
		if (starts_with_any(frames[i].name, interpreter_symbols))
			return true;
	}
	return false;
}

static const struct waits_calls *calls_of(struct waits_pool *pool, const struct waits_frame *frames,
					  u32 own)
{
	union {
		struct waits_calls calls;
		struct waits_call room[WAITS_MAX_FRAMES + 1];
	} new;
	struct waits_calls *calls = &new.calls;
	int rank = rank_of(&frames[own]);

	calls->nr = 0;
	for (u32 i = rank > RANK(WAITS_CODE_RUNTIME) ? 0 : own; i <= own; i++) {
		if (rank_of(&frames[i]) != rank)
			continue;

		/* A recursion is one call. */
		if (calls->nr && calls->at[calls->nr - 1].function == frames[i].name)
			calls->nr--;
		calls->at[calls->nr++] = (struct waits_call){ frames[i].name, frames[i].inlined };
	}
	return waits_pool__value(pool, calls, sizeof(*calls) + calls->nr * sizeof(calls->at[0]));
}

static bool is_lambda(const struct waits_frame *frame)
{
	return strstr(frame->name, "operator()") || strstr(frame->name, "{{closure}}") ||
	       strstr(frame->name, "lambda$");
}

/* Go outwards through the program's frames, past those that only wrap the sleep or a call. */
static void read_words(struct waits_stack *stack, const struct waits_frame *frames, u32 nr)
{
	int least = stack->is_generated ? WAITS_CODE_GENERATED : WAITS_CODE_NAMELESS;
	int lock_frames = stack->need == WAITS_NEED_EVENTS ? MAX_LOCK_FRAMES :
			  stack->need == WAITS_NEED_OTHER;
	bool has_own = false;

	while (nr--) {
		enum waits_words words;

		if ((int)frames[nr].code < least)
			continue;

		has_own = true;
		words = waits_words__of(frames[nr].name);
		if (stack->nesting ? is_lambda(&frames[nr]) : words == WAITS_WORDS_MEANS)
			continue;

		if (!stack->nesting++)
			stack->words = words;
		if (words == WAITS_WORDS_LOCK && stack->nesting <= lock_frames)
			stack->need = WAITS_NEED_LOCK;
	}
	stack->nesting = stack->nesting ?: has_own;
}

/* A sleep that is not over has other frames in the scheduler, but is at the same place. */
static const struct waits_stack *place_of(struct waits_pool *pool, const struct waits_stack *stack,
					  u32 nr_frames)
{
	struct known {
		struct known_key {
			const void *names;
			const char *line;
			u64 need;
		} key;
		const struct waits_stack *first;
	} *known;
	struct known_key key = {
		waits_pool__value(pool, stack->names, nr_frames * sizeof(*stack->names)),
		stack->line, stack->need
	};

	known = waits_pool__findnew(pool, &key, sizeof(key), sizeof(*known));
	if (known && !known->first)
		known->first = stack;
	return known ? known->first : NULL;
}

/* A stripped Python has no take_gil(), but waits at a condition variable for nothing else. */
static bool takes_gil(const struct waits_frame *frames, u32 i)
{
	return strstarts(frames[i].name, "take_gil") ||
	       strstarts(frames[i].name, "PyEval_RestoreThread") ||
	       (i && waits_flag__is_python(frames[i - 1].flag) &&
		strstr(frames[i].name, "pthread_cond_") && strstr(frames[i].name, "wait"));
}

/* Python builds queues and events on its locks too, but does that in functions of its library. */
static bool takes_python_lock(const struct waits_frame *frames, u32 runtime, u32 nr)
{
	for (u32 i = runtime; i && i < nr; i++) {
		if (is_python_or_java(&frames[i]) || strstr(frames[i].name, "_queue"))
			break;
		if (strstarts(frames[i].name, "PyThread_acquire_lock") ||
		    strstarts(frames[i].name, "_PyMutex_LockTimed"))
			return frames[runtime - 1].code == WAITS_CODE_GENERATED;
	}
	return false;
}

static void describe(struct waits_pool *pool, struct waits_stack *stack,
		     const struct waits_frame *frames, u32 own)
{
	u32 nr = stack->nr, runtime = runtime_frame(frames, nr), kernel = nr;

	while (kernel && frames[kernel - 1].code == WAITS_CODE_KERNEL)
		kernel--;

	for (u32 i = 0; i < nr; i++) {
		stack->flag = stack->flag ?: frames[i].flag;
		stack->is_interpreted |= starts_with_any(frames[i].name, interpreter_symbols);
		stack->is_named |= is_python_or_java(&frames[i]);
		stack->is_go |= strstarts(frames[i].name, "runtime.");
		stack->takes_gil |= i >= runtime && takes_gil(frames, i);
	}

	stack->in_kernel = !kernel;
	stack->is_cut = stack->flaw && stack->flaw < STACK_END__NR;
	stack->is_generated = frames[own].code == WAITS_CODE_GENERATED;
	stack->reason = waits_reason__of(stack->names + runtime, nr - runtime);
	stack->need = stack->takes_gil || takes_python_lock(frames, runtime, nr) ? WAITS_NEED_LOCK :
		      waits_need__of_frames(stack->names + runtime, nr - runtime);
	stack->need = stack->need ?: stack->call_need;
	read_words(stack, frames, nr);
	stack->place = place_of(pool, stack, kernel ?: nr);
}

/*
 * Find or add the stack for @frames. The outermost frame comes first, and the names must be in
 * @pool. Returns NULL if there are no frames or too many, or if there is no memory.
 */
const struct waits_stack *waits_stack__findnew(struct waits_pool *pool,
					       const struct waits_frame *frames, u32 nr)
{
	const char *names[WAITS_MAX_FRAMES];
	struct waits_stack key = { .nr = nr }, *stack;
	size_t before;
	u32 own;

	if (!nr || nr > WAITS_MAX_FRAMES)
		return NULL;

	for (u32 i = 0; i < nr; i++) {
		names[i] = frames[i].name;
		if (!key.flaw) {
			key.flaw = frames[i].flaw;
			key.flawed_file = frames[i].flawed_file;
		}
	}

	own = own_frame(frames, nr);
	key.call_need = frames[nr - 1].call_need;
	key.names = waits_pool__value(pool, names, nr * sizeof(*names));
	key.call = call_of(frames, nr, own);
	if (lacks_names(frames, nr, own)) {
		struct waits_frame unnamed = { .name = waits_pool__text(pool, UNNAMED) };

		key.function = unnamed.name;
		key.calls = calls_of(pool, &unnamed, /*own=*/0);
	} else {
		key.function = frames[own].name;
		key.calls = calls_of(pool, frames, own);
		key.line = frames[own].line ? waits_pool__text(pool, frames[own].line) : NULL;
	}
	if (!key.names || !key.calls || !key.function)
		return NULL;

	before = pool->nr;
	stack = waits_pool__findnew(pool, &key, offsetof(struct waits_stack, place), sizeof(key));
	if (pool->nr > before)
		describe(pool, stack, frames, own);
	return stack && stack->place ? stack : NULL;
}

bool waits_stack__has(const struct waits_stack *stack, const char *function)
{
	for (u32 i = 0; stack && i < stack->nr; i++) {
		if (waits_name__is(stack->names[i], function))
			return true;
	}
	return false;
}
