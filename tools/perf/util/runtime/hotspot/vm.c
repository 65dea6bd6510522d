// SPDX-License-Identifier: GPL-2.0
#include "runtime/hotspot/vm.h"

#include <string.h>

#include <linux/kernel.h>

#include "util/debug.h"

#define FIRST_VERSION	17
#define LAST_VERSION	25

#define MAX_ENTRIES	4096
#define MAX_NAME	48
#define MISSING		(~0ULL)

/* An entry of each table. The library exports these offsets too, and they have never changed. */
struct struct_entry {
	u64 type, name, type_of_member, is_static, offset, address;
};

struct type_entry {
	u64 type, superclass, flags[2], size;
};

/* A field may have several rows. One without a name is for the size of its type. */
static const struct {
	enum hotspot_field field;
	const char *type, *name;
} wanted[] = {
	{ HS_VERSION, "Abstract_VM_Version", "_vm_major_version" },
	{ HS_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address" },
	{ HS_HEAPS, "CodeCache", "_heaps" },
	{ HS_ARRAY_LENGTH, "GrowableArrayBase", "_len" },
	{ HS_ARRAY_DATA, "GrowableArray<int>", "_data" },
	{ HS_HEAP_MEMORY, "CodeHeap", "_memory" },
	{ HS_HEAP_SEGMENTS, "CodeHeap", "_segmap" },
	{ HS_HEAP_SHIFT, "CodeHeap", "_log2_segment_size" },
	{ HS_SPACE_START, "VirtualSpace", "_low_boundary" },
	{ HS_SPACE_END, "VirtualSpace", "_high_boundary" },
	{ HS_BLOCK_SIZE, "HeapBlock", "" },
	{ HS_BLOCK_USED, "HeapBlock::Header", "_used" },
	{ HS_BLOB_NAME, "CodeBlob", "_name" },
	{ HS_BLOB_SIZE, "CodeBlob", "_size" },
	{ HS_BLOB_FRAME_SIZE, "CodeBlob", "_frame_size" },
	{ HS_BLOB_COMPLETE, "CodeBlob", "_frame_complete_offset" },
	{ HS_BLOB_DATA, "CodeBlob", "_data_offset" },
	{ HS_BLOB_CODE, "CodeBlob", "_code_begin" },
	{ HS_BLOB_CODE_OFFSET, "CodeBlob", "_code_offset" },
	{ HS_BLOB_MUTABLE, "CodeBlob", "_mutable_data" },
	{ HS_BLOB_RELOCATIONS, "CodeBlob", "_relocation_size" },
	{ HS_NM_METHOD, "CompiledMethod", "_method" },
	{ HS_NM_SCOPES, "CompiledMethod", "_scopes_data_begin" },
	{ HS_NM_DEOPT, "CompiledMethod", "_deopt_handler_begin" },
	{ HS_NM_METHOD, "nmethod", "_method" },
	{ HS_NM_ID, "nmethod", "_compile_id" },
	{ HS_NM_PCS, "nmethod", "_scopes_pcs_offset" },
	{ HS_NM_PCS_END, "nmethod", "_dependencies_offset" },
	{ HS_NM_ORIGINAL_PC, "nmethod", "_orig_pc_offset" },
	{ HS_NM_IMMUTABLE, "nmethod", "_immutable_data" },
	{ HS_NM_SCOPES_OFFSET, "nmethod", "_scopes_data_offset" },
	{ HS_NM_DEOPT_OFFSET, "nmethod", "_deopt_handler_offset" },
	{ HS_NM_METADATA, "nmethod", "_metadata_offset" },
	{ HS_PC_SIZE, "PcDesc", "" },
	{ HS_PC_OFFSET, "PcDesc", "_pc_offset" },
	{ HS_PC_SCOPE, "PcDesc", "_scope_decode_offset" },
	{ HS_METHOD_CONST, "Method", "_constMethod" },
	{ HS_CONST_SIZE, "ConstMethod", "" },
	{ HS_CONST_POOL, "ConstMethod", "_constants" },
	{ HS_CONST_NAME, "ConstMethod", "_name_index" },
	{ HS_CONST_CODE_SIZE, "ConstMethod", "_code_size" },
	{ HS_CONST_FLAGS, "ConstMethod", "_flags" },
	{ HS_CONST_FLAGS, "ConstMethod", "_flags._flags" },
	{ HS_POOL_SIZE, "ConstantPool", "" },
	{ HS_POOL_CLASS, "ConstantPool", "_pool_holder" },
	{ HS_POOL_FILE, "ConstantPool", "_source_file_name_index" },
	{ HS_CLASS_NAME, "Klass", "_name" },
	{ HS_SYMBOL_LENGTH, "Symbol", "_length" },
	{ HS_SYMBOL_BODY, "Symbol", "_body" },
	{ HS_THREADS, "ThreadsSMRSupport", "_java_thread_list" },
	{ HS_THREADS_LENGTH, "ThreadsList", "_length" },
	{ HS_THREADS_ARRAY, "ThreadsList", "_threads" },
	{ HS_THREAD_ANCHOR, "JavaThread", "_anchor" },
	{ HS_ANCHOR_SP, "JavaFrameAnchor", "_last_Java_sp" },
	{ HS_ANCHOR_PC, "JavaFrameAnchor", "_last_Java_pc" },
	{ HS_ANCHOR_FP, "JavaFrameAnchor", "_last_Java_fp" },
};

/* @name_at is 0 for the size of a type. */
static void take_entry(struct hotspot *vm, u64 type_at, u64 name_at, u64 value)
{
	char type[MAX_NAME], name[MAX_NAME] = "";

	runtime_memory__text(&vm->process->memory, type, sizeof(type), type_at);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (*type != *wanted[i].type || strcmp(type, wanted[i].type))
			continue;

		if (name_at && !*name)
			runtime_memory__text(&vm->process->memory, name, sizeof(name), name_at);
		if (!strcmp(name, wanted[i].name) && !name_at == !*name)
			vm->fields[wanted[i].field] = value;
	}
}

