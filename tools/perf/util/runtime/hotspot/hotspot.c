// SPDX-License-Identifier: GPL-2.0
/*
 * HotSpot: its frames are in the stack dump, but what they mean has to be read from the JVM
 * while that lives. A thread may sleep until the JVM exits, and have its only sample then. So
 * the stacks of the sleeping threads are walked now and then, just to learn their methods.
 */
#include <errno.h>
#include <stdlib.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "runtime/hotspot/frame.h"
#include "unwinder/image.h"
#include "unwinder/object.h"
#include "unwinder/walk.h"

/* Samples are read this often while there is new code, so that few are left when the JVM exits. */
#define MIN_INTERVAL_NS	((u64)25 * NSEC_PER_MSEC)
#define MAX_INTERVAL_NS	((u64)800 * NSEC_PER_MSEC)

#define THREADS_PER_POLL	16
#define MAX_THREADS		65536
#define STACK_PIECE		4096
#define MAX_STACK		(4 * STACK_PIECE)

/* Code comes and goes. With more entries than this, all are read anew. */
#define MAX_KNOWN	1000000

struct seen_thread {
	u64 key, sp, pc;
};

static int hotspot_attach(struct runtime_process *process, struct unwinder_object *object,
			  struct runtime_watch *watch __maybe_unused)
{
	const struct unwinder_image *image = unwinder_object__image(object);
	GElf_Sym structs, types;
	struct hotspot *vm;
	GElf_Ehdr ehdr;

	if (!unwinder_image__find_export(image, "gHotSpotVMStructs", &structs))
		return -ENOENT;
	if (!unwinder_image__find_export(image, "gHotSpotVMTypes", &types) ||
	    !gelf_getehdr(image->elf, &ehdr) || ehdr.e_machine != EM_X86_64)
		return -ENOTSUP;

	vm = zalloc(sizeof(*vm));
	if (!vm)
		return -ENOMEM;

	vm->process = process;
	vm->structs = process->bias + structs.st_value;
	vm->types = process->bias + types.st_value;
	runtime_table__init(&vm->methods);
	runtime_table__init(&vm->blobs);
	runtime_table__init(&vm->sites);
	runtime_table__init(&vm->threads);
	process->priv = vm;
	process->is_stripped = true;
	return 0;
}

static void forget_all(struct hotspot *vm)
{
	runtime_table__clear(&vm->methods);
	runtime_table__clear(&vm->blobs);
	runtime_table__clear(&vm->sites);
	runtime_table__clear(&vm->threads);
}

static void hotspot_detach(struct runtime_process *process)
{
	forget_all(process->priv);
	zfree(&process->priv);
}

static bool hotspot_step(struct runtime_process *process, struct unwinder_cursor *cursor)
{
	return hotspot__step(process->priv, cursor);
}

static void walk_from(struct hotspot *vm, u64 sp, u64 fp, u64 pc)
{
	const struct unwinder_arch *arch = &unwinder_x86_64;
	struct unwinder_cursor cursor = { .dump_start = sp, .is_caller = true, .ran_out = true };
	char stack[MAX_STACK];

	cursor.dump = stack;
	cursor.regs.value[arch->sp] = sp;
	cursor.regs.value[arch->fp] = fp;
	cursor.regs.value[arch->ip] = pc;

	for (;;) {
		struct unwinder_regs before = cursor.regs;
		u64 end = sp + cursor.dump_size, size = STACK_PIECE - end % STACK_PIECE;

		if (cursor.ran_out) {
			if (cursor.dump_size + size > sizeof(stack) ||
			    !runtime_memory__read(&vm->process->memory, stack + cursor.dump_size,
						  size, end))
				return;
			cursor.dump_size += size;
		}

		cursor.stepped = false;
		cursor.ran_out = false;
		hotspot__step(vm, &cursor);
		if (cursor.ran_out)
			cursor.regs = before;
		else if (!cursor.stepped || cursor.regs.value[arch->sp] <= before.value[arch->sp])
			return;
	}
}

/* A thread that has left Java code has noted where, in its anchor. */
static void learn_stack(struct hotspot *vm, u64 thread)
{
	u64 anchor = thread + vm->fields[HS_THREAD_ANCHOR];
	u64 sp = hotspot__pointer(vm, anchor, HS_ANCHOR_SP), pc;
	struct seen_thread *seen = runtime_table__find(&vm->threads, thread);

	if (!sp)
		return;

	pc = hotspot__pointer(vm, anchor, HS_ANCHOR_PC) ?:
	     runtime_memory__number(&vm->process->memory, sp - sizeof(u64), sizeof(u64));
	if (seen && seen->sp == sp && seen->pc == pc)
		return;

	seen = seen ?: runtime_table__add(&vm->threads, thread, sizeof(*seen));
	if (seen)
		*seen = (struct seen_thread){ thread, sp, pc };
	walk_from(vm, sp, hotspot__pointer(vm, anchor, HS_ANCHOR_FP), pc);
}

static void learn_stacks(struct hotspot *vm)
{
	u64 list = hotspot__pointer(vm, 0, HS_THREADS);
	u64 array = hotspot__pointer(vm, list, HS_THREADS_ARRAY);
	u32 nr = min_t(u32, hotspot__int(vm, list, HS_THREADS_LENGTH), MAX_THREADS);
	u64 wanted = THREADS_PER_POLL * vm->poll_interval / MIN_INTERVAL_NS;

	for (u32 i = 0; i < nr && i < wanted; i++) {
		u64 at = array + vm->next_thread++ % nr * sizeof(u64);

		learn_stack(vm, runtime_memory__number(&vm->process->memory, at, sizeof(u64)));
	}
}

static int hotspot_poll(struct runtime_process *process, struct strbuf *output __maybe_unused)
{
	struct hotspot *vm = process->priv;

	if (hashmap__size(&vm->methods) + hashmap__size(&vm->sites) + hashmap__size(&vm->threads) >
	    MAX_KNOWN)
		forget_all(vm);

	vm->poll_interval = vm->has_learned ? MIN_INTERVAL_NS :
			    clamp(2 * vm->poll_interval, MIN_INTERVAL_NS, MAX_INTERVAL_NS);
	vm->has_learned = false;
	if (hotspot__is_ready(vm))
		learn_stacks(vm);

	process->next_poll = process->now + vm->poll_interval;
	return 0;
}

const struct runtime runtime_hotspot = {
	.name = "Java",
	.versions = "HotSpot on x86-64",
	.reads_memory = true,
	.attach = hotspot_attach,
	.detach = hotspot_detach,
	.step = hotspot_step,
	.poll = hotspot_poll,
};
