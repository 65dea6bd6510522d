/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A made-up process for the reader of a runtime. Its memory begins with its ELF file, so that an
 * address is also an offset. Random bytes would get past no pointer, so a fuzzer writes valid
 * structures, and its input then damages their fields.
 */
#ifndef FUZZ_PROCESS_H
#define FUZZ_PROCESS_H

#include "events.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/time64.h>

#include "debug.h"
#include "runtime/runtime.h"
#include "unwinder/go-table.h"
#include "unwinder/image.h"
#include "unwinder/object.h"
#include "unwinder/walk.h"

#define MEMORY_SIZE	65536

enum { SECTION_STRINGS = 1, SECTION_SYMBOLS };

static union {
	u8 bytes[MEMORY_SIZE];
	struct headers {
		Elf64_Ehdr file;
		Elf64_Phdr segment;
		Elf64_Shdr sections[6];
		Elf64_Sym symbols[8];
		char strings[328];
	} elf;
} *memory;

/* The end of what has been written, and the fields in that. */
static u64 used;
static struct field {
	u16 at, size;
} fields[MEMORY_SIZE];
static size_t nr_fields;

static struct runtime_process process;
static struct runtime_names names;
static struct unwinder_image image;
static struct go_table go_table;

/* These take the place of unwinder/object.c, which would want a file for each input. */
struct unwinder_object *dso__unwinder_object(struct dso *dso)
{
	return (void *)&image;
}

const struct unwinder_image *unwinder_object__image(const struct unwinder_object *object)
{
	return &image;
}

const struct go_table *unwinder_object__go_table(struct unwinder_object *object)
{
	return go_table.nr_functions ? &go_table : NULL;
}

static inline u64 get(u64 at)
{
	u64 value;

	memcpy(&value, memory->bytes + at, sizeof(value));
	return value;
}

static inline void put(u64 at, u64 value, size_t size)
{
	memcpy(memory->bytes + at, &value, size);
	fields[nr_fields++] = (struct field){ at, size };
}

/* These add to the end of the memory, and return the address. */
static inline u64 reserve(size_t size)
{
	used += size;
	check(used < MEMORY_SIZE - sizeof(u64));
	return used - size;
}

static inline u64 add(u64 value, size_t size)
{
	put(used, value, size);
	return reserve(size);
}

static inline u64 add_bytes(const void *bytes, size_t size)
{
	memcpy(memory->bytes + used, bytes, size);
	return reserve(size);
}

static inline u64 add_text(const char *text)
{
	return add_bytes(text, strlen(text) + 1);
}

static inline u32 add_elf_name(const char *name)
{
	Elf64_Shdr *strings = &memory->elf.sections[SECTION_STRINGS];

	memcpy(memory->elf.strings + strings->sh_size, name, strlen(name));
	strings->sh_size += strlen(name) + 1;
	return strings->sh_size - strlen(name) - 1;
}

static inline void add_section(const char *name, u32 type, u64 at)
{
	memory->elf.sections[memory->elf.file.e_shnum++] = (Elf64_Shdr){
		.sh_name = add_elf_name(name),
		.sh_type = type,
		.sh_addr = at,
		.sh_offset = at,
		.sh_link = SECTION_STRINGS,
	};
}

static inline void add_export(const char *name, u64 at)
{
	Elf64_Shdr *symbols = &memory->elf.sections[SECTION_SYMBOLS];
	Elf64_Sym *sym = &memory->elf.symbols[symbols->sh_size / sizeof(*sym)];

	sym->st_name = add_elf_name(name);
	sym->st_shndx = SHN_ABS;
	sym->st_value = at;
	symbols->sh_size += sizeof(*sym);
}

/* This empties the cache of the memory, and spares the reader its thread that asks first. */
static inline void next_round(u64 ns, bool is_alive)
{
	process.now += ns;
	process.memory.round++;
	*(is_alive ? &process.memory.answered : &process.memory.silent) = process.memory.round;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	int fd = memfd_create("process", 0);

	check(fd >= 0 && !ftruncate(fd, MEMORY_SIZE));
	memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(memory != MAP_FAILED);
	runtime_memory__init(&process.memory, fd);
	process.names = &names;
	elf_version(EV_CURRENT);
	debug_set_file(fopen("/dev/null", "w"));
	return 0;
}

