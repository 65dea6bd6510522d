// SPDX-License-Identifier: GPL-2.0
/* The recorder that takes a sample for each sleep. Only this file sees its skeleton. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

/* The skeleton uses these types. */
#include "off-cpu/bpf_skel/news_data.h"
#include "off-cpu/bpf_skel/sleep_data.h"
#include "off-cpu/bpf_skel/off_cpu_sleep.skel.h"
#include "off-cpu/news.h"
#include "off-cpu/probes.h"
#include "off-cpu/recorder.h"
#include "off-cpu/spill.h"
#include "off-cpu/step-writer.h"
#include "off-cpu/unfinished.h"
#include "off-cpu/window.h"
#include "util/callchain.h"
#include "util/cpumap.h"
#include "util/debug.h"
#include "util/record.h"
#include "util/util.h"

/* A typical sample, apart from its stack dump. */
#define SAMPLE_SIZE	512

/* Each of these sizes holds about 7,000 samples. */
#define SPILL_SIZE		(2 << 20)
#define SPILL_SIZE_WITH_DUMPS	(8 << 20)

/* The rate of steps follows from that of samples. Cap it, as all CPUs share one buffer and lock. */
#define STEPS_PER_SAMPLE	2
#define MAX_STEP_CPUS		8

struct sleep_recorder {
	struct off_cpu_sleep_bpf *skel;
	struct off_cpu_window window;
	struct off_cpu_unfinished unfinished;
	struct off_cpu_spill spill;
	struct off_cpu_step_writer steps;
	struct off_cpu_news news;
};

static void find_sched_text(struct off_cpu_sleep_bpf *skel)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts);

	if (bpf_prog_test_run_opts(bpf_program__fd(skel->progs.find_sched_text), &opts) ||
	    opts.retval)
		pr_warning("off-cpu: the kernel hides its addresses, so BPF's own frames stay on top of each stack. Reading them needs CAP_SYSLOG and kernel.kptr_restrict below 2.\n");
}

static u32 dump_size(void)
{
	bool dwarf = callchain_param.enabled && callchain_param.record_mode == CALLCHAIN_DWARF;

	return dwarf ? callchain_param.dump_size : 0;
}

static void prepare_stacks(struct off_cpu_sleep_bpf *skel, const struct record_opts *opts)
{
	int max_frames = callchain_param.max_stack ?: sysctl__max_stack();
	struct off_cpu_stack_config *stacks = &skel->bss->stacks;

	stacks->max_frames = max(1, min(max_frames, OFF_CPU_MAX_FRAMES));
	stacks->walk_kernel = !opts->user_callchains;
	stacks->walk_spilled = !opts->kernel_callchains && !dump_size();
	stacks->walk_user = stacks->walk_spilled && !opts->user_data;

	if (stacks->walk_user || opts->user_data)
		stacks->unfinished_user_frames = stacks->max_frames;
	stacks->dump_size = dump_size();
	bpf_map__set_max_entries(skel->maps.unfinished_stack,
				 dump_size() / OFF_CPU_STACK_PIECE + 1);

	skel->bss->spill_state.size = dump_size() ? SPILL_SIZE_WITH_DUMPS : SPILL_SIZE;
	bpf_map__set_max_entries(skel->maps.spill, skel->bss->spill_state.size);
}

/*
 * Sleeps end in bursts, and the usual ring holds only 60 stack dumps. Make room
 * for the longest burst that the budget allows, as far as that is reasonable.
 */
static void prepare_rings(struct record_opts *opts, struct evlist *evlist)
{
	u64 burst_ns = OFF_CPU_FREE_DEBT_NS + OFF_CPU_DEBT_STEPS * OFF_CPU_DEBT_STEP_NS;
	u64 burst = burst_ns * opts->off_cpu_rate / NSEC_PER_SEC * (dump_size() + SAMPLE_SIZE);

	record_opts__size_rings(opts, evlist, burst);
}

static bool has_variable(const struct btf *btf, const char *name)
{
	return btf__find_by_name_kind(btf, name, BTF_KIND_VAR) > 0;
}

static bool has_member(const struct btf *btf, const char *structure, const char *name)
{
	int id = btf__find_by_name_kind(btf, structure, BTF_KIND_STRUCT);
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; type && i < (int)btf_vlen(type); i++) {
		if (!strcmp(btf__name_by_offset(btf, btf_members(type)[i].name_off), name))
			return true;
	}
	return false;
}

/* Whether the kernel stops a throttled cgroup's whole queue, and not each task by itself. */
static bool throttles_queues(const struct btf *btf)
{
	return has_member(btf, "cfs_rq", "throttle_count") &&
	       !has_member(btf, "cfs_rq", "throttled_limbo_list");
}

