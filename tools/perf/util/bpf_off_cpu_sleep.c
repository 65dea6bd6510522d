// SPDX-License-Identifier: GPL-2.0
/* Set up off-CPU profiling with one sample a sleep, and say what it missed. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/btf.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <symbol/kallsyms.h>

#include "bpf_off_cpu.h"
#include "bpf_skel/off_cpu.skel.h"
#include "callchain.h"
#include "cpumap.h"
#include "debug.h"
#include "evlist.h"
#include "record.h"
#include "util.h"

/* A typical sample, apart from its stack dump. */
#define SAMPLE_SIZE	512

/* A bare tracepoint is no ABI, so go by its type and not by the kernel's version. */
bool off_cpu_sleep__supported(const struct btf *btf)
{
	return btf__find_by_name_kind(btf, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0;
}

static int find_sched_text(void *arg, const char *name, char type __maybe_unused, u64 addr)
{
	struct off_cpu_bpf *skel = arg;

	if (!strcmp(name, "__sched_text_start"))
		skel->bss->sched_text_start = addr;
	else if (!strcmp(name, "__sched_text_end"))
		skel->bss->sched_text_end = addr;

	return skel->bss->sched_text_start && skel->bss->sched_text_end;
}

static u32 dump_size(void)
{
	bool dwarf = callchain_param.enabled && callchain_param.record_mode == CALLCHAIN_DWARF;

	return dwarf ? callchain_param.dump_size : 0;
}

static void prepare_stacks(struct off_cpu_bpf *skel, const struct record_opts *opts)
{
	int max_frames = callchain_param.max_stack ?: sysctl__max_stack();

	skel->bss->max_frames = max(1, min(max_frames, OFF_CPU_MAX_FRAMES));
	skel->bss->walk_kernel_stack = !opts->user_callchains;
	skel->bss->walk_user_stack = !opts->kernel_callchains && !dump_size() && !opts->user_data;

	if (skel->bss->walk_user_stack || opts->user_data)
		skel->bss->open_user_frames = skel->bss->max_frames;
	skel->bss->open_dump_size = dump_size();
	bpf_map__set_max_entries(skel->maps.open_stack, dump_size() / OFF_CPU_STACK_PIECE + 1);

	if (kallsyms__parse("/proc/kallsyms", skel, find_sched_text) <= 0)
		pr_warning("off-cpu: /proc/kallsyms shows no addresses, so BPF's own frames stay on top of each stack. It takes CAP_SYSLOG and kernel.kptr_restrict below 2.\n");
}

/*
 * Sleeps end in bursts, and the usual ring holds only 60 stack dumps. Make room
 * for the longest burst that the budget allows, as far as that is reasonable.
 */
static void prepare_ring(struct record_opts *opts)
{
	u64 burst_ns = OFF_CPU_FREE_DEBT_NS + OFF_CPU_DEBT_STEPS * OFF_CPU_DEBT_STEP_NS;
	u64 burst = burst_ns * opts->off_cpu_rate / NSEC_PER_SEC * (dump_size() + SAMPLE_SIZE);

	record_opts__size_rings(opts, burst, cpu__max_present_cpu().cpu);
}

/* Load the programs and maps of one mode only: the sums take 28 MB. */
void off_cpu_sleep__prepare(struct off_cpu_bpf *skel, struct record_opts *opts)
{
	bool sum = opts->off_cpu_sum;

	bpf_program__set_autoload(skel->progs.on_switch, sum);
	bpf_map__set_autocreate(skel->maps.stacks, sum);
	bpf_map__set_autocreate(skel->maps.off_cpu, sum);
	bpf_map__set_autocreate(skel->maps.tstamp, sum);
	bpf_map__set_autocreate(skel->maps.offcpu_payload, sum);

	bpf_program__set_autoload(skel->progs.on_sleep, !sum);
	bpf_program__set_autoload(skel->progs.on_wakeup, !sum);
	bpf_program__set_autoload(skel->progs.read_clock, !sum);
	bpf_program__set_autoload(skel->progs.find_waits, !sum);
	bpf_program__set_autoload(skel->progs.cut_waits, !sum);
	bpf_map__set_autocreate(skel->maps.open_stack, !sum);
	bpf_map__set_autocreate(skel->maps.sleep_budget, !sum);
	bpf_map__set_autocreate(skel->maps.sleep_buffer, !sum);
	bpf_map__set_autocreate(skel->maps.sleep_stats, !sum);
	bpf_map__set_autocreate(skel->maps.waits, !sum);
	bpf_map__set_autocreate(skel->maps.last_switch, !sum);

	if (sum)
		return;

	skel->rodata->records_preemption = opts->off_cpu_preempt;
	skel->bss->sample_cost_ns = NSEC_PER_SEC / opts->off_cpu_rate;
	prepare_stacks(skel, opts);
	prepare_ring(opts);
}

static int read_stats(struct off_cpu_bpf *skel, struct off_cpu_stats *total)
{
	int nr_cpus = libbpf_num_possible_cpus(), err;
	struct off_cpu_stats *stats;
	u32 key = 0;

	if (nr_cpus < 0)
		return nr_cpus;

	stats = calloc(nr_cpus, sizeof(*stats));
	if (!stats)
		return -ENOMEM;

	err = bpf_map__lookup_elem(skel->maps.sleep_stats, &key, sizeof(key),
				   stats, nr_cpus * sizeof(*stats), 0);
	for (int cpu = 0; !err && cpu < nr_cpus; cpu++) {
		total->sleeps += stats[cpu].sleeps;
		total->skipped_sleeps += stats[cpu].skipped_sleeps;
		total->lost_samples += stats[cpu].lost_samples;
		total->lost_ns += stats[cpu].lost_ns;
		total->stray_samples += stats[cpu].stray_samples;
		total->stray_ns += stats[cpu].stray_ns;
		total->cut_stacks += stats[cpu].cut_stacks;
	}
	free(stats);
	return err;
}

void off_cpu_sleep__report(struct off_cpu_bpf *skel, u64 more_cut_stacks)
{
	struct off_cpu_stats total = { .cut_stacks = more_cut_stacks };

	if (read_stats(skel, &total)) {
		pr_warning("off-cpu: cannot read how many samples were lost.\n");
		return;
	}

	if (total.skipped_sleeps)
		pr_info("off-cpu: sampled %llu of %llu sleeps, so the time of short ones is an estimate. See --off-cpu-rate.\n",
			total.sleeps - total.skipped_sleeps, total.sleeps);
	if (total.lost_samples)
		pr_warning("off-cpu: lost %llu samples, worth %.3f ms, to a full ring. Raise --mmap-pages or lower --off-cpu-rate.\n",
			   total.lost_samples, (double)total.lost_ns / NSEC_PER_MSEC);
	if (total.stray_samples)
		pr_warning("off-cpu: lost %llu samples, worth %.3f ms, on CPUs where the event was not running. Restart perf after bringing a CPU online.\n",
			   total.stray_samples, (double)total.stray_ns / NSEC_PER_MSEC);
	if (skel->bss->untimed_waits)
		pr_warning("off-cpu: the kernel had no memory to time %llu sleeps.\n",
			   (unsigned long long)skel->bss->untimed_waits);
	if (total.cut_stacks)
		pr_warning("off-cpu: %llu stacks reached the limit of %u frames. See --call-graph and kernel.perf_event_max_stack.\n",
			   total.cut_stacks, skel->bss->max_frames);
}
