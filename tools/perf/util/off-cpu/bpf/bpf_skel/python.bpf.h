/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Walk the frames of a CPython thread. A code object may be freed before perf could look at it,
 * so its names are sent from here, the first time that it is on a stack.
 */
#ifndef __PERF_OFF_CPU_PYTHON_BPF_H
#define __PERF_OFF_CPU_PYTHON_BPF_H

#include "capture.bpf.h"
#include "spill.bpf.h"
#include "wait.bpf.h"

#define MAX_PYTHON_THREADS	4096

/* A pthread_t is the thread pointer, or is a little below that. */
#define MAX_THREAD_OFFSET	4096

/* A frame with a higher owner only marks a call from C. */
#define LAST_PYTHON_OWNER	2

/* A library's own frames are often the innermost ones. */
#define PYTHON_SITE_FRAMES	8

#define GOLDEN_RATIO		0x9e3779b97f4a7c15ULL

/* The start of a string and of a bytes object. */
struct python_string {
	__u64 references, type, length, hash;
	__u8 state;
};

#define STRING_WIDTH(state)	((state) >> 2 & 7)
#define STRING_COMPACT		0x20
#define STRING_ASCII		0x40

#define BYTES_DATA		32

/* Since 3.12 each code object has a number of its own. */
#define CODE_VERSION		92
#define TAIL_WORDS		4

/* The id of the code object that was last sent for each slot. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64);
	__uint(max_entries, PYTHON_CODE_SLOTS);
} sent_code SEC(".maps");

#define word_at(bytes, offset)	(*(__u64 *)((bytes) + ((offset) & 0xf8)))
#define int_at(bytes, offset)	(*(__s32 *)((bytes) + ((offset) & 0xfc)))

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * GOLDEN_RATIO;
	return hash ^ hash >> 32;
}

/* 0 if it cannot be read. */
static __always_inline __u64 read_pointer(struct capture_walk *walk, bool is_other, __u64 addr)
{
	__u64 value;

	return read_user(walk, is_other, &value, sizeof(value), addr, /*written=*/true) ? value : 0;
}

/* Look at space->thread, and go on to the next unless it is ours and is running Python. */
static __always_inline long try_thread_of(struct capture_walk *walk, bool is_other)
{
	struct capture_space *space = walk->space;
	const struct python_layout *layout = &space->watch.python;
	__u8 *bytes = space->frame_bytes;

	if (!space->thread) {
		space->interpreter = read_pointer(walk, is_other, space->interpreter ?
						  space->interpreter + layout->next_interpreter :
						  layout->interpreters);
		space->thread = read_pointer(walk, is_other,
					     space->interpreter + layout->first_thread);
		return !space->interpreter;
	}

	if (!read_user(walk, is_other, bytes, layout->thread_id + sizeof(__u64), space->thread,
		       /*written=*/true)) {
		space->thread = 0;
		return 0;
	}

	if (space->thread_pointer - word_at(bytes, layout->thread_id) < MAX_THREAD_OFFSET) {
		space->frame = word_at(bytes, layout->frame);
		if (layout->has_cframe)
			space->frame = read_pointer(walk, is_other, space->frame + layout->cframe);
		if (space->frame)
			return 1;
	}
	space->thread = word_at(bytes, layout->next_thread);
	return 0;
}

DEFINE_LOOPS(try_thread)

/* Of a long path, the end says most. */
static __always_inline void read_text(struct capture_walk *walk, bool is_other,
				      struct python_text *text, __u64 addr)
{
	const struct python_layout *layout = &walk->space->watch.python;
	struct python_string *string = (void *)text->data;
	__u64 all, size;

	text->size = 0;
	if (!read_user(walk, is_other, string, sizeof(*string), addr, /*written=*/false) ||
	    !(string->state & STRING_COMPACT))
		return;