static void prepare_wakers(struct off_cpu_sleep_bpf *skel, const struct record_opts *opts,
			   const struct btf *btf)
{
	struct bpf_program *progs[] = {
		skel->progs.on_waking, skel->progs.on_birth,
		skel->progs.on_timer_entry, skel->progs.on_timer_exit,
		skel->progs.on_softirq_raise, skel->progs.on_softirq_entry, skel->progs.on_packet,
	};

	for (size_t i = 0; i < ARRAY_SIZE(progs); i++)
		bpf_program__set_autoload(progs[i], true);
	bpf_program__set_autoload(skel->progs.on_enqueued, throttles_queues(btf));

	/*
	 * A kernel with this variable counts interrupt disabling in bits 16 to 23 of
	 * preempt_count.
	 */
	skel->rodata->hardirq_mask = has_variable(btf, "local_interrupt_disable_state") ?
				     0x7f000000 : 0x00ff0000;
	skel->rodata->records_wakers = true;
	skel->rodata->page_shift = __builtin_ctz(page_size);
	skel->bss->step_state.rate = (u64)STEPS_PER_SAMPLE * opts->off_cpu_rate *
				     min_t(int, cpu__max_present_cpu().cpu, MAX_STEP_CPUS);
	bpf_map__set_max_entries(skel->maps.steps, OFF_CPU_STEPS_SIZE);
}

static int check_window(int err)
{
	if (err) {
		errno = -err;
		pr_err("off-cpu: failed to account for the sleeping tasks: %m\n");
	}
	return err;
}

static int prepare_window(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;
	struct off_cpu_sleep_bpf *skel = rec->skel;

	rec->window.data = &skel->bss->window;
	rec->window.read_clock = skel->progs.read_clock;
	rec->window.find_waits = skel->progs.find_waits;
	rec->window.read_unfinished = skel->progs.read_unfinished;
	rec->window.take_remainders = skel->progs.take_remainders;
	rec->window.unfinished = &rec->unfinished;
	rec->window.spill = &rec->spill;
	rec->window.ring_reading = &skel->data->ring_reading;
	rec->window.steps = &rec->steps;

	rec->steps.off_cpu = off_cpu;
	rec->steps.window = &rec->window;
	rec->steps.state = &skel->bss->step_state;

	rec->spill.off_cpu = off_cpu;
	rec->spill.window = &rec->window;

	rec->unfinished.off_cpu = off_cpu;
	rec->unfinished.config = &skel->bss->stacks;
	rec->unfinished.wait = &skel->bss->unfinished;

	if (off_cpu->opts->off_cpu_wakers) {
		int err = off_cpu_step_writer__init(&rec->steps, skel->maps.steps) ?:
			  off_cpu_news__init(&rec->news, off_cpu, &skel->bss->news_state);

		if (err)
			return err;
	}

	/* These need locked memory, so set them up before the ring buffers use up the limit. */
	return off_cpu_unfinished__init(&rec->unfinished, skel->maps.unfinished_stack) ?:
	       off_cpu_spill__init(&rec->spill, skel->maps.spill) ?:
	       off_cpu_window__init(&rec->window, off_cpu->opts);
}

static int sleep_prepare(struct off_cpu *off_cpu, const struct btf *btf)
{
	struct sleep_recorder *rec = zalloc(sizeof(*rec));
	struct off_cpu_sleep_bpf *skel = rec ? off_cpu_sleep_bpf__open() : NULL;
	struct record_opts *opts = off_cpu->opts;

	off_cpu->priv = rec;
	if (!skel) {
		pr_err("Failed to open off-cpu BPF skeleton\n");
		return -1;
	}

	rec->skel = skel;
	skel->rodata->records_preemption = opts->off_cpu_preempt;
	skel->rodata->records_names = off_cpu->records_names;
	skel->bss->rate = off_cpu_rate__of(opts->off_cpu_rate);
	prepare_stacks(skel, opts);
	prepare_rings(opts, off_cpu->evlist);

	if (opts->off_cpu_wakers)
		prepare_wakers(skel, opts, btf);
	off_cpu_news__prepare(skel->obj, opts->off_cpu_wakers, off_cpu->records_names);

	bpf_program__set_autoload(skel->progs.keep_sample, off_cpu->shared_clock);

	off_cpu_probes__prepare(skel->obj, btf);
	skel->rodata->switch_in_is_probe = off_cpu_probes__is_probe(skel->progs.on_switch_in);

	if (off_cpu__load(off_cpu, skel->skeleton, &skel->rodata->filters, &skel->bss->marking))
		return -1;

	find_sched_text(skel);
	return check_window(prepare_window(off_cpu));
}

static int sleep_enable(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;

	return check_window(off_cpu_window__start(&rec->window) ?: off_cpu_news__start(&rec->news));
}

static int sleep_disable(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;

	return check_window(off_cpu_window__end(&rec->window));
}

static int sleep_read(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;
	int err = off_cpu_spill__read(&rec->spill) ?: off_cpu_step_writer__read(&rec->steps) ?:
		  off_cpu_news__read(&rec->news);

	rec->skel->data->ring_reading++;
	if (err && !off_cpu->failed) {
		errno = -err;
		pr_err("off-cpu: failed to write what BPF has passed to perf: %m\n");
	}
	return err;
}