/* Returns the part of @in that is for damage(). It comes first, so that short inputs have one. */
static inline struct input begin_process(struct input *in)
{
	size_t size = take_byte(in) % 32;
	struct input harm = { in->next, min(size, in->left) };

	in->next += harm.left;
	in->left -= harm.left;

	memset(memory, 0, used);
	used = sizeof(memory->elf);
	nr_fields = 0;
	memory->elf.file = (Elf64_Ehdr){
		.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_machine = EM_X86_64,
		.e_phoff = offsetof(struct headers, segment),
		.e_shoff = offsetof(struct headers, sections),
		.e_phnum = 1,
		.e_shnum = 1,
		.e_shstrndx = SECTION_STRINGS,
	};
	memory->elf.segment = (Elf64_Phdr){ .p_type = PT_LOAD, .p_flags = PF_X };
	add_section("", SHT_STRTAB, offsetof(struct headers, strings));
	add_elf_name("");
	add_section(".dynsym", SHT_DYNSYM, offsetof(struct headers, symbols));

	runtime_names__init(&names);
	process.now = 100 * NSEC_PER_SEC;
	process.found = process.now;
	next_round(NSEC_PER_SEC, /*is_alive=*/true);
	return harm;
}

/* The file has all that has been written so far. */
static inline void end_file(void)
{
	memory->elf.segment.p_filesz = used;
	image.size = used;
}

static inline u16 take_u16(struct input *in)
{
	u16 high = take_byte(in);

	return high << 8 | take_byte(in);
}

static inline void damage(struct input *in)
{
	while (in->left) {
		u8 kind = take_byte(in);
		u16 place = take_u16(in);
		struct field field = fields[place % nr_fields];
		u64 value;

		if (kind >= 0xf0) {
			image.size -= place % image.size;
			memory->elf.segment.p_filesz = image.size;
			continue;
		}
		if (kind >= 0xd0)
			field = (struct field){ place % (used - sizeof(u64)), 1 };
		else if (kind >= 0xb0)
			field = (struct field){ place * 4 % offsetof(struct headers, strings), 4 };

		if (kind % 4 == 0)
			value = take_word(in);
		else if (kind % 4 == 1)
			value = get(fields[take_u16(in) % nr_fields].at);
		else if (kind % 4 == 2)
			value = get(field.at) ^ BIT_ULL(take_byte(in) % (8 * field.size));
		else
			value = get(field.at) + (s8)take_byte(in) * (kind & 4 ? 8 : 1);
		memcpy(memory->bytes + field.at, &value, field.size);
	}
}

/* The file goes into an allocation of just its size, so that a read past it is seen. */
static inline int attach(const struct runtime *runtime, struct runtime_watch *watch)
{
	const u8 *bytes;
	size_t size;
	int err;

	image.data = memcpy(malloc(image.size), memory, image.size);
	image.elf = elf_memory(image.data, image.size);
	if (elf_kind(image.elf) != ELF_K_ELF)
		return -ENOENT;

	bytes = unwinder_image__bytes(&image, unwinder_image__vaddr(&image, image.size / 2), &size);
	check(bytes ? bytes >= (u8 *)image.data && size <= (u8 *)image.data + image.size - bytes :
		      !size);

	go_table = (struct go_table){};
	go_table__init(&go_table, &image);
	err = runtime->attach(&process, dso__unwinder_object(NULL), watch);
	check(!err || err == -ENOENT || err == -ENOTSUP);
	return err;
}

static inline void end_process(const struct runtime *runtime)
{
	if (process.priv)
		runtime->detach(&process);
	runtime_names__exit(&names);
	elf_end(image.elf);
	free(image.data);
	image = (struct unwinder_image){};
}

/* Whether a reader of the recording would find a name for @address. */
static inline bool has_name(u64 address, enum runtime_kind kind)
{
	return address >= runtime_address(kind, 0) && address < runtime_address(kind, names.nr);
}

#endif /* FUZZ_PROCESS_H */
