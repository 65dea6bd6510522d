/* SPDX-License-Identifier: GPL-2.0 */
/* The pieces of code in the JVM's code cache, and the methods that a compiled one is made of. */
#ifndef __PERF_RUNTIME_HOTSPOT_BLOB_H
#define __PERF_RUNTIME_HOTSPOT_BLOB_H

#include "runtime/hotspot/vm.h"

struct hotspot_blob {
	/* The CodeBlob in the JVM, and what tells it from another that may get its place. */
	u64 key, name, compile_id, checked;
	u64 code, end;
	/* In bytes, with the return address. The frame is complete from that address on. */
	u64 frame_size, complete;
	bool is_interpreter;
	/* The name of a stub, as from runtime_names__address(). */
	u64 address;

	/* The rest is for a compiled method. */
	u64 method, pcs, nr_pcs, scopes, metadata;
	/* A frame that is to be deoptimized returns there, and keeps its own pc at that offset. */
	u64 deopt_handler, original_pc;
};

const struct hotspot_heap *hotspot__heap(const struct hotspot *vm, u64 pc);
const struct hotspot_blob *hotspot__blob(struct hotspot *vm, u64 pointer);
const struct hotspot_blob *hotspot__find_blob(struct hotspot *vm, u64 pc);
int hotspot_blob__frames(struct hotspot *vm, const struct hotspot_blob *blob, u64 pc,
			 u64 frames[HOTSPOT_MAX_INLINED], bool *is_described);

#endif /* __PERF_RUNTIME_HOTSPOT_BLOB_H */
