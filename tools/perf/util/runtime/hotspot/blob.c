// SPDX-License-Identifier: GPL-2.0
#include "runtime/hotspot/blob.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/time64.h>

#include "runtime/hotspot/method.h"

/* Code is freed only after a garbage collection has seen it on no stack. */
#define TRUSTED_NS	(500 * NSEC_PER_MSEC)

#define FREE_SEGMENT	0xff
#define MAX_HOPS	4096
#define MAX_FRAME_WORDS	65536

struct scope {
	u64 method;
	s64 index;
};

const struct hotspot_heap *hotspot__heap(const struct hotspot *vm, u64 pc)
{
	for (int i = 0; i < vm->nr_heaps; i++) {
		if (pc >= vm->heaps[i].start && pc < vm->heaps[i].end)
			return &vm->heaps[i];
	}
	return NULL;
}

static void read_compiled(struct hotspot *vm, struct hotspot_blob *blob)
{
	u64 at = blob->key, pcs_end;

	blob->method = hotspot__pointer(vm, at, HS_NM_METHOD);
	blob->original_pc = hotspot__int(vm, at, HS_NM_ORIGINAL_PC);

	if (vm->version < 23) {
		blob->pcs = at + hotspot__int(vm, at, HS_NM_PCS);
		pcs_end = at + hotspot__int(vm, at, HS_NM_PCS_END);
		blob->scopes = hotspot__pointer(vm, at, HS_NM_SCOPES);
		blob->deopt_handler = hotspot__pointer(vm, at, HS_NM_DEOPT);
		blob->metadata = at + hotspot__int(vm, at, HS_NM_METADATA);
	} else {
		u64 immutable = hotspot__pointer(vm, at, HS_NM_IMMUTABLE);

		blob->pcs = immutable + hotspot__int(vm, at, HS_NM_PCS);
		blob->scopes = immutable + hotspot__int(vm, at, HS_NM_SCOPES_OFFSET);
		pcs_end = blob->scopes;
		blob->deopt_handler = at + hotspot__int(vm, at, HS_NM_DEOPT_OFFSET);
		blob->metadata = vm->version < 25 ?
			at + hotspot__int(vm, at, HS_BLOB_DATA) +
			hotspot__short(vm, at, HS_NM_METADATA) :
			hotspot__pointer(vm, at, HS_BLOB_MUTABLE) +
			hotspot__int(vm, at, HS_BLOB_RELOCATIONS);
	}
	blob->nr_pcs = (u32)(pcs_end - blob->pcs) / vm->fields[HS_PC_SIZE];
}

static struct hotspot_blob *read_blob(struct hotspot *vm, u64 at, u64 name_at)
{
	struct hotspot_blob *blob = runtime_table__add(&vm->blobs, at, sizeof(*blob));
	bool has_offsets = vm->version >= 23;
	s32 complete;
	char name[64];

	if (!blob)
		return NULL;

	complete = has_offsets ? (s16)hotspot__short(vm, at, HS_BLOB_COMPLETE) :
				 hotspot__int(vm, at, HS_BLOB_COMPLETE);
	blob->name = name_at;
	blob->code = has_offsets ? at + hotspot__int(vm, at, HS_BLOB_CODE_OFFSET) :
				   hotspot__pointer(vm, at, HS_BLOB_CODE);
	blob->end = at + hotspot__int(vm, at, HS_BLOB_SIZE);
	blob->frame_size = clamp(hotspot__int(vm, at, HS_BLOB_FRAME_SIZE), 0, MAX_FRAME_WORDS) *
			   sizeof(u64);
	blob->complete = complete < 0 ? blob->end : blob->code + complete;
	vm->has_learned = true;

	runtime_memory__text(&vm->process->memory, name, sizeof(name), name_at);
	if (!strcmp(name, "nmethod") || !strcmp(name, "native nmethod")) {
		blob->compile_id = hotspot__int(vm, at, HS_NM_ID);
		read_compiled(vm, blob);
	} else {
		blob->is_interpreter = !strcmp(name, "Interpreter");
		blob->address = runtime_names__address(vm->process->names, RUNTIME_JAVA, name, "");
	}
	return blob;
}

