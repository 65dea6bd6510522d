// SPDX-License-Identifier: GPL-2.0
/*
 * Where the kernel lacks a tracepoint, run its programs from a kprobe instead.
 *
 * Such a program then gets registers instead of the tracepoint's arguments, so it must
 * use the current task. An fentry program would not work, because BTF has no entry for a
 * function that the compiler has renamed.
 */
#include "off-cpu/bpf/probes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/kernel.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <symbol/kallsyms.h>

#include "off-cpu/bpf/refusal.h"
#include "util/debug.h"

#define SECTION_PREFIX	"tp_btf/"

/* The compiler's copies of a function are in one object file, which has less text than this. */
#define MAX_OBJECT_TEXT	SZ_1M

static const struct stand_in {
	const char *tracepoint;
	const char *function;
} stand_ins[] = {
	/* The first function that a task calls after it is switched in, even if it is new. */
	{ "sched_exit_tp",	"finish_task_switch" },
	/* The tracepoint is at the top of this function. */
	{ "sched_prepare_exec",	"begin_new_exec" },
};

static const struct stand_in *find_stand_in(const struct bpf_program *prog)
{
	const char *section = bpf_program__section_name(prog);

	if (!strstarts(section, SECTION_PREFIX))
		return NULL;

	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++) {
		if (!strcmp(section + strlen(SECTION_PREFIX), stand_ins[i].tracepoint))
			return &stand_ins[i];
	}
	return NULL;
}

/* A bare tracepoint is not ABI, so look for its type in BTF and not at the kernel's version. */
static bool has_tracepoint(const struct btf *btf, const char *name)
{
	char type[64];

	scnprintf(type, sizeof(type), "btf_trace_%s", name);
	return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
}

/* Call this before @obj is loaded. libbpf does not attach a program whose type has changed. */
void off_cpu_probes__prepare(struct bpf_object *obj, const struct btf *btf)
{
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, obj) {
		const struct stand_in *stand_in = find_stand_in(prog);

		if (stand_in && !has_tracepoint(btf, stand_in->tracepoint)) {
			bpf_program__set_type(prog, BPF_PROG_TYPE_KPROBE);
			bpf_program__set_expected_attach_type(prog, 0);
		}
	}
}

bool off_cpu_probes__is_probe(const struct bpf_program *prog)
{
	return bpf_program__type(prog) == BPF_PROG_TYPE_KPROBE && find_stand_in(prog);
}

static bool needs_attaching(const struct bpf_program *prog)
{
	return bpf_program__autoload(prog) && off_cpu_probes__is_probe(prog);
}

struct symbol_search {
	/* For each of stand_ins. */
	struct copies {
		bool wanted;
		int nr;
		char symbol[KSYM_NAME_LEN];
	} copies[ARRAY_SIZE(stand_ins)];
	int nr_missing;
	u64 last_found;
	bool lacks_ftrace;
};

/* The name can have a suffix such as ".isra.0". ".cold" and ".part" are only fragments. */
static bool is_copy(const char *name, const char *function)
{
	const char *suffix;

	if (!strstarts(name, function))
		return false;

	suffix = name + strlen(function);
	return (!*suffix || *suffix == '.') && !strstr(suffix, ".cold") && !strstr(suffix, ".part");
}

/* Each line is costly for the kernel to format, so stop once no other copy can follow. */
static int match_symbol(void *arg, const char *name, char type, u64 addr)
{
	struct symbol_search *search = arg;

	if (!kallsyms__is_function(type))
		return 0;

	if (search->lacks_ftrace && !strcmp(name, "kprobe_ftrace_handler"))
		search->lacks_ftrace = false;

	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++) {
		struct copies *copies = &search->copies[i];

		if (copies->wanted && is_copy(name, stand_ins[i].function)) {
			strlcpy(copies->symbol, name, sizeof(copies->symbol));
			search->nr_missing -= !copies->nr++;
			search->last_found = addr;
		}
	}

	if (search->nr_missing || search->lacks_ftrace)
		return !strcmp(name, "_etext");
	return addr - search->last_found > MAX_OBJECT_TEXT;
}

static void find_symbols(const struct bpf_object *obj, struct symbol_search *search)
{
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, obj) {
		if (needs_attaching(prog))
			search->copies[find_stand_in(prog) - stand_ins].wanted = true;
	}

	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++)
		search->nr_missing += search->copies[i].wanted;

#ifdef __x86_64__
	/*
	 * A kprobe's ip is one byte too far. Unless it is in ftrace's nop, that misleads
	 * the unwinder.
	 */
	search->lacks_ftrace = true;
#endif
	if (search->nr_missing)
		kallsyms__parse("/proc/kallsyms", search, match_symbol);
}

static int attach_probe(const struct bpf_program *prog, const struct symbol_search *search,
			struct bpf_link **link, struct off_cpu_refusal *refusal)
{
	const struct stand_in *stand_in = find_stand_in(prog);
	const struct copies *copies = &search->copies[stand_in - stand_ins];
	int err;

	/* A probe on one of several copies would miss the calls of the others. */
	if (copies->nr != 1) {
		off_cpu_refusal__set(refusal,
				     "there is no tracepoint %s, and /proc/kallsyms has %s %s() to probe instead",
				     stand_in->tracepoint, copies->nr ? "more than one" : "no",
				     stand_in->function);
		return -ENOENT;
	}

	if (search->lacks_ftrace)
		pr_warning_once("off-cpu: this kernel has neither %s nor CONFIG_KPROBES_ON_FTRACE, so kernel stacks may end at their first frame.\n",
				stand_in->tracepoint);

	pr_debug("off-cpu: probing %s in the place of %s\n", copies->symbol, stand_in->tracepoint);
	*link = bpf_program__attach_kprobe(prog, /*retprobe=*/false, copies->symbol);
	if (*link)
		return 0;

	err = -errno;
	off_cpu_refusal__set(refusal,
			     "there is no tracepoint %s, and a kprobe on %s() has failed: %m",
			     stand_in->tracepoint, copies->symbol);
	return err;
}

/* @skeleton owns the links. Returns 0, or a negative error with its reason in @refusal. */
int off_cpu_probes__attach(struct bpf_object_skeleton *skeleton, struct off_cpu_refusal *refusal)
{
	struct symbol_search search = {};
	int err = 0;

	find_symbols(*skeleton->obj, &search);
	for (int i = 0; !err && i < skeleton->prog_cnt; i++) {
		const struct bpf_program *prog = *skeleton->progs[i].prog;

		if (needs_attaching(prog))
			err = attach_probe(prog, &search, skeleton->progs[i].link, refusal);
	}
	return err;
}
