// SPDX-License-Identifier: GPL-2.0
/* The recorder that takes a sample for each sleep. Only this file sees its skeleton. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <api/fs/fs.h>
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <internal/lib.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

/* The skeleton uses these types. */
#include "off-cpu/bpf/bpf_skel/news_data.h"
#include "off-cpu/bpf/bpf_skel/sleep_data.h"
#include "off-cpu/bpf/bpf_skel/off_cpu_sleep.skel.h"
#include "off-cpu/bpf/check.h"
#include "off-cpu/bpf/clock.h"
#include "off-cpu/bpf/news.h"
#include "off-cpu/bpf/probes.h"
#include "off-cpu/bpf/request.h"
#include "off-cpu/bpf/spill.h"
#include "off-cpu/bpf/step-writer.h"
#include "off-cpu/bpf/unfinished.h"
#include "off-cpu/bpf/window.h"
#include "off-cpu/recorder.h"
#include "off-cpu/taper.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/evlist.h"
#include "util/record.h"
#include "util/util.h"

/* A typical sample, apart from its stack dump. */
#define SAMPLE_SIZE	512

/* Each of these sizes holds about 7,000 samples. */
#define SPILL_SIZE		(2 << 20)
#define SPILL_SIZE_WITH_DUMPS	(8 << 20)

struct sleep_recorder {
	struct off_cpu_sleep_bpf *skel;
	/* See load_reader(). */
	struct off_cpu_sleep_bpf *late_skel;
	struct off_cpu_clocks clocks;
	struct off_cpu_window window;
	struct off_cpu_unfinished unfinished;
	struct off_cpu_spill spill;
	struct off_cpu_step_writer steps;
	struct off_cpu_news news;
	struct off_cpu_taper taper;
	struct off_cpu_request request;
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

/*
 * Whether a card's packets can come without a device's interrupt: by RPS or RFS, by the timer that
 * defers interrupts, or from Hyper-V. A setting that is off has only zeros.
 */
static bool has_quiet_packets(void)
{
	static const char * const settings[] = { "queues/rx-*/rps_*", "gro_flush_timeout" };
	char pattern[PATH_MAX];
	glob_t files = {};
	bool found;

	scnprintf(pattern, sizeof(pattern), "%s/bus/vmbus/drivers/hv_netvsc", sysfs__mountpoint());
	found = !access(pattern, F_OK);

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		scnprintf(pattern, sizeof(pattern), "%s/class/net/*/device/net/*/%s",
			  sysfs__mountpoint(), settings[i]);
		glob(pattern, GLOB_NOSORT | (i ? GLOB_APPEND : 0), /*errfunc=*/NULL, &files);
	}
	for (size_t i = 0; !found && i < files.gl_pathc; i++) {
		size_t size;
		char *text;

		if (filename__read_str(files.gl_pathv[i], &text, &size))
			continue;
		found = strpbrk(text, "123456789abcdef");
		free(text);
	}
	globfree(&files);
	return found;
}

static void prepare_wakers(struct off_cpu_sleep_bpf *skel, const struct record_opts *opts,
			   const struct btf *btf)
{
	struct bpf_program *progs[] = {
		skel->progs.on_waking, skel->progs.on_birth,
		skel->progs.on_hrtimer_entry, skel->progs.on_hrtimer_exit,
		skel->progs.on_timer_entry, skel->progs.on_timer_exit,
		skel->progs.on_softirq_raise, skel->progs.on_interrupt,
	};

	for (size_t i = 0; i < ARRAY_SIZE(progs); i++)
		bpf_program__set_autoload(progs[i], true);
	bpf_program__set_autoload(skel->progs.on_enqueued, throttles_queues(btf));
	bpf_program__set_autoload(skel->progs.on_packet, has_quiet_packets());

	/*
	 * A kernel with this variable counts interrupt disabling in bits 16 to 23 of
	 * preempt_count.
	 */
	skel->rodata->hardirq_mask = has_variable(btf, "local_interrupt_disable_state") ?
				     0x7f000000 : 0x00ff0000;
	skel->rodata->records_wakers = true;
	skel->rodata->records_rounds = opts->off_cpu_rounds;
	skel->rodata->spares_wakers = opts->off_cpu_needed_wakers;
	skel->bss->step_state.rate = off_cpu__step_rate(opts);
	bpf_map__set_max_entries(skel->maps.steps, OFF_CPU_STEPS_SIZE);
}

