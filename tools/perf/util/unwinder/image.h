/* SPDX-License-Identifier: GPL-2.0 */
/* An ELF file in memory. */
#ifndef __PERF_UNWINDER_IMAGE_H
#define __PERF_UNWINDER_IMAGE_H

#include <stdbool.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <linux/types.h>

struct unwinder_evaluator;

struct unwinder_image {
	void *data;
	size_t size;
	Elf *elf;
	/* For .debug_frame. Opening it uncompresses all of the debug information. */
	Dwarf *dwarf;
	struct unwinder_evaluator *evaluator;
};

void unwinder_image__open(struct unwinder_image *image, int fd);
void unwinder_image__close(struct unwinder_image *image);

Elf_Scn *unwinder_image__section(const struct unwinder_image *image, const char *name,
				 GElf_Shdr *shdr);
Dwarf_CFI *unwinder_image__debug_frame(struct unwinder_image *image);
u64 unwinder_image__vaddr(const struct unwinder_image *image, u64 offset);
u64 unwinder_image__bias(const struct unwinder_image *image, u64 start, u64 offset);
const u8 *unwinder_image__bytes(const struct unwinder_image *image, u64 vaddr, size_t *size);
bool unwinder_image__find_export(const struct unwinder_image *image, const char *name,
				 GElf_Sym *found);

#endif /* __PERF_UNWINDER_IMAGE_H */
