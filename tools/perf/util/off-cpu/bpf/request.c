// SPDX-License-Identifier: GPL-2.0
/*
 * A return probe replaces the return address. That would cut the stacks short, and make the
 * program abort when an exception passes. So plain probes go on the instructions that leave the
 * function, and on those of the functions that it jumps to.
 */
#include "off-cpu/bpf/request.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <bpf/libbpf.h>
#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/unaligned.h>
#include <linux/zalloc.h>

#include "../../../../arch/x86/include/asm/insn.h"
#include "util/debug.h"
#include "util/dso.h"
#include "util/env.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/path.h"
#include "util/record.h"
#include "util/symbol.h"
#include "util/thread.h"
#include "util/util.h"
#include "waits/names.h"

#define MAX_FUNCTIONS	32
#define MAX_PROBES	256

enum flow { FLOW_ON, FLOW_JUMPS, FLOW_LEAVES, FLOW_UNKNOWN };

struct search {
	struct off_cpu_request *request;
	char *name;
	/* What comes before the paths of a process in a container. */
	char root[64];
	/* The file at hand. */
	struct dso *dso;
	int fd;
	u16 machine;
	/* Those of that name come first, and then those that they jump to. */
	const struct symbol *functions[MAX_FUNCTIONS];
	int nr;
};

/* These set @length, and for a jump the @distance from the instruction to its target. */
static enum flow decode_x86(const u8 *code, size_t size, int *length, s64 *distance)
{
	struct insn insn;

	if (insn_decode(&insn, code, min_t(size_t, size, MAX_INSN_SIZE), INSN_MODE_64))
		return FLOW_UNKNOWN;

	*length = insn.length;
	*distance = insn.length + insn.immediate.value;
	switch (insn.vex_prefix.nbytes ? 0 : insn.opcode.bytes[0]) {
	case 0x0f:
		return insn.opcode.bytes[1] >> 4 == 8 ? FLOW_JUMPS : FLOW_ON;
	case 0x70 ... 0x7f: case 0xe9: case 0xeb:
		return FLOW_JUMPS;
	case 0xc2: case 0xc3:
		return FLOW_LEAVES;
	case 0xff: /* With the prefix "notrack", an indirect jump is that of a switch. */
		return X86_MODRM_REG(insn.modrm.bytes[0]) == 4 && *code != 0x3e ? FLOW_LEAVES :
										  FLOW_ON;
	default:
		return FLOW_ON;
	}
}

static enum flow decode_arm64(const u8 *code, size_t size, int *length, s64 *distance)
{
	u32 insn = size < sizeof(insn) ? 0 : get_unaligned_le32(code);

	*length = sizeof(insn);
	/* b, b.cond, and then br or ret */
	if (insn >> 26 == 0x05) {
		*distance = sign_extend64(insn & 0x3ffffff, 25) * 4;
		return FLOW_JUMPS;
	}
	if (insn >> 24 == 0x54) {
		*distance = sign_extend64(insn >> 5 & 0x7ffff, 18) * 4;
		return FLOW_JUMPS;
	}
	return (insn & 0xffbffc1f) == 0xd61f0000 ? FLOW_LEAVES : FLOW_ON;
}

static int add_probe(struct off_cpu_request *request, u64 offset, bool is_entry)
{
	if (request->nr == MAX_PROBES)
		return -E2BIG;
	if (realloc_array_as_needed(request->probes, request->room, request->nr, NULL))
		return -ENOMEM;

	request->probes[request->nr++] = (struct off_cpu_request_probe){ offset, is_entry, NULL };
	return 0;
}

/* Returns whether the exits of @function will be found. */
static bool follow(struct search *search, const struct symbol *function)
{
	for (int i = 0; i < search->nr; i++) {
		if (search->functions[i] == function)
			return true;
	}
	if (!function || waits_name__is_stub(function->name) || search->nr == MAX_FUNCTIONS)
		return false;

	search->functions[search->nr++] = function;
	return true;
}

static int add_exits(struct search *search, const struct symbol *function)
{
	size_t size = function->end - function->start;
	u8 *code = malloc(size + 1);
	int err = code ? 0 : -ENOMEM, length = 0;

	if (!err && pread(search->fd, code, size, function->start) != (ssize_t)size)
		err = -EIO;

	for (size_t at = 0; !err && at < size; at += length) {
		u64 offset = function->start + at;
		s64 jump = 0;
		enum flow flow = search->machine == EM_X86_64 ?
				 decode_x86(code + at, size - at, &length, &jump) :
				 decode_arm64(code + at, size - at, &length, &jump);

		if (flow == FLOW_JUMPS &&
		    !follow(search, dso__find_symbol_nocache(search->dso, offset + jump)))
			flow = FLOW_LEAVES;

		if (flow == FLOW_UNKNOWN)
			err = -ENOEXEC;
		else if (flow == FLOW_LEAVES)
			err = add_probe(search->request, offset, /*is_entry=*/false);
	}
	free(code);
	return err;
}

static int add_probes(struct search *search)
{
	int err = search->machine == EM_X86_64 || search->machine == EM_AARCH64 ? 0 : -ENOEXEC;

	for (int i = 0; !err && i < search->nr; i++)
		err = add_probe(search->request, search->functions[i]->start, /*is_entry=*/true);
	for (int i = 0; !err && i < search->nr; i++)
		err = add_exits(search, search->functions[i]);

	if (err == -E2BIG)
		pr_err("--request: %s has more than %d ways out. Name a function that calls it.\n",
		       search->name, MAX_PROBES);
	else if (err)
		pr_err("--request: cannot read the code of %s. It has to be for x86-64 or arm64.\n",
		       search->name);
	return err;
}