	text->width = STRING_WIDTH(string->state);
	all = string->length * text->width;
	addr += string->state & STRING_ASCII ? layout->ascii : layout->unicode;
	size = at_most(all, PYTHON_MAX_TEXT);
	if (read_user(walk, is_other, text->data, size, addr + all - size, /*written=*/false))
		text->size = size;
}

/* Send the code object that is in code_bytes, and note that in its slot. */
static __always_inline void send_code(struct capture_walk *walk, bool is_other)
{
	struct capture_space *space = walk->space;
	const struct python_layout *layout = &space->watch.python;
	__u64 lines = word_at(space->code_bytes, layout->lines), size, *slot;
	struct python_code_message *code = &space->code;
	__u32 index = code->id % PYTHON_CODE_SLOTS;

	read_text(walk, is_other, &code->name, word_at(space->code_bytes, layout->name));
	read_text(walk, is_other, &code->file, word_at(space->code_bytes, layout->file));
	size = read_pointer(walk, is_other, lines + offsetof(struct python_string, length));
	size = at_most(size, PYTHON_MAX_LINES);
	if (!read_user(walk, is_other, code->lines, size, lines + BYTES_DATA, /*written=*/false))
		size = 0;

	code->first_line = int_at(space->code_bytes, layout->first_line);
	code->minor_version = layout->minor_version;
	code->lines_size = size;
	size = at_most(offsetof(typeof(*code), lines) + (size + 7) / 8 * 8, sizeof(*code));
	code->header.type = RUNTIME_MESSAGE_CODE;
	code->header.size = size;

	/* After a fork(), a page may be absent until the child touches it. Try again later. */
	slot = bpf_map_lookup_elem(&sent_code, &index);
	if (slot && code->name.size && spill_message(&space->code_head, size) && code->file.size &&
	    code->lines_size)
		*slot = code->id;
}

/* Not static, so that the verifier goes through it once, and not for each turn of a loop. */
__noinline int send_own_code(struct capture_space *space)
{
	struct capture_walk walk = { .space = space };

	if (captures_frames && space)
		send_code(&walk, /*is_other=*/false);
	return 0;
}

/* A hash of the length and the end of the string at @addr. */
static __always_inline __u64 hash_text(struct capture_walk *walk, bool is_other, __u64 addr)
{
	const struct python_layout *layout = &walk->space->watch.python;
	__u64 *tail = (__u64 *)walk->space->code.name.data, all, size, hash;
	struct python_string *string = (void *)tail;

	if (!read_user(walk, is_other, string, sizeof(*string), addr, /*written=*/false))
		return 0;

	all = string->length * STRING_WIDTH(string->state);
	addr += string->state & STRING_ASCII ? layout->ascii : layout->unicode;
	size = at_most(all, TAIL_WORDS * sizeof(*tail));
	__builtin_memset(tail, 0, TAIL_WORDS * sizeof(*tail));
	read_user(walk, is_other, tail, size, addr + all - size, /*written=*/false);

	hash = all;
	for (int i = 0; i < TAIL_WORDS; i++)
		hash = mix(hash, tail[i]);
	return hash;
}

/*
 * Code that is compiled again and again tends to get the same addresses for all of its parts.
 * Where it has no version, tell the one in code_bytes from an earlier one by its names.
 */
static __always_inline __u64 hash_names(struct capture_walk *walk, bool is_other)
{
	struct capture_space *space = walk->space;
	const struct python_layout *layout = &space->watch.python;
	__u64 file = word_at(space->code_bytes, layout->file);

	if (space->file != file)
		space->file_hash = hash_text(walk, is_other, file);
	space->file = file;
	return mix(space->file_hash,
		   hash_text(walk, is_other, word_at(space->code_bytes, layout->name)));
}

/* Not static, for the same reason. The result is in code.id. */
__noinline int hash_own_names(struct capture_space *space)
{
	struct capture_walk walk = { .space = space };

	if (captures_frames && space)
		space->code.id = hash_names(&walk, /*is_other=*/false);
	return 0;
}

