// SPDX-License-Identifier: GPL-2.0
/*
 * A goroutine waits without its thread, so the kernel sees nothing. Read the runtime's list now
 * and then, and record where the waiting ones are. Of a long list, each poll reads a part.
 */
#include "runtime/go/go.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/unaligned.h>
#include <perf/event.h>

#include "unwinder/image.h"
#include "unwinder/object.h"
#include "util/debug.h"
#include "util/strbuf.h"

#define LAST_VERSION	26

#define MAX_PER_POLL	64
#define MAX_GOROUTINES	0x4000000
#define MAX_FRAMES	128
#define STACK_PIECE	2048
#define MAX_STACK	(8 * STACK_PIECE)

/* To read a goroutine takes some 15,000 instructions. This keeps that to a small part of a CPU. */
#define NS_PER_GOROUTINE	(2 * NSEC_PER_MSEC)
#define MIN_INTERVAL_NS		(40 * NSEC_PER_MSEC)
#define IDLE_INTERVAL_NS	(10 * NSEC_PER_SEC)

/* The words of a runtime.g. Its status has moved, and is within the last two. */
enum { G_STACK_END = 1, G_SP = 7, G_PC, G_WORDS = 20 };

enum { STATUS_SYSCALL = 3, STATUS_WAITING, STATUS_SCAN = 0x1000 };

#define FRAMES_OFFSET	offsetof(struct perf_record_event_update, goroutines.frames)

/* As in "go1.22.5". Returns 0 if it is not there. */
static u32 minor_version(const struct unwinder_image *image)
{
	const u8 *info, *version = NULL;
	char digits[4] = "";
	GElf_Shdr shdr;
	size_t size;

	if (!unwinder_image__section(image, ".go.buildinfo", &shdr))
		return 0;

	info = unwinder_image__bytes(image, shdr.sh_addr, &size);
	if (size >= 64)
		version = memmem(info + 32, 24, "go1.", 4);
	if (version)
		memcpy(digits, version + 4, 3);
	return atoi(digits);
}

/* There may be no symbol for runtime.allgs. But forEachG() loads its pointer and its length. */
static u64 find_list(const struct unwinder_image *image, const struct go_table *table)
{
	struct go_function function;
	const u8 *code;
	u64 last = 0;
	size_t size;

	if (!go_table__find_name(table, "runtime.forEachG", &function))
		return 0;

	code = unwinder_image__bytes(image, function.entry, &size);
	for (size_t at = 0; at + 7 <= min_t(u64, size, function.end - function.entry); at++) {
		u64 address = function.entry + at + 7 + (s32)get_unaligned_le32(code + at + 3);

		/* mov disp32(%rip), %reg */
		if ((code[at] & 0xfb) != 0x48 || code[at + 1] != 0x8b || (code[at + 2] & 0xc7) != 5)
			continue;
		if (address == last + sizeof(u64) || last == address + sizeof(u64))
			return min(address, last);
		last = address;
	}
	return 0;
}

void go_program__find_goroutines(struct go_program *program, const struct unwinder_image *image,
				 const struct go_table *table)
{
	u32 version = minor_version(image);
	u64 list = version && version <= LAST_VERSION ? find_list(image, table) : 0;
	static bool has_warned;

	program->all_goroutines = list ? program->process->bias + list : 0;
	program->status_offset = version == 23 || version == 24 ? 152 : 144;
	if (!list && !has_warned)
		pr_warning("runtimes: the goroutines of process %u are not seen, as perf knows them only up to Go 1.%d.\n",
			   (u32)program->process->pid, LAST_VERSION);
	has_warned |= !list;
}

static bool read_goroutine(struct go_program *program, u64 g[G_WORDS], u64 address)
{
	u32 status;

	if (!runtime_memory__read(&program->process->memory, g, G_WORDS * sizeof(*g), address))
		return false;

	status = g[program->status_offset / sizeof(*g)] & ~STATUS_SCAN;
	return status == STATUS_WAITING || status == STATUS_SYSCALL;
}

static u8 flags_of(struct go_program *program, struct go_site *site)
{
	struct unwinder_object *object;

	if (site->has_flags)
		return site->flags;

	object = dso__unwinder_object(program->process->dso);
	if (object && unwinder_object__go_table(object))
		site->flags = go_table__flags_at(unwinder_object__go_table(object),
						 unwinder_object__image(object),
						 site->ip - program->process->bias);
	site->has_flags = true;
	return site->flags;
}

/* Fill in the frames and the flags. Returns how many frames, or 0 if the stack makes no sense. */
static int walk_goroutine(struct go_program *program, const u64 g[G_WORDS],
			  struct perf_record_event_update_goroutines *record)
{
	u64 size = min_t(u64, g[G_STACK_END] - g[G_SP], MAX_STACK), have = 0, sp = 0, pc = g[G_PC];
	struct runtime_chain chain = { .ips = record->frames, .room = MAX_FRAMES };
	char stack[MAX_STACK];

