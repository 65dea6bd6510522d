// SPDX-License-Identifier: GPL-2.0
/*
 * Where the kernel lacks a tracepoint, run its programs from a kprobe instead.
 *
 * Such a program then gets registers instead of the tracepoint's arguments, so it must
 * use the current task. An fentry program would not work, because BTF has no entry for a
 * function that the compiler has renamed.
 */
#include "off-cpu/probes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <symbol/kallsyms.h>

#include "off-cpu/refusal.h"
#include "util/debug.h"

#define SECTION_PREFIX	"tp_btf/"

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
	return bpf_program__type(prog) == BPF_PROG_TYPE_KPROBE;
}

struct symbol_search {
	const char *function;
	char symbol[KSYM_NAME_LEN];
	int nr_found;
	bool uses_ftrace;
};

/* The name can have a suffix such as ".isra.0". ".cold" and ".part" are only fragments. */
static int match_symbol(void *arg, const char *name, char type, u64 addr __maybe_unused)
{
	struct symbol_search *search = arg;
	const char *suffix;

	if (!strcmp(name, "kprobe_ftrace_handler"))
		search->uses_ftrace = true;

	if (!kallsyms__is_function(type) || !strstarts(name, search->function))
		return 0;

	suffix = name + strlen(search->function);
	if ((*suffix && *suffix != '.') || strstr(suffix, ".cold") || strstr(suffix, ".part"))
		return 0;

	strlcpy(search->symbol, name, sizeof(search->symbol));
	search->nr_found++;
	return 0;
}

static int attach_probe(const struct bpf_program *prog, struct bpf_link **link,
			struct off_cpu_refusal *refusal)
{
	const struct stand_in *stand_in = find_stand_in(prog);
	struct symbol_search search = { .function = stand_in->function };
	int err;

	/* A probe on one of several copies would miss the calls of the others. */
	kallsyms__parse("/proc/kallsyms", &search, match_symbol);
	if (search.nr_found != 1) {
		off_cpu_refusal__set(refusal,
				     "there is no tracepoint %s, and /proc/kallsyms has %s %s() to probe instead",
				     stand_in->tracepoint, search.nr_found ? "more than one" : "no",
				     stand_in->function);
		return -ENOENT;
	}

#ifdef __x86_64__
	/*
	 * A kprobe's ip is one byte too far. Unless it is in ftrace's nop, that misleads
	 * the unwinder.
	 */
	if (!search.uses_ftrace)
		pr_warning_once("off-cpu: this kernel has neither %s nor CONFIG_KPROBES_ON_FTRACE, so kernel stacks may end at their first frame.\n",
				stand_in->tracepoint);
#endif

	pr_debug("off-cpu: probing %s in the place of %s\n", search.symbol, stand_in->tracepoint);
	*link = bpf_program__attach_kprobe(prog, /*retprobe=*/false, search.symbol);
	if (*link)
		return 0;

	err = -errno;
	off_cpu_refusal__set(refusal,
			     "there is no tracepoint %s, and a kprobe on %s() has failed: %m",
			     stand_in->tracepoint, search.symbol);
	return err;
}

/* @skeleton owns the links. Returns 0, or a negative error with its reason in @refusal. */
int off_cpu_probes__attach(struct bpf_object_skeleton *skeleton, struct off_cpu_refusal *refusal)
{
	int err = 0;

	for (int i = 0; !err && i < skeleton->prog_cnt; i++) {
		const struct bpf_program *prog = *skeleton->progs[i].prog;

		if (bpf_program__autoload(prog) && off_cpu_probes__is_probe(prog))
			err = attach_probe(prog, skeleton->progs[i].link, refusal);
	}
	return err;
}