static __always_inline long take_python_frame_of(struct capture_walk *walk, bool is_other)
{
	struct capture_space *space = walk->space;
	const struct python_layout *layout = &space->watch.python;
	__u8 *frame = space->frame_bytes, *code = space->code_bytes;
	__u64 addr, id, *slot;
	__u32 index;

	if (!space->frame ||
	    !read_user(walk, is_other, frame, layout->frame_size, space->frame, /*written=*/true))
		return 1;

	if (layout->owner && frame[layout->owner] > LAST_PYTHON_OWNER) {
		space->frame = word_at(frame, layout->caller);
		return 0;
	}

	/* Since 3.14 the low bits are a tag. */
	addr = word_at(frame, layout->code) & -sizeof(__u64);
	if (!read_user(walk, is_other, code, layout->lines + sizeof(__u64), addr,
		       /*written=*/false) ||
	    ((struct python_string *)code)->type != layout->code_type)
		return 1;

	if (layout->minor_version >= 12)
		space->code.id = int_at(code, CODE_VERSION);
	else if (is_other)
		space->code.id = hash_names(walk, is_other);
	else
		hash_own_names(space);

	id = mix(mix(space->process_id, addr), space->code.id);
	id = mix(mix(id, word_at(code, layout->lines)), int_at(code, layout->first_line));

	add_frame(space, id, layout->bytecode ?
		  word_at(frame, layout->instruction) - addr - layout->bytecode :
		  int_at(frame, layout->instruction));
	space->frame = word_at(frame, layout->caller);

	index = id % PYTHON_CODE_SLOTS;
	slot = bpf_map_lookup_elem(&sent_code, &index);
	if (!slot || *slot == id)
		return 0;

	space->code.id = id;
	if (is_other)
		send_code(walk, is_other);
	else
		send_own_code(space);
	return 0;
}

DEFINE_LOOPS(take_python_frame)

/* @known is what the task has kept from its last sample. It may be NULL. */
static __always_inline void walk_python(struct capture_walk *walk, bool is_other,
					struct python_thread *known)
{
	struct capture_space *space = walk->space;
	const struct python_layout *layout = &space->watch.python;

	/* If that is no longer ours, the search goes on from there, and then starts again. */
	space->thread = known ? known->state : 0;
	space->interpreter = 0;
	space->frame = 0;
	space->file = 0;
	LOOP(MAX_PYTHON_THREADS, try_thread, walk, is_other);

	if (known && space->frame)
		*known = (struct python_thread){
			space->thread, layout->frame, layout->has_cframe, layout->cframe,
			layout->caller, layout->code, layout->instruction, layout->frame_size,
		};
	LOOP(RUNTIME_MAX_CAPTURED, take_python_frame, walk, is_other);
}

/*
 * All Python code that makes the same call waits at the same ip and sp. This tells those waits
 * apart. It is for the current task as it leaves the CPU.
 */
__noinline __u32 python_place(const struct python_thread *known)
{
	__u32 context = CAPTURE_WAIT;
	struct capture_walk walk = {};
	__u64 frame, hash = 0;
	__u8 *bytes;

	if (!captures_frames || !known)
		return 0;

	walk.space = bpf_map_lookup_elem(&capture_space, &context);
	if (!walk.space)
		return 0;

	bytes = walk.space->frame_bytes;
	frame = read_pointer(&walk, /*is_other=*/false, known->state + known->frame);
	if (known->has_cframe)
		frame = read_pointer(&walk, /*is_other=*/false, frame + known->cframe);

	for (int i = 0; i < PYTHON_SITE_FRAMES; i++) {
		if (!frame || bpf_probe_read_user(bytes, known->frame_size, (void *)frame))
			break;

		hash = mix(hash, word_at(bytes, known->code) + int_at(bytes, known->instruction));
		frame = word_at(bytes, known->caller);
	}
	return hash & SITE_PLACE_MASK;
}

#endif /* __PERF_OFF_CPU_PYTHON_BPF_H */