static void prepare_captures(struct off_cpu *off_cpu, struct off_cpu_sleep_bpf *skel)
{
	bool wanted = off_cpu->opts->off_cpu_captures;
	struct evsel *evsel;

	skel->rodata->captures_frames = wanted;
	bpf_map__set_autocreate(skel->maps.capture_space, wanted);
	bpf_map__set_autocreate(skel->maps.watched, wanted);
	bpf_map__set_autocreate(skel->maps.sent_code, wanted);

	evlist__for_each_entry(off_cpu->evlist, evsel) {
		if (off_cpu__needs_capture(off_cpu, evsel))
			bpf_program__set_autoload(skel->progs.capture_sample, true);
	}
}

static int sleep_watch(void *off_cpu, const struct runtime_watch_key *key,
		       const struct runtime_watch *watch)
{
	struct sleep_recorder *rec = ((struct off_cpu *)off_cpu)->priv;

	WRITE_ONCE(rec->skel->bss->has_watched, true);
	return bpf_map__update_elem(rec->skel->maps.watched, key, sizeof(*key), watch,
				    sizeof(*watch), BPF_ANY);
}

static int check_window(int err)
{
	if (err) {
		errno = -err;
		pr_err("off-cpu: failed to account for the sleeping tasks: %m\n");
	}
	return err;
}

/* Load read_unfinished() alone, on the first skeleton's maps. Returns 0 or a negative error. */
static int load_late_skeleton(struct sleep_recorder *rec, bool records_names)
{
	struct off_cpu_sleep_bpf *skel = off_cpu_sleep_bpf__open();
	struct bpf_map *map, *first = NULL;
	struct bpf_program *prog;
	int err = 0;

	if (!skel)
		return -errno;

	off_cpu_sleep_bpf__destroy(rec->late_skel);
	rec->late_skel = skel;
	*skel->rodata = *rec->skel->rodata;
	skel->rodata->records_names = records_names;

	bpf_object__for_each_program(prog, skel->obj)
		bpf_program__set_autoload(prog, prog == skel->progs.read_unfinished);

	bpf_object__for_each_map(map, skel->obj) {
		first = bpf_object__next_map(rec->skel->obj, first);
		if (!bpf_map__autocreate(first))
			bpf_map__set_autocreate(map, false);
		else if (!err && map != skel->maps.rodata)
			err = bpf_map__reuse_fd(map, bpf_map__fd(first));
	}
	return err ?: bpf_object__load(skel->obj);
}

/*
 * To verify read_unfinished() takes as long as all the other programs together. Most commands
 * leave no task behind, so for a command it is loaded only when there is one.
 */
static int load_reader(struct off_cpu_window *window)
{
	struct sleep_recorder *rec = container_of(window, struct sleep_recorder, window);
	struct off_cpu_refusal refusal;
	int err;

	off_cpu_refusal__listen(&refusal);
	err = load_late_skeleton(rec, rec->skel->rodata->records_names);
	if (err && rec->skel->rodata->records_names && !load_late_skeleton(rec, false)) {
		pr_warning("off-cpu: the unfinished waits have no objects or owners, as the kernel refused a BPF program: %s.\n",
			   refusal.reason);
		err = 0;
	}
	off_cpu_refusal__stop(&refusal, err);

	if (err)
		off_cpu__explain_load_error(&refusal);
	else
		window->read_unfinished = rec->late_skel->progs.read_unfinished;
	return err;
}

static int prepare_window(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;
	struct off_cpu_sleep_bpf *skel = rec->skel;

	rec->clocks.read_clock = skel->progs.read_clock;
	rec->clocks.reading = &skel->bss->window.clock;

	rec->window.data = &skel->bss->window;
	rec->window.clocks = &rec->clocks;
	rec->window.find_waits = skel->progs.find_waits;
	if (bpf_program__autoload(skel->progs.read_unfinished))
		rec->window.read_unfinished = skel->progs.read_unfinished;
	rec->window.find_unfinished = skel->progs.find_unfinished;
	rec->window.load = load_reader;
	rec->window.take_remainders = skel->progs.take_remainders;
	rec->window.unfinished = &rec->unfinished;
	rec->window.spill = &rec->spill;
	rec->window.ring_reading = &skel->data->ring_reading;
	rec->window.steps = &rec->steps;

	rec->steps.off_cpu = off_cpu;
	rec->steps.clocks = &rec->clocks;
	rec->steps.state = &skel->bss->step_state;

	rec->spill.off_cpu = off_cpu;
	rec->spill.clocks = &rec->clocks;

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
	       off_cpu_clocks__init(&rec->clocks, off_cpu->opts);
}