/* Returns false unless all could be read. The library's constructors fill in some entries. */
static bool read_tables(struct hotspot *vm)
{
	struct runtime_memory *memory = &vm->process->memory;
	u64 structs = runtime_memory__number(memory, vm->structs, sizeof(u64));
	u64 types = runtime_memory__number(memory, vm->types, sizeof(u64));
	struct struct_entry member = { .type = 1 };
	struct type_entry type = { .type = 1 };

	memset(vm->fields, 0xff, sizeof(vm->fields));
	for (int i = 0; i < MAX_ENTRIES && member.type; i++) {
		if (!runtime_memory__read_cached(memory, &member, sizeof(member),
						 structs + i * sizeof(member)))
			return false;
		take_entry(vm, member.type, member.name,
			   (u32)member.is_static ? member.address : member.offset);
	}
	for (int i = 0; i < MAX_ENTRIES && type.type; i++) {
		if (!runtime_memory__read_cached(memory, &type, sizeof(type),
						 types + i * sizeof(type)))
			return false;
		take_entry(vm, type.type, /*name_at=*/0, type.size);
	}
	return true;
}

static bool is_known(const struct hotspot *vm)
{
	for (int field = 0; field < HS_FIRST_OPTIONAL; field++) {
		if (vm->fields[field] == MISSING)
			return false;
	}
	return vm->version >= FIRST_VERSION && vm->version <= LAST_VERSION &&
	       vm->fields[HS_PC_SIZE];
}

static void read_heaps(struct hotspot *vm)
{
	struct runtime_memory *memory = &vm->process->memory;
	u64 array = hotspot__pointer(vm, 0, HS_HEAPS);
	u64 data = hotspot__pointer(vm, array, HS_ARRAY_DATA);

	vm->nr_heaps = clamp(hotspot__int(vm, array, HS_ARRAY_LENGTH), 0, HOTSPOT_MAX_HEAPS);
	for (int i = 0; i < vm->nr_heaps; i++) {
		u64 heap = runtime_memory__number(memory, data + i * sizeof(u64), sizeof(u64));

		vm->heaps[i] = (struct hotspot_heap){
			hotspot__pointer(vm, heap + vm->fields[HS_HEAP_MEMORY], HS_SPACE_START),
			hotspot__pointer(vm, heap + vm->fields[HS_HEAP_MEMORY], HS_SPACE_END),
			hotspot__pointer(vm, heap + vm->fields[HS_HEAP_SEGMENTS], HS_SPACE_START),
			hotspot__int(vm, heap, HS_HEAP_SHIFT) & 31,
		};
	}
}

/* The JVM makes the call stub once its tables and its code cache are complete. */
static bool read_complete_tables(struct hotspot *vm)
{
	if (!read_tables(vm) || !hotspot__pointer(vm, 0, HS_CALL_STUB_RETURN))
		return false;

	/* They may have been read before that. */
	runtime_memory__forget(&vm->process->memory);
	return read_tables(vm);
}

/* The JVM may still be starting. */
bool hotspot__is_ready(struct hotspot *vm)
{
	if (vm->state != HOTSPOT_STARTING || vm->tried_round == vm->process->memory.round)
		return vm->state == HOTSPOT_READY;

	vm->tried_round = vm->process->memory.round;
	if (!vm->version && !read_complete_tables(vm))
		return false;

	vm->version = hotspot__int(vm, 0, HS_VERSION);
	vm->call_stub_return = hotspot__pointer(vm, 0, HS_CALL_STUB_RETURN);
	if (is_known(vm)) {
		read_heaps(vm);
		vm->state = HOTSPOT_READY;
	} else {
		pr_warning("runtimes: process %u has only native frames, as perf reads no Java but HotSpot %d to %d.\n",
			   (u32)vm->process->pid, FIRST_VERSION, LAST_VERSION);
		vm->state = HOTSPOT_UNKNOWN;
	}
	return vm->state == HOTSPOT_READY;
}

u8 hotspot_stream__byte(struct hotspot_stream *stream)
{
	u8 byte = 0;

	stream->failed = stream->failed ||
		!runtime_memory__read_cached(&stream->vm->process->memory, &byte, 1, stream->at++);
	return byte;
}

/* UNSIGNED5: a byte below 192 is the last. Since JDK 20 each has 1 added, so that none is 0. */
u32 hotspot_stream__number(struct hotspot_stream *stream)
{
	u32 value = 0, excluded = stream->vm->version >= 20;

	for (int shift = 0; shift <= 24; shift += 6) {
		u8 byte = hotspot_stream__byte(stream);

		value += (byte - excluded) << shift;
		if (byte < 192)
			break;
	}
	return stream->failed ? 0 : value;
}
