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
	__u64 addr, size, written;
	/* The mapping at that address. */
	__u64 start, end, flags, pgoff, anon_vma, file, file_mapping;
};

/* This is too large for the stack. Only perf's iterators use it, one at a time. */
static struct memory_check memory_check;

static __always_inline bool is_cached(const struct memory_check *check, __u64 addr)
{
	__u64 pages = bpf_core_field_offset(struct address_space___memory, i_pages);
	__u64 folio = xarray_peek(check->file_mapping + pages,
				  check->pgoff + ((addr - check->start) >> page_shift));

	/* A folio begins with its flags. */
	return (read_word(folio) & (page_flag(PG_locked) | page_flag(PG_uptodate))) ==
	       page_flag(PG_uptodate);
}

/* The verifier goes through a callback several times for each call, so this has no branches. */
static long note_mapping(struct task_struct *task, struct vm_area_struct___memory *vma,
			 void *unused)
{
	struct memory_check *check = &memory_check;
	struct file___memory *file;

	check->start = vma->vm_start;
	check->end = vma->vm_end;
	check->flags = vma->vm_flags;
	check->pgoff = vma->vm_pgoff;
	bpf_core_read(&check->anon_vma, sizeof(long), &vma->anon_vma);
	bpf_core_read(&check->file, sizeof(long), &vma->vm_file);
	file = (void *)check->file;
	check->file_mapping = (__u64)BPF_CORE_READ(file, f_mapping);
	return 0;
}

__noinline bool is_safe_to_read(const struct memory_check *check)
{
	__u64 first, last;

	if (!check)
		return false;

	first = check->addr;
	last = first + check->size - 1;
	if (last >= check->end)
		return false;

	/* A write to a private mapping has left an anonymous copy of the page. */
	if (!check->file || (check->written && check->anon_vma && !(check->flags & VM_SHARED) &&
			     first >> page_shift == last >> page_shift))
		return true;

	return is_cached(check, first) && is_cached(check, last);
}

/*
 * Copy at most a page. @written says that the task is known to have written to @addr.
 * Returns 0, -EBUSY if it is worth trying again, or another error.
 */
static __always_inline long read_memory_of(struct task_struct *task, void *to, __u32 size,
					   __u64 addr, bool written)
{
	long err = bpf_find_vma(task, addr, note_mapping, NULL, 0);

	memory_check.addr = addr;
	memory_check.size = size;
	memory_check.written = written;
	if (err || !is_safe_to_read(&memory_check))
		return err ?: -EFAULT;

	return bpf_copy_from_user_task(to, size, (void *)addr, task, 0);
}

#endif /* __PERF_OFF_CPU_MEMORY_BPF_H */
