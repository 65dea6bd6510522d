// SPDX-License-Identifier: GPL-2.0
/*
 * Any code object of CPython gives a frame with its own name, and a valid table gives the right
 * line. A damaged interpreter is refused, or gets the layout of a known version.
 */
#include "process.h"

#include <locale.h>
#include <wchar.h>

#include "runtime/python/code.h"
#include "strbuf.h"

#define MAX_ROWS	32

static struct python_code_message message;
static struct runtime_capture capture;

static void check_attach(struct input *in, struct input *harm)
{
	u8 version = take_byte(in) % 16;
	struct runtime_watch watch = {};
	bool is_intact = !harm->left;
	int err;

	add_export("_PyEval_EvalFrameDefault", 0);
	add_export("PyCode_Type", 0);
	add_export(version > 10 ? "Py_Version" : version == 10 ? "Py_NewRef" :
		   version == 9 ? "PyCMethod_New" : "Py_Main", add(3 << 24 | version << 16, 8));
	add_export("_PyRuntime", add_bytes("xdebugpy", 8));
	for (int i = 0; i < 9; i++)
		add(0, 8);
	end_file();
	damage(harm);

	err = attach(&runtime_python, &watch);
	check(err || (watch.python.minor_version >= 9 && watch.python.frame_size));
	if (is_intact && version >= 9 && version <= 14)
		check(!err && watch.python.minor_version == version);
	else if (is_intact)
		check(err == -ENOTSUP);
}

static void emit(u8 byte)
{
	message.lines[message.lines_size++] = byte;
}

/* @units instructions are @change lines after the last ones. Returns whether they have a line. */
static bool emit_row(int units, int change, u8 form)
{
	bool has_line = form % 4 || change || message.minor_version == 9;
	u32 value = abs(change) << 1 | (change < 0);

	if (message.minor_version == 9) {
		emit(0);
		emit(change);
		emit(2 * units);
		emit(0);
	} else if (message.minor_version == 10) {
		emit(2 * units);
		emit(has_line ? change : -128);
	} else if (!has_line) {
		emit(0xf8 | (units - 1));
	} else if (form & 4 && change >= 0 && change <= 2) {
		emit(0x80 | (change ? 10 + change : form % 11) << 3 | (units - 1));
		emit(form / 2);
	} else {
		emit(0x80 | (form & 8 ? 13 : 14) << 3 | (units - 1));
		for (; value >= 64; value >>= 6)
			emit(0x40 | (value & 0x3f));
		emit(value);
	}
	return has_line;
}

/* Fills in the capture with an instruction of each row, and @lines with their lines. */
static void take_table(struct input *in, s64 lines[MAX_ROWS])
{
	s64 line = message.first_line, unit = 0;

	for (u32 i = 0; i < capture.nr; i++) {
		u8 size = take_byte(in), form = take_byte(in);
		int units = size % 8 + 1, change = max_t(int, (s8)take_byte(in), -127);

		if (message.minor_version > 10 && form >= 0xf0)
			change *= 1 << form % 16;
		line += change;
		lines[i] = emit_row(units, change, form) ? line : 0;
		capture.frames[i].at = unit + size / 8 % units;
		capture.frames[i].at *= message.minor_version == 10 ? 1 : 2;
		unit += units;
	}
}

/* Returns whether the text is valid. The C library then says what it is in UTF-8. */
static bool take_text(struct input *in, struct python_text *text, char utf8[RUNTIME_TEXT_SIZE])
{
	u8 kind = take_byte(in);
	wchar_t wide[2] = { take_u16(in) * (kind & 4 ? 17 : 1) };

	text->width = kind % 4 + 1;
	text->size = kind < 0xf0 ? text->width : take_word(in);
	if (text->width < 4)
		wide[0] &= BIT(8 * text->width) - 1;
	for (u32 at = 0; at < text->size && at + 4 <= PYTHON_MAX_TEXT; at += text->width)
		memcpy(text->data + at, wide, 4);

	return kind < 0xf0 && text->width != 3 && wide[0] >= 0xa0 && wide[0] <= 0x10ffff &&
	       (ssize_t)wcstombs(utf8, wide, RUNTIME_TEXT_SIZE) > 0;
}

/* The recorder sends a code object again if it could not read its file or its lines. */
static void send_part(struct python_codes **codes, bool has_file)
{
	struct python_code_message part = message;
	struct runtime_capture early = capture;

	part.file.size = has_file ? part.file.size : 0;
	part.lines_size = has_file ? 0 : part.lines_size;
	check(!python_codes__add(codes, &names, &part));
	python_codes__resolve(*codes, &early);
	names.nr_written = names.nr;
}

static void check_code(struct input *in, struct python_codes **codes, u64 id)
{
	char name[RUNTIME_TEXT_SIZE], file[RUNTIME_TEXT_SIZE];
	bool is_name_valid = take_text(in, &message.name, name);
	bool is_file_valid = take_text(in, &message.file, file);
	struct strbuf records = STRBUF_INIT;
	struct runtime_function function;
	u8 kind = take_byte(in);
	u32 nr = take_byte(in) % MAX_ROWS + 1;
	s64 lines[MAX_ROWS];
	u64 address;

	message.id = id;
	message.minor_version = 9 + kind % 4;
	message.first_line = take_word(in);
	message.lines_size = 0;
	capture.nr = nr;
	if (kind & 4) {
		take_table(in, lines);
	} else {
		for (u8 size = take_byte(in) % 32; size; size--)
			emit(take_byte(in));
		for (u32 i = 0; i < nr; i++)
			capture.frames[i].at = take_word(in);
	}
	for (u32 i = 0; i < nr; i++)
		capture.frames[i].id = id;

	/* It is cut at a frame whose code was never sent, or has no name. */
	capture.frames[capture.nr++].id = ~id;
	capture.is_cut = false;
	if (kind >= 0xe0)
		send_part(codes, /*has_file=*/kind & 8);
	check(!python_codes__add(codes, &names, &message));
	python_codes__resolve(*codes, &capture);
	check(capture.is_cut && (capture.nr == nr || (!capture.nr && !is_name_valid)));
	if (!capture.nr)
		return;

	address = capture.frames[0].id & ~RUNTIME_LINE_MASK;
	check(has_name(address, RUNTIME_PYTHON));
	for (u32 i = 0; i < nr; i++) {
		check((capture.frames[i].id & ~RUNTIME_LINE_MASK) == address);
		if (kind & 4)
			check(capture.frames[i].id == runtime_address__at_line(address, lines[i]));
	}

	/* Only a function that is new gets a record. */
	check(!runtime_names__write(&names, &records));
	if (records.len) {
		check(runtime_function__parse((void *)records.buf, &function) == 1);
		check(function.address == address);
		check(!is_name_valid || !strcmp(function.name, name));
		check(!is_file_valid || !strcmp(function.file, file));
	}
	strbuf_release(&records);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	/* This is too large to make for each input, so no id is used twice. All share a slot. */
	static struct python_codes *codes;
	static u64 id;
	struct input in = { data, size };
	u8 kind = take_byte(&in);
	struct input none = { data }, harm = begin_process(kind % 4 ? &none : &in);

	check(id || setlocale(LC_CTYPE, "C.UTF-8"));
	if (kind % 4 == 0)
		check_attach(&in, &harm);
	for (int i = 0; i < kind % 4; i++) {
		id += PYTHON_CODE_SLOTS;
		check_code(&in, &codes, id);
	}
	end_process(&runtime_python);
	return 0;
}
