// SPDX-License-Identifier: GPL-2.0
/*
 * A sync.Mutex does not say who holds it. But its holder is in a function that has called Lock()
 * on an earlier line, and Unlock() on none since. A deferred Unlock() is no direct call.
 */
#include "runtime/go/go.h"

#include <string.h>

#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "unwinder/image.h"

#define CALL		0xe8
#define CALL_SIZE	5

enum call_kind { CALL_OTHER, CALL_LOCK, CALL_UNLOCK, CALL_RECEIVE };

static bool is_of_sync(const char *name)
{
	return strstarts(name, "sync.") || strstarts(name, "internal/sync.");
}

/* The fast paths are inlined, so what the program has called may be among its @frames. */
static enum call_kind classify(const char *callee, const struct go_frame **frames,
			       const struct go_frame *end)
{
	const char *method;

	if (strstarts(callee, "runtime.chanrecv"))
		return CALL_RECEIVE;
	if (!is_of_sync(callee))
		return CALL_OTHER;

	for (; *frames + 1 < end && is_of_sync((*frames)->name); ++*frames)
		callee = (*frames)->name;

	method = strrchr(callee, '.');
	if (!strcmp(method, ".Lock") || !strcmp(method, ".RLock"))
		return CALL_LOCK;
	return !strcmp(method, ".Unlock") || !strcmp(method, ".RUnlock") ? CALL_UNLOCK : CALL_OTHER;
}

/* The bits of enum goroutine_flag for a goroutine that has a frame at @vaddr. */
u8 go_table__flags_at(const struct go_table *table, const struct unwinder_image *image, u64 vaddr)
{
	struct go_frame own[GO_MAX_INLINED], frames[GO_MAX_INLINED];
	/* For each of our own frames: the last line before it with a call of each kind. */
	int last[GO_MAX_INLINED][CALL_RECEIVE + 1] = {};
	int nr_own = go_table__frames(table, vaddr, own);
	struct go_function function, callee;
	const u8 *code;
	u8 flags = 0;
	size_t size;

	if (!go_table__find(table, vaddr, &function))
		return 0;

	code = unwinder_image__bytes(image, function.entry, &size);
	size = min_t(u64, size, function.end - function.entry);
	for (size_t at = 0; at + CALL_SIZE <= size; at++) {
		u64 target = function.entry + at + CALL_SIZE +
			     (s32)get_unaligned_le32(code + at + 1);
		const struct go_frame *caller = frames;
		enum call_kind kind;
		int nr;

		if (code[at] != CALL || !go_table__find(table, target, &callee) ||
		    callee.entry != target ||
		    (!is_of_sync(callee.name) && !strstarts(callee.name, "runtime.chanrecv")))
			continue;

		nr = go_table__frames(table, function.entry + at, frames);
		kind = nr ? classify(callee.name, &caller, frames + nr) : CALL_OTHER;
		for (int i = 0; kind && i < nr_own; i++) {
			if (caller->line < own[i].line && !strcmp(caller->name, own[i].name))
				last[i][kind] = max(last[i][kind], caller->line);
		}
	}

	for (int i = 0; i < nr_own; i++) {
		if (is_of_sync(own[i].name) || strstarts(own[i].name, "runtime."))
			continue;
		if (last[i][CALL_LOCK] > last[i][CALL_UNLOCK])
			flags |= GOROUTINE_HOLDS_LOCK;
		if (last[i][CALL_RECEIVE])
			flags |= GOROUTINE_HAS_RECEIVED;
	}
	return flags;
}
