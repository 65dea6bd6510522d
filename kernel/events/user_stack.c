// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: finding and reading the part of a stack that is in use.
 */

#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/unwind_user.h>

#include "user_data.h"

/* Start-up code pops its arguments, and then calls from above where it began. */
#define STACK_BASE_SLACK	64

/* mlock(), madvise() and mprotect() can split a stack's mapping. */
#define STACK_MAX_MAPPINGS	8

/* A child that was given no stack of its own has its parent's, or a copy. */
void perf_user_stack_fork(struct task_struct *child)
{
	unsigned long sp = user_stack_pointer(task_pt_regs(child));

	if (sp == user_stack_pointer(task_pt_regs(current)))
		sp = current->perf_user_data.clone_sp;

	child->perf_user_data.clone_sp = untagged_addr(sp);
}

void perf_user_stack_exec(void)
{
	current->perf_user_data.clone_sp = 0;
}

/* The nearest address from @sp up where a stack of current began, or 0. */
static unsigned long stack_base(unsigned long sp)
{
	unsigned long thread = current->perf_user_data.clone_sp + STACK_BASE_SLACK;
	unsigned long process = READ_ONCE(current->mm->start_stack) + STACK_BASE_SLACK;

	if (on_sig_stack(sp))
		return current->sas_ss_sp + current->sas_ss_size;

	return min_not_zero(sp <= thread ? thread : 0, sp <= process ? process : 0);
}

static unsigned long readable_end(struct vm_area_struct *vma)
{
	/* Reading device memory can have side effects. */
	if (!vma || (vma->vm_flags & (VM_READ | VM_IO | VM_PFNMAP)) != VM_READ)
		return 0;

	return vma->vm_end;
}

/* The end of the mapping at @addr, or 0 if that cannot be a stack. */
static unsigned long mapping_end(unsigned long addr)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma = lock_vma_under_rcu(mm, addr);
	unsigned long end = 0;

	if (vma) {
		end = readable_end(vma);
		vma_end_read(vma);
	} else if (!mmap_read_lock_killable(mm)) {
		end = readable_end(vma_lookup(mm, addr));
		mmap_read_unlock(mm);
	}

	return end;
}

/*
 * The bytes in use on the stack that @sp points into, or -EFAULT. Of a stack
 * that the program made for itself, only the end of its mapping is known.
 */
long perf_user_stack_size(unsigned long sp)
{
	unsigned long base, first_end, end;

	sp = untagged_addr(sp);
	first_end = mapping_end(sp);
	if (!first_end)
		return -EFAULT;

	base = stack_base(sp);
	end = first_end;
	for (int i = 1; base && end && i <= STACK_MAX_MAPPINGS; i++) {
		if (end + STACK_BASE_SLACK >= base)
			return min(base, end) - sp;
		end = mapping_end(end);
	}

	return first_end - sp;
}

/* Returns how many bytes there were before the first page that cannot be had. */
size_t perf_user_stack_copy(void *dst, unsigned long addr, size_t size)
{
	size_t done = 0;

	while (done < size) {
		size_t part = min(size - done, PAGE_SIZE - offset_in_page(addr + done));

		if (unwind_user_read(dst + done, addr + done, part))
			break;
		done += part;
	}

	return done;
}
