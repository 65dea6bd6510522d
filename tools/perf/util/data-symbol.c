// SPDX-License-Identifier: GPL-2.0
/*
 * Find the variable at an address, using only the code mappings. Data mappings are
 * recorded only with -d, and even then most of .bss is anonymous memory. But the
 * segments of a file are loaded at fixed distances from each other, so the address
 * of its code gives the address of its data.
 */
#include "data-symbol.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/kernel.h>
#include <linux/zalloc.h>

#ifdef HAVE_LIBELF_SUPPORT
#include <gelf.h>
#endif

#include "dso-open.h"
#include "dso.h"
#include "map.h"
#include "maps.h"
#include "symbol.h"
#include "thread.h"

#define MAX_SEGMENTS	16

struct dso_segment {
	u64 addr;
	u64 offset;
	u64 size;
	u32 flags;
};

struct dso_segments {
	unsigned int nr;
	struct dso_segment of[MAX_SEGMENTS];
};

#ifdef HAVE_LIBELF_SUPPORT
static void read_segments(struct dso_segments *segments, int fd)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	GElf_Phdr phdr;

	for (int i = 0; segments->nr < MAX_SEGMENTS && gelf_getphdr(elf, i, &phdr); i++) {
		if (phdr.p_type != PT_LOAD)
			continue;

		segments->of[segments->nr++] = (struct dso_segment){
			phdr.p_vaddr, phdr.p_offset, phdr.p_memsz, phdr.p_flags,
		};
	}
	elf_end(elf);
}
#else
#define read_segments(...)	do { } while (0)
#endif

static const struct dso_segments *dso__segments(struct dso *dso)
{
	struct dso_segments **segments = &RC_CHK_ACCESS(dso)->segments;
	int fd;

	if (*segments)
		return *segments;

	*segments = zalloc(sizeof(**segments));
	fd = *segments ? dso__open_as_mapped(dso) : -1;
	if (fd >= 0) {
		read_segments(*segments, fd);
		close(fd);
	}
	return *segments;
}

struct search {
	u64 addr;
	struct map *code;
};

/* The maps come in the order of their addresses. */
static int note_code_below(struct map *map, void *arg)
{
	struct search *search = arg;

	if (map__start(map) > search->addr)
		return 1;

	if (map__prot(map) & PROT_EXEC) {
		map__put(search->code);
		search->code = map__get(map);
	}
	return 0;
}

/* Turn @addr into a file offset, which is how perf addresses symbols. .bss is past the end. */
static bool data_offset(struct map *code, u64 addr, u64 *offset)
{
	const struct dso_segments *segments = dso__segments(map__dso(code));
	const struct dso_segment *text = NULL;
	u64 pgoff = map__pgoff(code);

	for (unsigned int i = 0; segments && i < segments->nr; i++) {
		const struct dso_segment *segment = &segments->of[i];

		if ((segment->flags & PF_X) && pgoff + map__size(code) > segment->offset &&
		    pgoff < segment->offset + segment->size)
			text = segment;
	}
	if (!text)
		return false;

	addr += text->addr - text->offset + pgoff - map__start(code);
	for (unsigned int i = 0; i < segments->nr; i++) {
		const struct dso_segment *segment = &segments->of[i];

		if ((segment->flags & PF_W) && addr - segment->addr < segment->size) {
			*offset = addr - segment->addr + segment->offset;
			return true;
		}
	}
	return false;
}

/* Returns the writable variable that contains @addr, or NULL. @offset gets the offset in it. */
struct symbol *thread__find_variable(struct thread *thread, u64 addr, u64 *offset)
{
	struct search search = { .addr = addr };
	struct symbol *sym = NULL;
	u64 at;

	if (thread__maps(thread))
		maps__for_each_map(thread__maps(thread), note_code_below, &search);

	if (search.code && map__dso(search.code) && data_offset(search.code, addr, &at))
		sym = map__find_symbol(search.code, at);
	map__put(search.code);

	/* A label has no size of its own, and reaches up to the next symbol. */
	if (!sym || symbol__type(sym) != STT_OBJECT)
		return NULL;

	*offset = at - sym->start;
	return sym;
}