/* The blob at @pointer, or NULL. It lasts until the next call of this or of the following. */
const struct hotspot_blob *hotspot__blob(struct hotspot *vm, u64 pointer)
{
	struct hotspot_blob *blob = runtime_table__find(&vm->blobs, pointer);
	u64 name;

	if (blob && vm->process->now - blob->checked < TRUSTED_NS)
		return blob;

	/* If the process has gone, what is known is all that there is. */
	name = hotspot__pointer(vm, pointer, HS_BLOB_NAME);
	if (!name && !hotspot__pointer(vm, 0, HS_HEAPS))
		return blob;
	if (!name || !hotspot__number(vm, pointer - vm->fields[HS_BLOCK_SIZE], HS_BLOCK_USED, 1))
		return NULL;

	if (!blob || blob->name != name ||
	    (blob->method && blob->compile_id != (u64)hotspot__int(vm, pointer, HS_NM_ID)))
		blob = read_blob(vm, pointer, name);
	if (blob)
		blob->checked = vm->process->now;
	return blob;
}

/* A heap has a byte for each segment, which says how far back to look for the first of a block. */
const struct hotspot_blob *hotspot__find_blob(struct hotspot *vm, u64 pc)
{
	const struct hotspot_heap *heap = hotspot__heap(vm, pc);
	const struct hotspot_blob *blob;
	u8 back = 1;
	u64 segment;

	if (!heap)
		return NULL;

	segment = (pc - heap->start) >> heap->shift;
	for (int hops = 0; back; hops++, segment -= back) {
		if (!runtime_memory__read_cached(&vm->process->memory, &back, 1,
						 heap->segments + segment) ||
		    back == FREE_SEGMENT || back > segment || hops == MAX_HOPS)
			return NULL;
	}

	blob = hotspot__blob(vm, heap->start + (segment << heap->shift) +
			     vm->fields[HS_BLOCK_SIZE]);
	return blob && pc >= blob->code && pc < blob->end ? blob : NULL;
}

static u64 pc_desc(struct hotspot *vm, const struct hotspot_blob *blob, u64 index)
{
	return blob->pcs + index * vm->fields[HS_PC_SIZE];
}

/* The methods at a PcDesc, the innermost first. Each scope begins with that of its caller. */
static int read_scopes(struct hotspot *vm, const struct hotspot_blob *blob, u64 index,
		       struct scope scopes[HOTSPOT_MAX_INLINED])
{
	u32 offset = index < blob->nr_pcs ?
		     hotspot__int(vm, pc_desc(vm, blob, index), HS_PC_SCOPE) : 0;
	int nr = 0;

	for (; offset && nr < HOTSPOT_MAX_INLINED; nr++) {
		struct hotspot_stream stream = { .vm = vm, .at = blob->scopes + offset };
		u64 slot;

		offset = hotspot_stream__number(&stream);
		slot = blob->metadata + (hotspot_stream__number(&stream) - 1ULL) * sizeof(u64);
		scopes[nr].method = runtime_memory__number(&vm->process->memory, slot, sizeof(u64));
		scopes[nr].index = hotspot_stream__number(&stream) - 1LL;
	}
	return nr && !offset && scopes[nr - 1].method == blob->method ? nr : 0;
}

/*
 * The frames at @pc in a compiled method, the innermost first. Returns how many, or 0.
 *
 * Only calls and safepoints are described. Between two, the code may be of any method that was
 * inlined there, so keep to those that both have in common.
 */
int hotspot_blob__frames(struct hotspot *vm, const struct hotspot_blob *blob, u64 pc,
			 u64 frames[HOTSPOT_MAX_INLINED], bool *is_described)
{
	struct scope next[HOTSPOT_MAX_INLINED], last[HOTSPOT_MAX_INLINED];
	u64 low = 0, high = blob->nr_pcs;
	s32 offset = pc - blob->code;
	int nr, kept;

	while (low < high) {
		u64 middle = (low + high) / 2;

		if (hotspot__int(vm, pc_desc(vm, blob, middle), HS_PC_OFFSET) < offset)
			low = middle + 1;
		else
			high = middle;
	}

	nr = read_scopes(vm, blob, low, next);
	kept = nr;
	*is_described = nr && hotspot__int(vm, pc_desc(vm, blob, low), HS_PC_OFFSET) == offset;
	if (!nr) {
		next[0] = (struct scope){ blob->method, INT32_MAX };
		nr = 1;
		kept = 1;
	} else if (!*is_described) {
		int nr_last = read_scopes(vm, blob, low - 1, last);

		for (kept = 1; kept < min(nr, nr_last); kept++) {
			if (next[nr - kept].index != last[nr_last - kept].index ||
			    next[nr - kept - 1].method != last[nr_last - kept - 1].method)
				break;
		}
	}

	for (int i = 0; i < kept; i++) {
		const struct scope *scope = &next[nr - kept + i];
		const struct hotspot_method *method = hotspot__method(vm, scope->method);

		if (!method)
			return 0;
		frames[i] = hotspot_method__at(method, scope->index);
	}
	return kept;
}
