// SPDX-License-Identifier: GPL-2.0
#include "unwinder/image.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwinder/expression.h"
#include "util/symbol.h"

/* Map and close @fd, as there can be more objects than descriptors. libelf writes to the map. */
void unwinder_image__open(struct unwinder_image *image, int fd)
{
	void *data = MAP_FAILED;
	struct stat st;

	if (fd < 0)
		return;

	if (!fstat(fd, &st))
		data = mmap(NULL, st.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
			    fd, 0);
	close(fd);
	if (data == MAP_FAILED)
		return;

	image->data = data;
	image->size = st.st_size;
	image->elf = elf_memory(data, st.st_size);
	if (elf_kind(image->elf) != ELF_K_ELF) {
		elf_end(image->elf);
		image->elf = NULL;
	}
}

void unwinder_image__close(struct unwinder_image *image)
{
	unwinder_evaluator__delete(image->evaluator);
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	if (image->data)
		munmap(image->data, image->size);
}

Elf_Scn *unwinder_image__section(const struct unwinder_image *image, const char *name,
				 GElf_Shdr *shdr)
{
	GElf_Ehdr ehdr;

	if (!image->elf || !gelf_getehdr(image->elf, &ehdr))
		return NULL;

	return elf_section_by_name(image->elf, &ehdr, shdr, name, /*idx=*/NULL);
}

Dwarf_CFI *unwinder_image__debug_frame(struct unwinder_image *image)
{
	GElf_Shdr shdr;

	if (!image->dwarf && (unwinder_image__section(image, ".debug_frame", &shdr) ||
			      unwinder_image__section(image, ".zdebug_frame", &shdr)))
		image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);

	return image->dwarf ? dwarf_getcfi(image->dwarf) : NULL;
}

/* A segment's address need not be its offset, and with lld and mold it is not. */
u64 unwinder_image__vaddr(const struct unwinder_image *image, u64 offset)
{
	GElf_Phdr phdr;

	for (int i = 0; gelf_getphdr(image->elf, i, &phdr); i++) {
		if (phdr.p_type == PT_LOAD && offset - phdr.p_offset < phdr.p_filesz)
			return offset - phdr.p_offset + phdr.p_vaddr;
	}
	return offset;
}

/* What has been added to the file's addresses, if its code from @offset on is mapped at @start. */
u64 unwinder_image__bias(const struct unwinder_image *image, u64 start, u64 offset)
{
	GElf_Phdr phdr;

	for (int i = 0; gelf_getphdr(image->elf, i, &phdr); i++) {
		if (phdr.p_type == PT_LOAD && (phdr.p_flags & PF_X) &&
		    offset < phdr.p_offset + phdr.p_filesz)
			return start - offset + phdr.p_offset - phdr.p_vaddr;
	}
	return start - offset;
}

/* What is loaded at @vaddr, or NULL. @size gets how much of its segment follows in the file. */
const u8 *unwinder_image__bytes(const struct unwinder_image *image, u64 vaddr, size_t *size)
{
	GElf_Phdr phdr;

	for (int i = 0; gelf_getphdr(image->elf, i, &phdr); i++) {
		u64 at = vaddr - phdr.p_vaddr;

		if (phdr.p_type == PT_LOAD && at < phdr.p_filesz && phdr.p_offset <= image->size &&
		    phdr.p_filesz <= image->size - phdr.p_offset) {
			*size = phdr.p_filesz - at;
			return image->data + phdr.p_offset + at;
		}
	}
	*size = 0;
	return NULL;
}

/* A stripped file still has the symbols that it exports. Returns whether @name is one. */
bool unwinder_image__find_export(const struct unwinder_image *image, const char *name,
				 GElf_Sym *found)
{
	GElf_Shdr shdr;
	Elf_Scn *section = unwinder_image__section(image, ".dynsym", &shdr);
	Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
	Elf_Data *names = symbols ? elf_getdata(elf_getscn(image->elf, shdr.sh_link), NULL) : NULL;
	size_t size = strlen(name) + 1;
	GElf_Sym sym;

	/* This is much faster than the search of the symbols. */
	if (!names || !names->d_buf || !memmem(names->d_buf, names->d_size, name, size))
		return false;

	for (int i = 0; gelf_getsym(symbols, i, &sym); i++) {
		if (sym.st_shndx != SHN_UNDEF && sym.st_name <= names->d_size - size &&
		    !memcmp(names->d_buf + sym.st_name, name, size)) {
			*found = sym;
			return true;
		}
	}
	return false;
}
