// SPDX-License-Identifier: GPL-2.0
#include "runtime/hotspot/method.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>

/* It takes a garbage collection to unload a class, and the loading of another to replace it. */
#define TRUSTED_NS	(2 * NSEC_PER_SEC)

#define MAX_LINES	8192
#define HAS_LINES	1
#define LONG_ENTRY	0xff

/* Returns the length, which is 0 on failure. */
static size_t read_symbol(struct hotspot *vm, char *to, size_t room, u64 symbol)
{
	size_t len = hotspot__short(vm, symbol, HS_SYMBOL_LENGTH);

	len = min(len, room - 1);
	if (!runtime_memory__read_cached(&vm->process->memory, to, len,
					 symbol + vm->fields[HS_SYMBOL_BODY]) || memchr(to, 0, len))
		len = 0;

	to[len] = '\0';
	return len;
}

static u64 pool_entry(struct hotspot *vm, u64 pool, u16 index)
{
	return index ? hotspot__pointer(vm, pool + index * sizeof(u64), HS_POOL_SIZE) : 0;
}

/* As in "com.example.Shop.sell". */
static u64 name_method(struct hotspot *vm, u64 constants, u64 pool)
{
	u64 class = hotspot__pointer(vm, pool, HS_POOL_CLASS);
	u64 own_name = pool_entry(vm, pool, hotspot__short(vm, constants, HS_CONST_NAME));
	char name[RUNTIME_TEXT_SIZE], file[RUNTIME_TEXT_SIZE / 4], *hidden;
	size_t len = read_symbol(vm, name, sizeof(name) / 2,
				 hotspot__pointer(vm, class, HS_CLASS_NAME));

	/* The name of a hidden class, as that of a lambda, ends with its address. */
	hidden = strstr(name, "+0x");
	if (hidden)
		len = hidden - name;

	name[len] = '.';
	if (!len || !read_symbol(vm, name + len + 1, sizeof(name) / 2, own_name))
		return 0;

	strreplace(name, '/', '.');
	read_symbol(vm, file, sizeof(file),
		    pool_entry(vm, pool, hotspot__short(vm, pool, HS_POOL_FILE)));
	return runtime_names__address(vm->process->names, RUNTIME_JAVA, name, file);
}

static u32 take_signed(struct hotspot_stream *stream)
{
	u32 value = hotspot_stream__number(stream);

	return (value >> 1) ^ -(value & 1);
}

/* A byte has the changes of the index and of the line, if they are small. */
static u32 read_lines(struct hotspot *vm, struct hotspot_line *lines, u64 table)
{
	struct hotspot_stream stream = { .vm = vm, .at = table };
	struct hotspot_line at = {};

	for (u32 nr = 0; nr < MAX_LINES; nr++) {
		u8 byte = hotspot_stream__byte(&stream);

		if (!byte)
			return stream.failed ? 0 : nr;

		at.index += byte == LONG_ENTRY ? take_signed(&stream) : (u32)byte >> 3;
		at.line += byte == LONG_ENTRY ? take_signed(&stream) : byte & 7U;
		lines[nr] = at;
	}
	return 0;
}

static struct hotspot_method *read_method(struct hotspot *vm, u64 pointer, u64 constants, u64 pool)
{
	struct hotspot_line lines[MAX_LINES];
	struct hotspot_method new = {
		.key = pointer,
		.constants = constants,
		.pool = pool,
		.address = name_method(vm, constants, pool),
		.bytecode = constants + vm->fields[HS_CONST_SIZE],
		.bytecode_size = hotspot__short(vm, constants, HS_CONST_CODE_SIZE),
	}, *method;

	if (!new.address)
		return NULL;

	if (hotspot__short(vm, constants, HS_CONST_FLAGS) & HAS_LINES)
		new.nr_lines = read_lines(vm, lines, new.bytecode + new.bytecode_size);

	method = runtime_table__add(&vm->methods, pointer,
				    sizeof(new) + new.nr_lines * sizeof(*lines));
	if (method) {
		*method = new;
		memcpy(method->lines, lines, new.nr_lines * sizeof(*lines));
		vm->has_learned = true;
	}
	return method;
}

/* NULL unless @pointer is that of a Method. The result lasts until the next call. */
const struct hotspot_method *hotspot__method(struct hotspot *vm, u64 pointer)
{
	struct hotspot_method *method = runtime_table__find(&vm->methods, pointer);
	u64 constants, pool;

	if (method && vm->process->now - method->checked < TRUSTED_NS)
		return method;

	/* If the process has gone, what is known is all that there is. */
	constants = hotspot__pointer(vm, pointer, HS_METHOD_CONST);
	pool = constants ? hotspot__pointer(vm, constants, HS_CONST_POOL) : 0;
	if (!pool)
		return method;

	/* A class of the same shape gets the same addresses, once its forerunner is unloaded. */
	if (!method || method->constants != constants || method->pool != pool ||
	    method->address != name_method(vm, constants, pool))
		method = read_method(vm, pointer, constants, pool);
	if (method)
		method->checked = vm->process->now;
	return method;
}

/* The address for the bytecode at @index. The lines are in no order. */
u64 hotspot_method__at(const struct hotspot_method *method, s64 index)
{
	struct hotspot_line best = {};

	/* A synchronized method takes its lock at the index -1. */
	index = max_t(s64, index, 0);
	for (u32 i = 0; i < method->nr_lines && index < method->bytecode_size; i++) {
		if (method->lines[i].index == index)
			return runtime_address__at_line(method->address, method->lines[i].line);
		if (method->lines[i].index < index && method->lines[i].index >= best.index)
			best = method->lines[i];
	}
	return runtime_address__at_line(method->address, best.line);
}
