// SPDX-License-Identifier: GPL-2.0
/* This is the layout of Go 1.18 and later on x86-64, as in its runtime/symtab.go. */
#include "unwinder/go-table.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/unaligned.h>

#include "unwinder/image.h"

/* The magic number, the size of an instruction, and that of a pointer. */
#define HEADER_118	0x08010000fffffff0
#define HEADER_120	0x08010000fffffff1

#define MAX_TEXT	4096

/* The words of the header. */
enum { HEAD_NR_FUNCTIONS = 1, HEAD_NAMES = 4, HEAD_UNITS, HEAD_FILES, HEAD_VALUES, HEAD_FUNCTIONS };

/* The words of the runtime's moduledata. Go 1.20 has added two before the last. */
enum { MODULE_TEXT = 22, MODULE_FUNC_DATA = 38, MODULE_WORDS = 41 };

/* The 32-bit words of a _func. Go 1.20 has added one before the last. */
enum {
	FUNC_NAME = 1, FUNC_SP = 4, FUNC_FILE, FUNC_LINE, FUNC_NR_TABLES, FUNC_UNIT, FUNC_BYTES
};

#define FLAG_TOP_FRAME	1
#define FLAG_SP_WRITE	2

#define TABLE_INLINE_INDEX	2
#define DATA_INLINE_TREE	3

static struct go_bytes from(struct go_bytes bytes, u64 offset)
{
	offset = min_t(u64, offset, bytes.size);
	return (struct go_bytes){ bytes.at + offset, bytes.size - offset };
}

/* These give 0 beyond the end. */
static u32 u32_at(struct go_bytes bytes, u64 index)
{
	return index < bytes.size / sizeof(u32) ? get_unaligned_le32(bytes.at + index * 4) : 0;
}

static u64 u64_at(struct go_bytes bytes, u64 index)
{
	return index < bytes.size / sizeof(u64) ? get_unaligned_le64(bytes.at + index * 8) : 0;
}

static const char *text_at(struct go_bytes bytes, u64 offset)
{
	bytes = from(bytes, offset);
	return memchr(bytes.at, 0, min_t(size_t, bytes.size, MAX_TEXT)) ? (char *)bytes.at : "";
}

static struct go_bytes bytes_at(const struct unwinder_image *image, u64 vaddr)
{
	struct go_bytes bytes = {};

	bytes.at = unwinder_image__bytes(image, vaddr, &bytes.size) ?: image->data;
	return bytes;
}

static bool find_section(const struct unwinder_image *image, GElf_Shdr *shdr)
{
	return unwinder_image__section(image, ".gopclntab", shdr) ||
	       unwinder_image__section(image, ".data.rel.ro.gopclntab", shdr);
}

/* No symbol is left to find the moduledata by. It begins with the table and its names. */
static struct go_bytes find_module(const struct unwinder_image *image, u64 table, u64 names)
{
	static const char * const sections[] = { ".go.module", ".noptrdata" };
	const u64 start[] = { cpu_to_le64(table), cpu_to_le64(names) };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct go_bytes data;
		const u8 *found;
		GElf_Shdr shdr;

		if (!unwinder_image__section(image, sections[i], &shdr))
			continue;

		data = bytes_at(image, shdr.sh_addr);
		found = memmem(data.at, data.size, start, sizeof(start));
		if (found)
			return from(data, found - data.at);
	}
	return (struct go_bytes){};
}

/* Four bytes: the funcID, the flags, none, and the number of funcdata. */
static u32 small_fields(const struct go_table *table, const struct go_function *function)
{
	return u32_at(function->raw, FUNC_BYTES + table->has_start_lines);
}

/* Whether it is a Go program, of any version. */
bool go_table__is_in(const struct unwinder_image *image)
{
	GElf_Shdr shdr;

	return find_section(image, &shdr);
}

/* Returns false if @image has no table that is known. @table points into @image. */
bool go_table__init(struct go_table *table, const struct unwinder_image *image)
{
	struct go_function function;
	struct go_bytes all, module;
	GElf_Shdr shdr;

	if (!find_section(image, &shdr))
		return false;

	all = bytes_at(image, shdr.sh_addr);
	if (u64_at(all, 0) != HEADER_118 && u64_at(all, 0) != HEADER_120)
		return false;

	module = find_module(image, shdr.sh_addr, shdr.sh_addr + u64_at(all, HEAD_NAMES));
	if (module.size < MODULE_WORDS * sizeof(u64))
		return false;

	*table = (struct go_table){
		.names = from(all, u64_at(all, HEAD_NAMES)),
		.units = from(all, u64_at(all, HEAD_UNITS)),
		.files = from(all, u64_at(all, HEAD_FILES)),
		.values = from(all, u64_at(all, HEAD_VALUES)),
		.functions = from(all, u64_at(all, HEAD_FUNCTIONS)),
		.text = u64_at(module, MODULE_TEXT),
		.has_start_lines = u64_at(all, 0) == HEADER_120,
	};
	table->nr_functions = min_t(u64, u64_at(all, HEAD_NR_FUNCTIONS), table->functions.size / 8);
	table->inline_trees = bytes_at(image, u64_at(module, MODULE_FUNC_DATA +
						     2 * table->has_start_lines));

	/* The number changes with the release, but this function always has it. */
	if (go_table__find_name(table, "runtime.deferreturn", &function))
		table->wrapper_id = small_fields(table, &function);
	return true;
}

