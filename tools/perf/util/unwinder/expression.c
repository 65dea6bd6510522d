// SPDX-License-Identifier: GPL-2.0
/*
 * libdw evaluates the expressions of unwind tables only while it unwinds a
 * thread. So each image that needs it gets a Dwfl of its own, at the addresses in
 * the file, with a made-up thread that is unwound by one frame.
 */
#include "unwinder/expression.h"

#include <stdlib.h>

#include <elfutils/libdwfl.h>
#include <elfutils/version.h>
#include <linux/bits.h>
#include <linux/compiler.h>
#include <linux/zalloc.h>

#include "unwinder/image.h"
#include "unwinder/object.h"

/* Older versions of libdw have no way to read the registers of a frame. */
#if _ELFUTILS_PREREQ(0, 188)

#define TID		1

/* Above any address in a file. libdw rounds it up, so it must not be the highest. */
#define MODULE_END	BIT_ULL(62)

struct unwinder_evaluator {
	Dwfl *dwfl;

	/* The step that is being taken. */
	const struct unwinder_arch *arch;
	struct unwinder_regs *regs;
	u64 vaddr;
	unwinder_read_t read;
	void *arg;
	int nr_frames;
};

static int find_elf(Dwfl_Module *mod __maybe_unused, void **userdata,
		    const char *name __maybe_unused, Dwarf_Addr base __maybe_unused,
		    char **file_name __maybe_unused, Elf **elf)
{
	struct unwinder_image *image = *userdata;

	/* This takes a reference, so libdw sees the sections that are uncompressed already. */
	*elf = elf_begin(-1, ELF_C_READ, image->elf);
	return -1;
}

static int find_debuginfo(Dwfl_Module *mod __maybe_unused, void **userdata __maybe_unused,
			  const char *name __maybe_unused, Dwarf_Addr base __maybe_unused,
			  const char *file __maybe_unused, const char *link __maybe_unused,
			  GElf_Word crc __maybe_unused, char **found __maybe_unused)
{
	return -1;
}

static pid_t next_thread(Dwfl *dwfl __maybe_unused, void *evaluator, void **thread_arg)
{
	if (*thread_arg)
		return 0;

	*thread_arg = evaluator;
	return TID;
}

static bool memory_read(Dwfl *dwfl __maybe_unused, Dwarf_Addr addr, Dwarf_Word *result, void *arg)
{
	struct unwinder_evaluator *evaluator = arg;

	return evaluator->read(evaluator->arg, addr, result);
}

static bool set_initial_registers(Dwfl_Thread *thread, void *arg)
{
	struct unwinder_evaluator *evaluator = arg;
	const struct unwinder_regs *regs = evaluator->regs;

	for (int reg = 0; reg < evaluator->arch->ip; reg++) {
		if (regs->valid & BIT_ULL(reg))
			dwfl_thread_state_registers(thread, reg, 1, &regs->value[reg]);
	}

	if (unwinder_arch__has_link_register(evaluator->arch)) {
		dwfl_thread_state_register_pc(thread, evaluator->vaddr);
		return true;
	}

	/* The expression of a PLT uses only the low bits, which are the same in the file. */
	return dwfl_thread_state_registers(thread, evaluator->arch->ip, 1, &evaluator->vaddr);
}

static int take_caller(Dwfl_Frame *frame, void *arg)
{
	struct unwinder_evaluator *evaluator = arg;
	const struct unwinder_arch *arch = evaluator->arch;
	struct unwinder_regs *regs = evaluator->regs;

	if (++evaluator->nr_frames == 1)
		return DWARF_CB_OK;

	regs->valid &= arch->callee_saved;
	for (int reg = 0; reg < arch->nr_regs; reg++) {
		if (!dwfl_frame_reg(frame, reg, &regs->value[reg]))
			regs->valid |= BIT_ULL(reg);
	}
	return DWARF_CB_ABORT;
}

/* Where the first segment begins. A module at that address has no bias. */
static u64 first_vaddr(Elf *elf)
{
	GElf_Phdr phdr;

	for (int i = 0; gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type == PT_LOAD)
			return phdr.p_vaddr & -phdr.p_align;
	}
	return 0;
}

static struct unwinder_evaluator *unwinder_evaluator__new(struct unwinder_image *image)
{
	static const Dwfl_Callbacks files = {
		.find_elf = find_elf,
		.find_debuginfo = find_debuginfo,
	};
	static const Dwfl_Thread_Callbacks threads = {
		.next_thread = next_thread,
		.memory_read = memory_read,
		.set_initial_registers = set_initial_registers,
	};
	struct unwinder_evaluator *evaluator = zalloc(sizeof(*evaluator));
	Dwfl_Module *mod;
	Dwarf_Addr bias;
	void **userdata;

	if (!evaluator)
		return NULL;

	evaluator->dwfl = dwfl_begin(&files);
	mod = evaluator->dwfl ?
	      dwfl_report_module(evaluator->dwfl, "", first_vaddr(image->elf), MODULE_END) : NULL;
	if (mod) {
		dwfl_module_info(mod, &userdata, NULL, NULL, NULL, NULL, NULL, NULL);
		*userdata = image;

		/* Without the file, libdw would guess at the caller by the frame pointer. */
		if (!dwfl_report_end(evaluator->dwfl, NULL, NULL) &&
		    dwfl_module_getelf(mod, &bias) && !bias &&
		    dwfl_attach_state(evaluator->dwfl, image->elf, TID, &threads, evaluator))
			return evaluator;
	}

	unwinder_evaluator__delete(evaluator);
	return NULL;
}

void unwinder_evaluator__delete(struct unwinder_evaluator *evaluator)
{
	if (evaluator)
		dwfl_end(evaluator->dwfl);
	free(evaluator);
}

/* Replace @regs with those of the caller, and return true. */
bool unwinder_rule__evaluate(const struct unwinder_rule *rule, const struct unwinder_arch *arch,
			     struct unwinder_regs *regs, unwinder_read_t read, void *arg)
{
	struct unwinder_evaluator *evaluator;

	if (!rule->image->evaluator)
		rule->image->evaluator = unwinder_evaluator__new(rule->image);

	evaluator = rule->image->evaluator;
	if (!evaluator)
		return false;

	*evaluator = (struct unwinder_evaluator){
		.dwfl = evaluator->dwfl,
		.arch = arch,
		.regs = regs,
		.vaddr = rule->vaddr,
		.read = read,
		.arg = arg,
	};
	dwfl_getthread_frames(evaluator->dwfl, TID, take_caller, evaluator);
	return evaluator->nr_frames == 2 && (regs->valid & BIT_ULL(arch->ra)) &&
	       (regs->valid & BIT_ULL(arch->sp));
}

#else

void unwinder_evaluator__delete(struct unwinder_evaluator *evaluator __maybe_unused)
{
}

bool unwinder_rule__evaluate(const struct unwinder_rule *rule __maybe_unused,
			     const struct unwinder_arch *arch __maybe_unused,
			     struct unwinder_regs *regs __maybe_unused,
			     unwinder_read_t read __maybe_unused, void *arg __maybe_unused)
{
	return false;
}

#endif

bool unwinder_evaluator__supported(void)
{
	return _ELFUTILS_PREREQ(0, 188);
}
