/* SPDX-License-Identifier: GPL-2.0 */
/* A HotSpot JVM, as it describes itself to debuggers in gHotSpotVMStructs. */
#ifndef __PERF_RUNTIME_HOTSPOT_VM_H
#define __PERF_RUNTIME_HOTSPOT_VM_H

#include "runtime/runtime.h"
#include "runtime/table.h"

/* Each is the offset of a member, the address of a static one, or the size of a type. */
enum hotspot_field {
	HS_VERSION, HS_CALL_STUB_RETURN, HS_HEAPS, HS_ARRAY_LENGTH, HS_ARRAY_DATA,
	HS_HEAP_MEMORY, HS_HEAP_SEGMENTS, HS_HEAP_SHIFT, HS_SPACE_START, HS_SPACE_END,
	HS_BLOCK_SIZE, HS_BLOCK_USED,
	HS_BLOB_NAME, HS_BLOB_SIZE, HS_BLOB_FRAME_SIZE, HS_BLOB_COMPLETE, HS_BLOB_DATA,
	HS_NM_METHOD, HS_NM_ID, HS_NM_PCS, HS_NM_ORIGINAL_PC,
	HS_PC_SIZE, HS_PC_OFFSET, HS_PC_SCOPE,
	HS_METHOD_CONST, HS_CONST_SIZE, HS_CONST_POOL, HS_CONST_NAME, HS_CONST_CODE_SIZE,
	HS_CONST_FLAGS, HS_POOL_SIZE, HS_POOL_CLASS, HS_POOL_FILE, HS_CLASS_NAME,
	HS_SYMBOL_LENGTH, HS_SYMBOL_BODY,
	HS_THREADS, HS_THREADS_LENGTH, HS_THREADS_ARRAY, HS_THREAD_ANCHOR, HS_ANCHOR_SP,
	HS_ANCHOR_PC, HS_ANCHOR_FP,

	/* No version has all of the rest. Since 23 some pointers are offsets. */
	HS_FIRST_OPTIONAL,
	HS_BLOB_CODE = HS_FIRST_OPTIONAL, HS_NM_SCOPES, HS_NM_PCS_END, HS_NM_DEOPT,
	HS_BLOB_CODE_OFFSET, HS_NM_IMMUTABLE, HS_NM_SCOPES_OFFSET, HS_NM_DEOPT_OFFSET,
	/* Since 25 the metadata is outside the code cache, after the relocations. */
	HS_NM_METADATA, HS_BLOB_MUTABLE, HS_BLOB_RELOCATIONS,
	HS_NR_FIELDS
};

#define HOTSPOT_MAX_HEAPS	4
#define HOTSPOT_MAX_INLINED	64

struct hotspot {
	struct runtime_process *process;
	/* The addresses of gHotSpotVMStructs and gHotSpotVMTypes. */
	u64 structs, types;
	enum { HOTSPOT_STARTING, HOTSPOT_READY, HOTSPOT_UNKNOWN } state;
	u64 tried_round;
	u64 fields[HS_NR_FIELDS];
	u32 version;
	u64 call_stub_return;

	struct hotspot_heap {
		u64 start, end, segments;
		u32 shift;
	} heaps[HOTSPOT_MAX_HEAPS];
	int nr_heaps;

	/* What method.c, blob.c and frame.c have read, and the threads that poll() has seen. */
	struct hashmap methods, blobs, sites, threads;
	/* Something has been read for the first time since the last poll(). */
	bool has_learned;
	u64 poll_interval;
	u32 next_thread;
	/* The result of the last step. */
	u64 frames[HOTSPOT_MAX_INLINED];
};

bool hotspot__is_ready(struct hotspot *vm);

static inline u64 hotspot__number(struct hotspot *vm, u64 object, enum hotspot_field field,
				  size_t size)
{
	return runtime_memory__number(&vm->process->memory, object + vm->fields[field], size);
}

static inline u64 hotspot__pointer(struct hotspot *vm, u64 object, enum hotspot_field field)
{
	return hotspot__number(vm, object, field, sizeof(u64));
}

static inline s32 hotspot__int(struct hotspot *vm, u64 object, enum hotspot_field field)
{
	return hotspot__number(vm, object, field, sizeof(s32));
}

static inline u16 hotspot__short(struct hotspot *vm, u64 object, enum hotspot_field field)
{
	return hotspot__number(vm, object, field, sizeof(u16));
}

/* HotSpot's CompressedReadStream. It gives zeros once it has failed. */
struct hotspot_stream {
	struct hotspot *vm;
	u64 at;
	bool failed;
};

u8 hotspot_stream__byte(struct hotspot_stream *stream);
u32 hotspot_stream__number(struct hotspot_stream *stream);

#endif /* __PERF_RUNTIME_HOTSPOT_VM_H */