/* The list has a start and an offset for each function, and then the end of the last. */
static void read_function(const struct go_table *table, u64 index, struct go_function *function)
{
	u8 flags;

	function->entry = table->text + u32_at(table->functions, 2 * index);
	function->end = table->text + u32_at(table->functions, 2 * index + 2);
	function->raw = from(table->functions, u32_at(table->functions, 2 * index + 1));
	function->name = text_at(table->names, u32_at(function->raw, FUNC_NAME));

	flags = small_fields(table, function) >> 8;
	function->writes_sp = flags & FLAG_SP_WRITE;
	/* These begin the stack of a thread, or leave a goroutine for good. */
	function->is_outermost = (flags & FLAG_TOP_FRAME) ||
				 (function->writes_sp &&
				  (!strcmp(function->name, "runtime.clone") ||
				   !strcmp(function->name, "runtime.mcall") ||
				   !strcmp(function->name, "runtime.morestack")));
}

bool go_table__find(const struct go_table *table, u64 vaddr, struct go_function *function)
{
	u64 low = 0, high = table->nr_functions;

	while (high - low > 1) {
		u64 middle = (low + high) / 2;

		if (u32_at(table->functions, 2 * middle) <= vaddr - table->text)
			low = middle;
		else
			high = middle;
	}
	read_function(table, low, function);
	return vaddr >= function->entry && vaddr < function->end;
}

bool go_table__find_name(const struct go_table *table, const char *name,
			 struct go_function *function)
{
	for (u64 i = 0; i < table->nr_functions; i++) {
		read_function(table, i, function);
		if (!strcmp(function->name, name))
			return true;
	}
	return false;
}

static u32 take_varint(struct go_bytes *bytes)
{
	u32 value = 0;

	for (int shift = 0; shift < 32 && bytes->size; shift += 7) {
		u8 byte = *bytes->at++;

		bytes->size--;
		value |= (u32)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			break;
	}
	return value;
}

/* A table at @offset has pairs of a change of the value and a length of code. Returns it, or -1. */
static int value_at(const struct go_table *table, const struct go_function *function, u32 offset,
		    u64 vaddr)
{
	struct go_bytes bytes = from(table->values, offset);
	u64 pc = function->entry;
	u32 value = -1;

	while (offset && bytes.size) {
		u32 change = take_varint(&bytes), length = take_varint(&bytes);

		if (!length || (!change && pc != function->entry))
			break;

		value += (change >> 1) ^ -(change & 1);
		pc += length;
		if (vaddr < pc)
			return value;
	}
	return -1;
}

/* The bytes between the stack pointer and the return address at @vaddr, or a negative number. */
int go_table__frame_size(const struct go_table *table, const struct go_function *function,
			 u64 vaddr)
{
	return value_at(table, function, u32_at(function->raw, FUNC_SP), vaddr);
}

/* The entry for the inlined call that @vaddr is in. It is empty if there is none. */
static struct go_bytes inlined_call(const struct go_table *table,
				    const struct go_function *function, u64 vaddr)
{
	u64 tables = FUNC_BYTES + table->has_start_lines + 1;
	u32 nr_tables = u32_at(function->raw, FUNC_NR_TABLES);
	int index = -1;

	if (nr_tables > TABLE_INLINE_INDEX &&
	    small_fields(table, function) >> 24 > DATA_INLINE_TREE)
		index = value_at(table, function,
				 u32_at(function->raw, tables + TABLE_INLINE_INDEX), vaddr);
	if (index < 0)
		return (struct go_bytes){};

	return from(table->inline_trees,
		    u32_at(function->raw, tables + nr_tables + DATA_INLINE_TREE) +
		    (u64)index * (table->has_start_lines ? 16 : 20));
}

/* The functions at @vaddr, the innermost inlined one first. Returns how many. */
int go_table__frames(const struct go_table *table, u64 vaddr,
		     struct go_frame frames[GO_MAX_INLINED])
{
	/* Where an inlined call has its name, which its place in the caller follows. */
	int name_word = table->has_start_lines ? 1 : 3, id_shift = table->has_start_lines ? 0 : 16;
	struct go_function function;

	if (!go_table__find(table, vaddr, &function))
		return 0;

	for (int nr = 0; nr < GO_MAX_INLINED; nr++) {
		int file = value_at(table, &function, u32_at(function.raw, FUNC_FILE), vaddr);
		u64 in_units = (u64)u32_at(function.raw, FUNC_UNIT) + file;
		struct go_bytes call = inlined_call(table, &function, vaddr);
		u8 id = call.size ? u32_at(call, 0) >> id_shift : small_fields(table, &function);

		frames[nr] = (struct go_frame){
			.name = call.size ? text_at(table->names, u32_at(call, name_word)) :
					    function.name,
			.file = file < 0 ? "" :
				text_at(table->files, u32_at(table->units, in_units)),
			.line = value_at(table, &function, u32_at(function.raw, FUNC_LINE), vaddr),
			.is_wrapper = id && id == table->wrapper_id,
		};
		if (!call.size)
			return nr + 1;

		vaddr = function.entry + u32_at(call, name_word + 1);
	}
	return 0;
}
