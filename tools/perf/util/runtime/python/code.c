// SPDX-License-Identifier: GPL-2.0
/* The line tables are as in CPython's Objects/lnotab_notes.txt and locations.md. */
#include "runtime/python/code.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <linux/hash.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "runtime/names.h"

/* The recorder knows one id for each slot. But two that share a slot may be on one stack. */
#define NR_WAYS		2
#define RECENT_BITS	12

#define NO_LINE_310	-128

/* The kinds of entries in a table since 3.11. Lower ones stay on their line. */
enum { ENTRY_ONE_LINE = 10, ENTRY_NO_COLUMNS = 13, ENTRY_LONG, ENTRY_NO_LINE };

struct python_code {
	u64 id;
	/* 0 if it has no name, or if Python itself does not show it. */
	u64 address;
	bool is_hidden, is_whole;
	u32 first_line, minor_version, lines_size;
	u8 lines[];
};

struct python_codes {
	struct python_code *slots[PYTHON_CODE_SLOTS][NR_WAYS];
	/* To find a line takes long. */
	struct recent_frame {
		struct runtime_captured_frame key;
		u64 address;
	} recent[1 << RECENT_BITS];
};

/* Each of these returns the line at an @offset in bytes, or 0. */
static s64 line_39(const struct python_code *code, u64 offset)
{
	s64 line = code->first_line;
	u64 at = 0;

	for (u32 i = 0; i + 1 < code->lines_size; i += 2) {
		at += code->lines[i];
		if (at > offset)
			return line;
		line += (s8)code->lines[i + 1];
	}
	return code->lines_size < PYTHON_MAX_LINES ? line : 0;
}

static s64 line_310(const struct python_code *code, u64 offset)
{
	s64 line = code->first_line;
	u64 end = 0;

	for (u32 i = 0; i + 1 < code->lines_size; i += 2) {
		s8 change = code->lines[i + 1];

		end += code->lines[i];
		line += change == NO_LINE_310 ? 0 : change;
		if (offset < end)
			return change == NO_LINE_310 ? 0 : line;
	}
	return 0;
}

/* Six bits a byte, and the sign in the lowest. */
static s64 signed_varint(const struct python_code *code, u32 at)
{
	s64 value = 0;

	for (int shift = 0; at < code->lines_size && shift < 32; shift += 6, at++) {
		value |= (s64)(code->lines[at] & 0x3f) << shift;
		if (!(code->lines[at] & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only the first byte of an entry has the top bit. It has the kind and the length too. */
static s64 line_311(const struct python_code *code, u64 offset)
{
	s64 line = code->first_line;
	u64 end = 0;

	for (u32 i = 0; i < code->lines_size; i++) {
		int kind = code->lines[i] >> 3 & 15;

		if (!(code->lines[i] & 0x80))
			continue;

		if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
			line += signed_varint(code, i + 1);
		else if (kind > ENTRY_ONE_LINE && kind < ENTRY_NO_COLUMNS)
			line += kind - ENTRY_ONE_LINE;

		end += 2 * ((code->lines[i] & 7) + 1);
		if (offset < end)
			return kind == ENTRY_NO_LINE ? 0 : line;
	}
	return 0;
}

/* @at is negative before the first instruction. 3.10 counts it in instructions. */
static s64 find_line(const struct python_code *code, s64 at)
{
	if (at < 0)
		return code->first_line;
	if (code->minor_version == 9)
		return line_39(code, at);

	return code->minor_version == 10 ? line_310(code, 2 * (u64)at) : line_311(code, at);
}

static char *put_utf8(char *to, u32 c)
{
	int more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;

	*to++ = more ? 0xff80 >> more | c >> 6 * more : c;
	while (more--)
		*to++ = 0x80 | (c >> 6 * more & 0x3f);
	return to;
}

/* A character grows to at most twice its size. */
static void decode(char to[2 * PYTHON_MAX_TEXT + 1], const struct python_text *text)
{
	u32 size = min_t(u32, text->size, PYTHON_MAX_TEXT), width = text->width;

	for (u32 at = 0; (width == 1 || width == 2 || width == 4) && at + width <= size;
	     at += width) {
		u32 c = 0;

		memcpy(&c, text->data + at, width);
		to = put_utf8(to, c);
	}
	*to = '\0';
}

/* *@codes may be NULL at first. Returns 0 or -ENOMEM. */
int python_codes__add(struct python_codes **codes, struct runtime_names *names,
		      const struct python_code_message *message)
{
	char name[2 * PYTHON_MAX_TEXT + 1], file[sizeof(name)];
	struct python_code *code, **ways;

	*codes = *codes ?: zalloc(sizeof(**codes));
	code = *codes ? malloc(sizeof(*code) + message->lines_size) : NULL;
	if (!code)
		return -ENOMEM;

	decode(name, &message->name);
	decode(file, &message->file);
	*code = (struct python_code){
		.id = message->id,
		.is_whole = message->file.size && message->lines_size,
		.first_line = message->first_line,
		.minor_version = message->minor_version,
		.lines_size = message->lines_size,
	};
	memcpy(code->lines, message->lines, message->lines_size);

	/* Since 3.13, a made-up frame of this file checks what an __init__() returns. */
	code->is_hidden = !strcmp(file, "__init__");
	if (!code->is_hidden)
		code->address = runtime_names__address(names, RUNTIME_PYTHON, name, file);

	ways = (*codes)->slots[code->id % PYTHON_CODE_SLOTS];
	if (ways[0] && ways[0]->id == code->id) {
		free(ways[0]);
	} else {
		free(ways[1]);
		ways[1] = ways[0];
	}
	ways[0] = code;
	return 0;
}

static const struct python_code *find_code(struct python_codes *codes, u64 id)
{
	struct python_code **ways = codes->slots[id % PYTHON_CODE_SLOTS];

	for (int i = 0; i < NR_WAYS; i++) {
		if (ways[i] && ways[i]->id == id)
			return ways[i];
	}
	return NULL;
}

/* Put an address, or 0, in place of each id. The capture is cut at a frame that is not known. */
void python_codes__resolve(struct python_codes *codes, struct runtime_capture *capture)
{
	u32 nr = 0;

	for (; codes && nr < capture->nr; nr++) {
		struct runtime_captured_frame *frame = &capture->frames[nr];
		struct recent_frame *recent = &codes->recent[hash_64(frame->id + frame->at,
								     RECENT_BITS)];
		const struct python_code *code;

		if (recent->key.id == frame->id && recent->key.at == frame->at) {
			frame->id = recent->address;
			continue;
		}

		code = find_code(codes, frame->id);
		if (!code || (!code->address && !code->is_hidden))
			break;

		/* One that could not be read whole will be sent again. */
		recent->key = code->is_whole ? *frame : (struct runtime_captured_frame){};
		recent->address = code->address ?
			runtime_address__at_line(code->address, find_line(code, frame->at)) : 0;
		frame->id = recent->address;
	}
	capture->is_cut |= nr < capture->nr;
	capture->nr = nr;
}

void python_codes__delete(struct python_codes *codes)
{
	for (int slot = 0; codes && slot < PYTHON_CODE_SLOTS; slot++) {
		for (int i = 0; i < NR_WAYS; i++)
			free(codes->slots[slot][i]);
	}
	free(codes);
}