/* A stripped Go program has no symbols to tell it by. Returns 0 or -ENOTSUP. */
static int read_header(struct search *search)
{
	Elf *elf = elf_begin(search->fd, PERF_ELF_C_READ_MMAP, NULL);
	GElf_Ehdr ehdr = {};
	GElf_Shdr shdr;
	bool is_go = elf && gelf_getehdr(elf, &ehdr) &&
		     elf_section_by_name(elf, &ehdr, &shdr, ".go.buildinfo", NULL);

	elf_end(elf);
	search->machine = ehdr.e_machine;
	if (is_go)
		pr_err("--request does not work for Go, whose goroutines change stacks and threads in the middle of a call. Leave it out.\n");
	return is_go ? -ENOTSUP : 0;
}

/* This and the following return 0 to go on with the next file, 1 if that is all, or an error. */
static int search_symbols(struct search *search, struct map *map, const char *path)
{
	struct rb_node *node;
	struct symbol *sym;

	if (map__load(map))
		return 0;

	/* A function's cold part is entered by a jump. */
	dso__for_each_symbol(search->dso, sym, node) {
		if (symbol__type(sym) == STT_FUNC && !strstr(sym->name, ".cold") &&
		    waits_name__is(sym->name, search->name))
			follow(search, sym);
	}
	if (!search->nr)
		return 0;

	search->request->path = strdup(path);
	return search->request->path ? add_probes(search) ?: 1 : -ENOMEM;
}

static int search_map(struct map *map, void *arg)
{
	struct search *search = arg;
	char path[PATH_MAX];
	int ret;

	search->dso = map__dso(map);
	if (!search->dso || (*search->root && !(map__prot(map) & PROT_EXEC)))
		return 0;

	scnprintf(path, sizeof(path), "%s%s", search->root, dso__long_name(search->dso));
	search->fd = is_regular_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (search->fd < 0)
		return 0;

	ret = read_header(search) ?: search_symbols(search, map, path);
	close(search->fd);
	return ret;
}

/* As execvp() finds it. */
static char *find_program(const char *name)
{
	char path[PATH_MAX];

	for (const char *dir = strchr(name, '/') ? NULL : getenv("PATH"), *end; dir && *dir;
	     dir = end + !!*end) {
		end = strchrnul(dir, ':');
		scnprintf(path, sizeof(path), "%.*s/%s", (int)(end - dir), dir, name);
		if (!access(path, X_OK))
			return realpath(path, NULL);
	}
	return realpath(name, NULL);
}

static int search_file(struct search *search, const char *file)
{
	char *path = find_program(file);
	struct map *map = path ? dso__new_map(path) : NULL;
	int ret = map ? search_map(map, search) : 0;

	map__put(map);
	free(path);
	return ret;
}

static int search_process(struct search *search, pid_t pid)
{
	struct machine *machine;
	struct thread *thread;
	struct perf_env env;
	int ret = 0;

	scnprintf(search->root, sizeof(search->root), "%s/%d/root", procfs__mountpoint(), pid);
	perf_env__init(&env);
	machine = machine__new_live(&env, /*kernel_maps=*/false, pid);
	thread = machine ? machine__find_thread(machine, pid, pid) : NULL;
	if (thread)
		ret = maps__for_each_map(thread__maps(thread), search_map, search);

	thread__put(thread);
	machine__delete(machine);
	perf_env__exit(&env);
	return ret;
}

int off_cpu_request__find(struct off_cpu_request *request, const struct record_opts *opts)
{
	struct search search = { .request = request, .name = strdup(opts->off_cpu_request) };
	const char *ids = opts->target.pid ?: opts->target.tid;
	char *file = search.name ? strchr(search.name, '@') : NULL;
	int ret = search.name ? 0 : -ENOMEM;

	if (file) {
		*file++ = '\0';
		ret = search_file(&search, file);
	} else if (!ret && !ids && opts->off_cpu_command) {
		ret = search_file(&search, opts->off_cpu_command);
	}
	for (; !file && !ret && ids; ids = strchr(ids, ',') ? strchr(ids, ',') + 1 : NULL)
		ret = search_process(&search, atoi(ids));

	if (!ret)
		pr_err("--request: found no function %s in %s. It needs a symbol, and must not be inlined. For another file, give FUNCTION@FILE.\n",
		       search.name, file ?: "the target");
	free(search.name);
	return ret ? min(ret, 0) : -ENOENT;
}

/* The probes are for all processes, so that they reach the target's children too. */
int off_cpu_request__attach(struct off_cpu_request *request, struct bpf_program *on_entry,
			    struct bpf_program *on_exit)
{
	/* The exits come first, so that no call begins whose end is missed. */
	for (size_t i = request->nr; i--;) {
		struct off_cpu_request_probe *probe = &request->probes[i];

		probe->link = bpf_program__attach_uprobe(probe->is_entry ? on_entry : on_exit,
							 /*retprobe=*/false, /*pid=*/-1,
							 request->path, probe->offset);
		if (!probe->link) {
			pr_err("--request: cannot put a uprobe in %s: %m. That needs CONFIG_UPROBE_EVENTS and CAP_SYS_ADMIN.\n",
			       request->path);
			return -EINVAL;
		}
	}
	return 0;
}

void off_cpu_request__exit(struct off_cpu_request *request)
{
	for (size_t i = 0; i < request->nr; i++)
		bpf_link__destroy(request->probes[i].link);
	zfree(&request->probes);
	zfree(&request->path);
}
