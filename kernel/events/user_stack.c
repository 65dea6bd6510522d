// SPDX-License-Identifier: GPL-2.0
/*
 * Deferred user data: finding and reading the part of a stack that is in use.
 */

#include <linux/mm.h>
#include <linux/mmu_context.h>
#include <linux/perf_event.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/unwind_user.h>

#include "user_data.h"

/* mlock(), madvise() and mprotect() can split a stack's mapping. */
#define STACK_MAX_MAPPINGS	8

/* The most that a thread library usually keeps above a stack, and the largest guard below one. */
#define STACK_MAX_TLS		SZ_64K
#define STACK_MAX_GUARD		SZ_1M

struct mapping {
	unsigned long	start;
	unsigned long	end;
	bool		readable;
	/* It may have the guard regions of MADV_GUARD_INSTALL. */
	bool		has_guards;
};

/* A child that was given no stack of its own has its parent's, or a copy. */
void perf_user_stack_fork(struct task_struct *child)
{
	unsigned long sp = user_stack_pointer(task_pt_regs(child));

	if (sp == user_stack_pointer(task_pt_regs(current)))
		sp = current->perf_user_data.clone_sp;

	child->perf_user_data.clone_sp = untagged_addr(sp);
	child->perf_user_data.signal_sp = current->perf_user_data.signal_sp;
}

void perf_user_stack_exec(void)
{
	current->perf_user_data.clone_sp = 0;
	current->perf_user_data.signal_sp = 0;
}

/* Note the stack that current leaves, if the handler of @ksig is to run on the signal stack. */
void perf_user_stack_signal(const struct ksignal *ksig)
{
	unsigned long sp = user_stack_pointer(task_pt_regs(current));

	if ((ksig->ka.sa.sa_flags & SA_ONSTACK) && !sas_ss_flags(sp))
		current->perf_user_data.signal_sp = sp;
}

/* The nearest stack base of @task at or above @sp, or 0. @task must have an mm. */
unsigned long perf_user_stack_base(struct task_struct *task, unsigned long sp)
{
	unsigned long thread = task->perf_user_data.clone_sp + PERF_USER_STACK_BASE_SLACK;
	unsigned long process = READ_ONCE(task->mm->start_stack) + PERF_USER_STACK_BASE_SLACK;
	unsigned long signal = task->sas_ss_sp & mm_untag_mask(task->mm);

	/* This is on_sig_stack(), for any task. */
	if (!(task->sas_ss_flags & SS_AUTODISARM) && sp > signal &&
	    sp - signal <= task->sas_ss_size)
		return signal + task->sas_ss_size;

	return min_not_zero(sp <= thread ? thread : 0, sp <= process ? process : 0);
}

static struct mapping copy_mapping(struct vm_area_struct *vma)
{
	if (!vma)
		return (struct mapping){};

	return (struct mapping){
		.start		= vma->vm_start,
		.end		= vma->vm_end,
		/* Reading device memory can have side effects. */
		.readable	= (vma->vm_flags & (VM_READ | VM_IO | VM_PFNMAP)) == VM_READ,
		.has_guards	= vma->vm_flags & VM_MAYBE_GUARD,
	};
}

/* The mapping at @addr, or all zeros. */
static struct mapping find_mapping(unsigned long addr)
{
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma = lock_vma_under_rcu(mm, addr);
	struct mapping map = {};

	if (vma) {
		map = copy_mapping(vma);
		vma_end_read(vma);
	} else if (!mmap_read_lock_killable(mm)) {
		map = copy_mapping(vma_lookup(mm, addr));
		mmap_read_unlock(mm);
	}

	return map;
}

/* The end of the mapping at @addr, or 0 if that cannot be a stack. */
static unsigned long mapping_end(unsigned long addr)
{
	struct mapping map = find_mapping(addr);

	return map.readable ? map.end : 0;
}

/*
 * The stack that @sp points into. For a stack that the program allocated itself,
 * only the end of the mapping is known.
 */
struct perf_user_stack perf_user_stack_find(unsigned long sp)
{
	struct perf_user_stack stack = { .sp = sp, .size = -EFAULT };
	unsigned long base, first_end, end;

	sp = untagged_addr(sp);
	first_end = mapping_end(sp);
	if (!first_end)
		return stack;

	stack.size = first_end - sp;
	base = perf_user_stack_base(current, sp);
	end = first_end;
	for (int i = 1; base && end && i <= STACK_MAX_MAPPINGS; i++) {
		if (end + PERF_USER_STACK_BASE_SLACK >= base) {
			stack.size = min(base, end) - sp;
			stack.base = base;
			break;
		}
		end = mapping_end(end);
	}

	return stack;
}

/*
 * Whether @stack really goes up to its base. A runtime may take the stacks of
 * both threads and coroutines from one heap, and then the thread's base is just
 * somewhere above. A thread's own mapping ends soon after the base, or else has
 * a guard below it. Stacks whose guards are inside their mappings can be merged.
 */
bool perf_user_stack_is_known(const struct perf_user_stack *stack)
{
	unsigned long thread = current->perf_user_data.clone_sp;
	struct mapping own, guard;

	if (stack->base != thread + PERF_USER_STACK_BASE_SLACK)
		return stack->base;

	own = find_mapping(thread - 1);
	if (own.end <= thread + STACK_MAX_TLS || own.has_guards)
		return true;

	guard = find_mapping(find_mapping(untagged_addr(stack->sp)).start - 1);
	return guard.end && !guard.readable && guard.end - guard.start <= STACK_MAX_GUARD;
}

/* Returns the number of bytes copied, which stops at the first page that cannot be read. */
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
