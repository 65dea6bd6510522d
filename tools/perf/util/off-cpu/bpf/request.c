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

/* Where an instruction leads. A switch jumps through a table, to some place in its function. */
enum flow { FLOW_ON, FLOW_ADDS, FLOW_BRANCHES, FLOW_JUMPS, FLOW_SWITCH, FLOW_LEAVES, FLOW_UNKNOWN };

/* The decoders are called for each instruction in turn. */
struct decoded {
	enum flow flow;
	int length;
	/* From the instruction to its target. */
	s64 distance;
};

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

/* A table has offsets, which are added just before, or it is indexed by the jump itself. */
static enum flow flow_of_x86(const struct insn *insn, enum flow last)
{
	switch (insn->vex_prefix.nbytes ? 0 : insn->opcode.bytes[0]) {
	case 0x01:
		return FLOW_ADDS;
	case 0x0f:
		return insn->opcode.bytes[1] >> 4 == 8 ? FLOW_BRANCHES : FLOW_ON;
	case 0x70 ... 0x7f:
		return FLOW_BRANCHES;
	case 0xe9: case 0xeb:
		return FLOW_JUMPS;
	case 0xc2: case 0xc3:
		return FLOW_LEAVES;
	case 0xff:
		if (X86_MODRM_REG(insn->modrm.bytes[0]) != 4)
			return FLOW_ON;
		return last == FLOW_ADDS || insn->prefixes.nbytes ||
		       (insn->sib.nbytes && X86_SIB_SCALE(insn->sib.bytes[0]) == 3) ? FLOW_SWITCH :
										      FLOW_LEAVES;
	default:
		return FLOW_ON;
	}
}

static void decode_x86(struct decoded *next, const u8 *code, size_t size)
{
	struct insn insn;

	if (insn_decode(&insn, code, min_t(size_t, size, MAX_INSN_SIZE), INSN_MODE_64))
		next->flow = FLOW_UNKNOWN;
	else
		*next = (struct decoded){
			flow_of_x86(&insn, next->flow), insn.length,
			insn.length + insn.immediate.value
		};
}

static void decode_arm64(struct decoded *next, const u8 *code, size_t size)
{
	u32 insn = size < sizeof(insn) ? 0 : get_unaligned_le32(code);
	enum flow last = next->flow;

	*next = (struct decoded){ FLOW_BRANCHES, sizeof(insn), sign_extend64(insn >> 5, 18) * 4 };
	if (insn >> 26 == 0x05) /* b */
		*next = (struct decoded){ FLOW_JUMPS, sizeof(insn), sign_extend64(insn, 25) * 4 };
	else if ((insn >> 25 & 0x3f) == 0x1b) /* tbz, tbnz */
		next->distance = sign_extend64(insn >> 5, 13) * 4;
	else if ((insn & 0xfffffc1f) == 0xd61f0000) /* br */
		next->flow = last == FLOW_ADDS ? FLOW_SWITCH : FLOW_LEAVES;
	else if ((insn & 0xfffffc1f) == 0xd65f0000) /* ret */
		next->flow = FLOW_LEAVES;
	else if (insn >> 24 != 0x54 && (insn >> 25 & 0x3f) != 0x1a) /* b.cond, cbz, cbnz */
		next->flow = insn >> 24 == 0x8b ? FLOW_ADDS : FLOW_ON;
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

/* Returns whether the exits of the function that has @offset will be found. */
static bool follow(struct search *search, u64 offset)
{
	const struct symbol *function = dso__find_symbol_nocache(search->dso, offset);

	for (int i = 0; i < search->nr; i++) {
		if (search->functions[i] == function)
			return true;
	}
	if (!function || strstr(function->name, "@plt") || search->nr == MAX_FUNCTIONS)
		return false;

	search->functions[search->nr++] = function;
	return true;
}

/* Stop where no jump leads further. Assembly may have data there, which a probe would change. */
static int add_exits(struct search *search, const struct symbol *function)
{
	size_t size = function->end - function->start, reached = 0;
	struct decoded next = { .flow = FLOW_ON };
	u8 *code = malloc(size + 1);
	int err = code ? 0 : -ENOMEM;

	if (!err && pread(search->fd, code, size, function->start) != (ssize_t)size)
		err = -EIO;

	for (size_t at = 0; !err && at < size; at += next.length) {
		u64 offset = function->start + at;
		bool is_followed = true;

		if (next.flow >= FLOW_JUMPS && at > reached)
			break;

		if (search->machine == EM_X86_64)
			decode_x86(&next, code + at, size - at);
		else
			decode_arm64(&next, code + at, size - at);

		if (next.flow == FLOW_SWITCH) {
			reached = size;
		} else if (next.flow == FLOW_BRANCHES || next.flow == FLOW_JUMPS) {
			is_followed = follow(search, offset + next.distance);
			if (at + next.distance < size)
				reached = max_t(size_t, reached, at + next.distance);
		}

		if (next.flow == FLOW_UNKNOWN)
			err = -ENOEXEC;
		else if (next.flow == FLOW_LEAVES || (next.flow == FLOW_JUMPS && !is_followed))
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
			follow(search, sym->start);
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