	while (!chain.end) {
		struct go_site *site = go_program__site(program, pc - 1);

		if (!site || site->frame_size < 0)
			return 0;

		record->flags |= flags_of(program, site);
		for (int i = 0; i < site->nr_frames; i++)
			runtime_chain__add(&chain, site->frames[i]);

		sp += site->frame_size + sizeof(u64);
		if (site->is_outermost || sp > size)
			return site->is_outermost || size == MAX_STACK ? chain.nr : 0;

		if (sp > have) {
			u64 end = min_t(u64, round_up(sp, STACK_PIECE), size);

			if (!runtime_memory__read(&program->process->memory, stack + have,
						  end - have, g[G_SP] + have))
				return 0;
			have = end;
		}
		pc = get_unaligned_le64(stack + sp - sizeof(u64));
	}
	return chain.nr;
}

/* Add the record that is at the end of @output, unless one from @first on has the same stack. */
static void count_record(struct strbuf *output, size_t first)
{
	struct perf_record_event_update *new = (void *)output->buf + output->len, *old;

	for (size_t at = first; at < output->len; at += old->header.size) {
		old = (void *)output->buf + at;
		if (old->header.size == new->header.size &&
		    old->goroutines.flags == new->goroutines.flags &&
		    !memcmp(old->goroutines.frames, new->goroutines.frames,
			    new->header.size - FRAMES_OFFSET)) {
			old->goroutines.count++;
			return;
		}
	}
	output->len += new->header.size;
}

static int add_goroutine(struct go_program *program, struct strbuf *output, size_t first,
			 u64 address, bool is_main)
{
	struct perf_record_event_update *update;
	u64 g[G_WORDS], again[G_WORDS];
	int nr;

	if (!read_goroutine(program, g, address))
		return 0;
	if (strbuf_grow(output, FRAMES_OFFSET + MAX_FRAMES * sizeof(u64)))
		return -ENOMEM;

	update = memset(output->buf + output->len, 0, FRAMES_OFFSET);
	update->goroutines.flags = is_main ? GOROUTINE_MAIN : 0;
	nr = walk_goroutine(program, g, &update->goroutines);

	/* It may have run meanwhile, or its stack may have been moved. */
	if (!nr || !read_goroutine(program, again, address) || g[G_SP] != again[G_SP] ||
	    g[G_PC] != again[G_PC])
		return 0;

	update->header.type = PERF_RECORD_EVENT_UPDATE;
	update->header.size = FRAMES_OFFSET + nr * sizeof(u64);
	update->type = PERF_EVENT_UPDATE__GOROUTINES;
	update->goroutines.count = 1;
	count_record(output, first);
	return 0;
}

/* Fill in the records from @first on, which are of one of @nr_parts of the list. */
static void finish_records(struct go_program *program, struct strbuf *output, size_t first,
			   u64 nr_parts)
{
	struct runtime_process *process = program->process;
	struct perf_record_event_update *update;

	for (size_t at = first; at < output->len; at += update->header.size) {
		update = (void *)output->buf + at;
		update->goroutines.pid = process->pid;
		update->goroutines.time = process->now;
		update->goroutines.period = process->now - (program->last_poll ?: process->found);
		update->goroutines.count *= nr_parts;
	}
}

int go_program__poll(struct go_program *program, struct strbuf *output)
{
	struct runtime_process *process = program->process;
	u64 list[2] = {}, nr_parts, interval;
	size_t first = output->len;
	int err = 0;

	process->next_poll = process->now + IDLE_INTERVAL_NS;
	if (!program->all_goroutines)
		return 0;

	runtime_memory__read(&process->memory, list, sizeof(list), program->all_goroutines);
	nr_parts = list[1] && list[1] <= MAX_GOROUTINES ? DIV_ROUND_UP(list[1], MAX_PER_POLL) : 0;

	/* Neighbours in the list tend to be alike, so each part is spread over all of it. */
	program->next_part = program->next_part ? program->next_part + 1 : random();
	for (u64 i = program->next_part % (nr_parts ?: 1); !err && nr_parts && i < list[1];
	     i += nr_parts) {
		u64 address = runtime_memory__number(&process->memory, list[0] + i * sizeof(u64),
						     sizeof(u64));

		err = add_goroutine(program, output, first, address, /*is_main=*/!i);
	}

	finish_records(program, output, first, nr_parts);
	program->last_poll = process->now;

	/* A fixed interval could keep step with a program's own timer. */
	interval = min_t(u64, list[1], MAX_PER_POLL) * NS_PER_GOROUTINE;
	interval = max_t(u64, interval, MIN_INTERVAL_NS);
	process->next_poll = process->now + interval * 3 / 4 + random() % (interval / 2);
	return err;
}