static int sleep_drain(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;

	rec->spill.unasked = 0;
	return check_window(off_cpu_window__drain(&rec->window));
}

static int sleep_end_file(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;

	return check_window(off_cpu_news__end_file(&rec->news));
}

static int read_stats(struct bpf_map *map, struct off_cpu_misses *misses)
{
	int nr_cpus = libbpf_num_possible_cpus(), err;
	struct off_cpu_stats *stats;
	u32 key = 0;

	if (nr_cpus < 0)
		return nr_cpus;

	stats = calloc(nr_cpus, sizeof(*stats));
	if (!stats)
		return -ENOMEM;

	err = bpf_map__lookup_elem(map, &key, sizeof(key), stats, nr_cpus * sizeof(*stats), 0);
	for (int cpu = 0; !err && cpu < nr_cpus; cpu++) {
		misses->sleeps += stats[cpu].sleeps;
		misses->of[OFF_CPU_MISS_SKIPPED].count += stats[cpu].skipped_sleeps;
		misses->of[OFF_CPU_MISS_SKIPPED].ns += stats[cpu].skipped_ns;
		misses->of[OFF_CPU_MISS_LOST].count += stats[cpu].lost_samples;
		misses->of[OFF_CPU_MISS_LOST].ns += stats[cpu].lost_ns;
		misses->of[OFF_CPU_MISS_CUT_FRAMES].count += stats[cpu].cut_stacks;
	}
	free(stats);
	return err;
}

static bool sleep_may_be_skipped(struct off_cpu *off_cpu, const struct bpf_program *prog)
{
	struct sleep_recorder *rec = off_cpu->priv;

	/* If on_command() is skipped, on_command_again() does its work. */
	if (prog == rec->skel->progs.on_command)
		return true;

	/*
	 * A hardirq timer can interrupt a softirq timer's hook. It is then just not seen as
	 * a timer.
	 */
	return prog == rec->skel->progs.on_exec || prog == rec->skel->progs.on_exit ||
	       prog == rec->skel->progs.on_outsider_exec ||
	       prog == rec->skel->progs.on_timer_entry || prog == rec->skel->progs.on_timer_exit;
}

static void sleep_read_misses(struct off_cpu *off_cpu, struct off_cpu_misses *misses)
{
	struct sleep_recorder *rec = off_cpu->priv;
	struct off_cpu_sleep_bpf *skel = rec->skel;

	if (read_stats(skel->maps.sleep_stats, misses))
		off_cpu__cannot_read_misses(off_cpu);

	misses->max_frames = skel->bss->stacks.max_frames;
	misses->of[OFF_CPU_MISS_SHORTENED] = rec->spill.shortened;
	misses->of[OFF_CPU_MISS_LOST].count += rec->spill.dropped.count;
	misses->of[OFF_CPU_MISS_LOST].ns += rec->spill.dropped.ns;
	misses->of[OFF_CPU_MISS_STACKLESS_REMAINDER] = rec->spill.stackless;
	misses->of[OFF_CPU_MISS_LOST].count += skel->bss->spill_state.lost_remainders;
	misses->of[OFF_CPU_MISS_LOST].ns += skel->bss->spill_state.lost_ns;
	misses->of[OFF_CPU_MISS_STEP].count += skel->bss->step_state.lost;
	misses->of[OFF_CPU_MISS_WAKER_STACK].count += skel->bss->lost_waker_stacks;
	misses->of[OFF_CPU_MISS_COMMAND].count += skel->bss->news_state.lost_commands;
	misses->of[OFF_CPU_MISS_UNTIMED].count += skel->bss->untimed_waits;
	misses->of[OFF_CPU_MISS_CUT_FRAMES].count += rec->unfinished.cut_chains;
	misses->of[OFF_CPU_MISS_CUT_FRAMES].count += rec->spill.cut_chains;
	misses->of[OFF_CPU_MISS_STACKLESS_UNFINISHED].count += skel->bss->stackless_waits;
	misses->of[OFF_CPU_MISS_CUT_DUMP].count += rec->unfinished.cut_dumps;
}

static void sleep_release(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;

	if (!rec)
		return;

	off_cpu_news__exit(&rec->news);
	off_cpu_step_writer__exit(&rec->steps);
	off_cpu_spill__exit(&rec->spill);
	off_cpu_window__exit(&rec->window);
	off_cpu_unfinished__exit(&rec->unfinished);
	off_cpu_sleep_bpf__destroy(rec->skel);
	free(rec);
}

const struct off_cpu_recorder off_cpu_sleep_recorder = {
	.prepare	= sleep_prepare,
	.enable		= sleep_enable,
	.disable	= sleep_disable,
	.read		= sleep_read,
	.drain		= sleep_drain,
	.end_file	= sleep_end_file,
	.finish		= sleep_read,
	.may_be_skipped	= sleep_may_be_skipped,
	.read_misses	= sleep_read_misses,
	.release	= sleep_release,
};
