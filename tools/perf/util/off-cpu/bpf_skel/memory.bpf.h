/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Read a little of another task's memory, unless that could hang. The task may hold its
 * mmap lock forever, and a page may have to come from the file server that the task is
 * waiting for.
 */
#ifndef __PERF_OFF_CPU_MEMORY_BPF_H
#define __PERF_OFF_CPU_MEMORY_BPF_H

#include "common.bpf.h"
#include "xarray.bpf.h"

#define EFAULT	14
#define EBUSY	16

#define VM_SHARED	0x00000008

struct address_space___memory {
	struct xarray___peek i_pages;
} __attribute__((preserve_access_index));

struct file___memory {
	struct address_space___memory *f_mapping;
} __attribute__((preserve_access_index));

struct vm_area_struct___memory {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	void *anon_vma;
	struct file___memory *vm_file;
} __attribute__((preserve_access_index));

enum pageflags___memory { PG_locked___memory, PG_uptodate___memory };

#define page_flag(name)	(1ULL << bpf_core_enum_value(enum pageflags___memory, name##___memory))

/* Set by perf. */
const __u32 page_shift __weak;

struct memory_check {
	__u64 addr, size;
	bool written, safe;
};

static __always_inline bool is_cached(struct vm_area_struct___memory *vma, __u64 addr)
{
	struct address_space___memory *mapping = BPF_CORE_READ(vma, vm_file, f_mapping);
	__u64 folio = xarray_peek((__u64)mapping + bpf_core_field_offset(mapping->i_pages),
				  vma->vm_pgoff + ((addr - vma->vm_start) >> page_shift));

	/* A folio begins with its flags. */
	return (read_word(folio) & (page_flag(PG_locked) | page_flag(PG_uptodate))) ==
	       page_flag(PG_uptodate);
}

static long check_mapping(struct task_struct *task, struct vm_area_struct___memory *vma,
			  struct memory_check *check)
{
	__u64 first = check->addr, last = first + check->size - 1;

	if (last >= vma->vm_end)
		return 0;

	/* A write to a private mapping has left an anonymous copy of the page. */
	if (!vma->vm_file || (check->written && vma->anon_vma && !(vma->vm_flags & VM_SHARED) &&
			      first >> page_shift == last >> page_shift))
		check->safe = true;
	else
		check->safe = is_cached(vma, first) && is_cached(vma, last);
	return 0;
}

/*
 * Copy at most a page. @written says that the task is known to have written to @addr.
 * Returns 0, -EBUSY if it is worth trying again, or another error.
 */
static __always_inline long read_memory_of(struct task_struct *task, void *to, __u32 size,
					   __u64 addr, bool written)
{
	struct memory_check check = { addr, size, written };
	long err = bpf_find_vma(task, addr, check_mapping, &check, 0);

	if (err || !check.safe)
		return err ?: -EFAULT;

	return bpf_copy_from_user_task(to, size, (void *)addr, task, 0);
}

#endif /* __PERF_OFF_CPU_MEMORY_BPF_H */
