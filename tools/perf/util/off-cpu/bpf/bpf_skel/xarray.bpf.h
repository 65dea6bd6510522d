/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Look into an XArray without its lock. The result may be stale, so callers check it. */
#ifndef __PERF_OFF_CPU_XARRAY_BPF_H
#define __PERF_OFF_CPU_XARRAY_BPF_H

#include "common.bpf.h"

#define XA_TAG_MASK	3
#define XA_INTERNAL	2
/* Internal entries up to this value are not nodes. The lowest ones refer to a sibling slot. */
#define XA_MAX_SPECIAL	4096
#define XA_MAX_DEPTH	8

struct xarray___peek {
	void *xa_head;
} __attribute__((preserve_access_index));

struct xa_node___peek {
	unsigned char shift;
	void *slots[64];
} __attribute__((preserve_access_index));

static inline __u64 read_word(__u64 addr)
{
	unsigned long word;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)addr);
	return word;
}

/* The pointer at @index of the struct xarray at @array, or 0. */
__noinline long xarray_peek(__u64 array, __u64 index)
{
	__u64 nr_slots = bpf_core_field_size(struct xa_node___peek, slots) / sizeof(long);
	__u64 entry = (__u64)BPF_CORE_READ((struct xarray___peek *)array, xa_head);

	for (int i = 0; i < XA_MAX_DEPTH; i++) {
		struct xa_node___peek *node = (void *)(entry - XA_INTERNAL);
		__u64 slots = (__u64)node + bpf_core_field_offset(node->slots), shift;

		if ((entry & XA_TAG_MASK) != XA_INTERNAL || entry <= XA_MAX_SPECIAL)
			return (entry & XA_TAG_MASK) || (!i && index) ? 0 : entry;

		shift = BPF_CORE_READ(node, shift);
		if (!i && index >> shift >= nr_slots)
			return 0;

		entry = read_word(slots + (index >> shift) % nr_slots * sizeof(long));
		if ((entry & XA_TAG_MASK) == XA_INTERNAL && entry >> 2 < nr_slots)
			entry = read_word(slots + (entry >> 2) * sizeof(long));
	}
	return 0;
}

#endif /* __PERF_OFF_CPU_XARRAY_BPF_H */