static int sleep_prepare(struct off_cpu *off_cpu, const struct btf *btf)
{
	struct sleep_recorder *rec = zalloc(sizeof(*rec));
	struct off_cpu_sleep_bpf *skel = rec ? off_cpu_sleep_bpf__open() : NULL;
	struct record_opts *opts = off_cpu->opts;
	bool loads_late = target__none(&opts->target) && opts->ctl_fd < 0;

	off_cpu->priv = rec;
	if (!skel) {
		pr_err("Failed to open off-cpu BPF skeleton\n");
		return -1;
	}

	rec->skel = skel;
	skel->rodata->filters.own_pid = getpid();
	skel->rodata->records_preemption = opts->off_cpu_preempt;
	skel->rodata->sample_rate = opts->off_cpu_rate;
	skel->rodata->tapers = opts->off_cpu_taper;
	skel->rodata->records_names = off_cpu->records_names;
	skel->rodata->page_shift = __builtin_ctz(page_size);
	prepare_stacks(skel, opts);
	prepare_captures(off_cpu, skel);
	prepare_rings(opts, off_cpu->evlist);

	if (opts->off_cpu_wakers)
		prepare_wakers(skel, opts, btf);
	off_cpu_news__prepare(skel->obj, opts->off_cpu_wakers, off_cpu->records_names);

	bpf_program__set_autoload(skel->progs.read_unfinished, !loads_late);
	bpf_program__set_autoload(skel->progs.find_unfinished, loads_late);
	bpf_program__set_autoload(skel->progs.keep_sample, off_cpu->shared_clock);

	if (opts->off_cpu_request && opts->off_cpu_wakers) {
		if (off_cpu_request__find(&rec->request, opts))
			return -1;
		bpf_program__set_autoload(skel->progs.on_call, true);
		bpf_program__set_autoload(skel->progs.on_return, true);
	}

	off_cpu_probes__prepare(skel->obj, btf);

	if (off_cpu__load(off_cpu, skel->skeleton, &skel->rodata->filters, &skel->bss->marking) ||
	    off_cpu_request__attach(&rec->request, skel->progs.on_call, skel->progs.on_return))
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

static int taper_clock(struct off_cpu *off_cpu)
{
	const struct off_cpu_writer *writer = &off_cpu->writer;
	struct sleep_recorder *rec = off_cpu->priv;
	u64 period, now;
	int err;

	if (!off_cpu->opts->off_cpu_taper || !off_cpu->shared_clock || !writer->set_period ||
	    !off_cpu->enabled)
		return 0;

	period = off_cpu_taper__update(&rec->taper, off_cpu->shared_clock,
				       READ_ONCE(rec->skel->bss->kept_samples));
	if (!period)
		return 0;

	err = off_cpu_clocks__read_events(&rec->clocks, &now);
	if (!err)
		writer->set_period(writer->arg, off_cpu->shared_clock, now, period);
	return err;
}

static int sleep_read(struct off_cpu *off_cpu)
{
	struct sleep_recorder *rec = off_cpu->priv;
	int err = off_cpu_spill__read(&rec->spill) ?: off_cpu_step_writer__read(&rec->steps) ?:
		  off_cpu_news__read(&rec->news) ?: taper_clock(off_cpu);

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
	       prog == rec->skel->progs.on_hrtimer_entry ||
	       prog == rec->skel->progs.on_hrtimer_exit;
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

	off_cpu_request__exit(&rec->request);
	off_cpu_news__exit(&rec->news);
	off_cpu_step_writer__exit(&rec->steps);
	off_cpu_spill__exit(&rec->spill);
	off_cpu_clocks__exit(&rec->clocks);
	off_cpu_unfinished__exit(&rec->unfinished);
	off_cpu_sleep_bpf__destroy(rec->late_skel);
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
	.watch		= sleep_watch,
	.may_be_skipped	= sleep_may_be_skipped,
	.read_misses	= sleep_read_misses,
	.release	= sleep_release,
};
