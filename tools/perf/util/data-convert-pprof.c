// SPDX-License-Identifier: GPL-2.0
/* perf data convert --to-pprof: give the samples of a session to the writer in pprof.c. */
#include "data-convert.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/time64.h>

#include "addr_location.h"
#include "build-id.h"
#include "callchain.h"
#include "debug.h"
#include "dso.h"
#include "env.h"
#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "header.h"
#include "map.h"
#include "off-cpu/format/payload.h"
#include "off-cpu/read/sample.h"
#include "off_cpu.h"
#include "output-file.h"
#include "pprof.h"
#include "session.h"
#include "srcline.h"
#include "symbol.h"
#include "thread.h"
#include "time-utils.h"
#include "tool.h"
#include "waits/pool.h"

/* The summed samples of --off-cpu-thresh have this timestamp or a later one. */
#define SUMMED_TIME	(~0ULL << 32)

/* A map that has been seen. Processes that map a file at the same address share one. */
struct known_map {
	struct {
		u64 dso, start, end, pgoff;
	} key;
	u64 id;
	/* The number of frames in this map. Counted only for programs, not libraries. */
	u64 program_frames;
	bool is_program;
};

struct known_event {
	const struct evsel *evsel;
	/* The sample type, or 0 if the event measures nothing. */
	u64 type;
	/* If not 0, the value of each sample, used instead of its period. */
	u64 weight;
};

struct convert_pprof {
	struct perf_tool tool;
	struct pprof *pprof;
	struct waits_pool maps, events;
	struct pprof_sample *sample;
	struct pprof_line lines[MAX_INLINE_NEST];
	struct perf_time_interval *ranges;
	int nr_ranges;

	u64 cpu_type, off_cpu_type, default_type;
	u64 first_time, last_time;
	u64 nr_samples, nr_skipped;
	/* The total off-CPU time, and the part of it that stands for skipped waits. */
	u64 off_cpu_ns, estimated_ns;
};

enum cpu_measure {
	NO_CPU_TIME,
	/* When cycles are sampled at a frequency, each sample is about the same time. */
	CPU_CYCLES,
	CPU_CLOCK,
};

static enum cpu_measure cpu_measure(struct evsel *evsel)
{
	const char *name = evsel__name(evsel);

	if (evsel__is_clock(evsel))
		return CPU_CLOCK;
	if (!evsel->core.attr.freq || !evsel->core.attr.sample_freq)
		return NO_CPU_TIME;

	return evsel__match(evsel, HARDWARE, HW_CPU_CYCLES) || !strcmp(name, "cycles") ||
	       strstarts(name, "cycles:") || strstr(name, "/cycles/") ? CPU_CYCLES : NO_CPU_TIME;
}

/* Whether two events count the same time, which takes the same PMU and a common CPU mode. */
static bool overlap(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
	return a->type == b->type &&
	       a->config >> PERF_PMU_TYPE_SHIFT == b->config >> PERF_PMU_TYPE_SHIFT &&
	       ((!a->exclude_user && !b->exclude_user) ||
		(!a->exclude_kernel && !b->exclude_kernel));
}

/* Whether @evsel supplies the "cpu" type. Prefer clocks to cycles, and count no time twice. */
static bool gives_cpu_time(struct evsel *evsel)
{
	enum cpu_measure measure = cpu_measure(evsel);
	struct evsel *other;

	evlist__for_each_entry(evsel->evlist, other) {
		if (cpu_measure(other) > measure)
			return false;
		if (cpu_measure(other) == measure && other->core.idx < evsel->core.idx &&
		    overlap(&other->core.attr, &evsel->core.attr))
			return false;
	}
	return measure != NO_CPU_TIME;
}

static const struct known_event *findnew_event(struct convert_pprof *c, struct evsel *evsel)
{
	struct known_event *known = waits_pool__find(&c->events, &evsel, sizeof(evsel));

	if (known)
		return known;

	known = waits_pool__findnew(&c->events, &evsel, sizeof(evsel), sizeof(*known));
	if (!known || evsel__is_off_cpu_waker(evsel))
		return known;

	if (evsel__name_is(evsel, OFFCPU_EVENT)) {
		known->type = c->off_cpu_type;
	} else if (!gives_cpu_time(evsel)) {
		known->type = pprof__sample_type(c->pprof, evsel__name(evsel),
						 evsel__is_clock(evsel) ? "nanoseconds" : "count");
	} else {
		known->type = c->cpu_type;
		if (cpu_measure(evsel) == CPU_CYCLES) {
			known->weight = NSEC_PER_SEC / evsel->core.attr.sample_freq;
			pprof__add_comment(c->pprof,
					   "cpu is estimated from the frequency of cycles.");
		}
	}

	if (!c->default_type || known->type == c->off_cpu_type ||
	    (known->type == c->cpu_type && c->default_type != c->off_cpu_type))
		c->default_type = known->type;
	return known;
}

static struct known_map *findnew_map(struct convert_pprof *c, struct map *map)
{
	struct dso *dso = map__dso(map);
	struct known_map *known, wanted = {
		.key = { (uintptr_t)RC_CHK_ACCESS(dso), map__start(map), map__end(map),
			 map__pgoff(map) },
	};
	char build_id[SBUILD_ID_SIZE] = "";
	const char *name;

	known = waits_pool__findnew(&c->maps, &wanted.key, sizeof(wanted.key), sizeof(*known));
	if (!known || known->id)
		return known;

	if (dso__has_build_id(dso))
		build_id__snprintf(dso__bid(dso), build_id, sizeof(build_id));

	/* The kernel's long name is just the path where its symbols were found. */
	name = dso__kernel(dso) && !dso__is_kmod(dso) ? dso__short_name(dso) : dso__long_name(dso);
	known->is_program = !dso__kernel(dso) && *name == '/' && !strstr(name, ".so") &&
			    !is_perf_pid_map_name(name);
	known->id = pprof__mapping(c->pprof, &(struct pprof_mapping){
		.start = map__start(map),
		.limit = map__end(map),
		.offset = map__pgoff(map),
		.filename = pprof__string(c->pprof, name),
		.build_id = pprof__string(c->pprof, build_id),
	});
	return known;
}

/* @srcline is "file:line". Anything else means that the file and line are unknown. */
static struct pprof_line make_line(struct pprof *pprof, const char *name, const char *srcline)
{
	struct pprof_line line = { .name = pprof__string(pprof, name) };
	const char *colon = srcline && !strstarts(srcline, "??") ? strrchr(srcline, ':') : NULL;
	char *file = colon ? strndup(srcline, colon - srcline) : NULL;

	if (file) {
		line.filename = pprof__string(pprof, file);
		line.line = strtoul(colon + 1, NULL, 10);
	}
	free(file);
	return line;
}

/* Fill in c->lines for @ip, from the innermost inlined function to @sym. Returns their number. */
static unsigned int find_lines(struct convert_pprof *c, struct map *map, struct symbol *sym, u64 ip)
{
	u64 addr = map__rip_2objdump(map, map__dso_map_ip(map, ip));
	struct dso *dso = map__dso(map);
	struct inline_node *node = inlines__tree_find(dso__inlined_nodes(dso), addr);
	struct inline_list *entry;
	unsigned int nr = 0;

	if (!node) {
		node = dso__parse_addr_inlines(dso, addr, sym);
		if (node)
			inlines__tree_insert(dso__inlined_nodes(dso), node);
	}

	if (!node || list_empty(&node->val)) {
		c->lines[0] = make_line(c->pprof, sym->name, NULL);
		return 1;
	}

	list_for_each_entry(entry, &node->val, list) {
		struct symbol *in = list_is_last(&entry->list, &node->val) ? sym : entry->symbol;

		if (in && nr < ARRAY_SIZE(c->lines))
			c->lines[nr++] = make_line(c->pprof, in->name, entry->srcline);
	}
	return nr;
}

static void add_frame(struct convert_pprof *c, struct map *map, struct symbol *sym, u64 ip,
		      bool is_caller)
{
	struct known_map *known = map && map__dso(map) ? findnew_map(c, map) : NULL;
	u64 mapping = known ? known->id : 0, id;
	bool named = known && sym && *sym->name;

	if (known && known->is_program)
		known->program_frames++;

	/* A return address may be on the line after its call. */
	if (is_caller && named && map__dso_map_ip(map, ip) > sym->start)
		ip--;

	id = pprof__find_location(c->pprof, mapping, ip) ?:
	     pprof__add_location(c->pprof, mapping, ip, c->lines,
				 named ? find_lines(c, map, sym, ip) : 0);
	c->sample->locations[c->sample->nr++] = id;
}

static int add_frames(struct convert_pprof *c, struct addr_location *al, struct perf_sample *sample)
{
	struct callchain_cursor *cursor = get_tls_callchain_cursor();
	struct callchain_cursor_node *node;
	bool was_kernel = false;

	if (sample->callchain) {
		int err = thread__resolve_callchain(al->thread, cursor, sample, /*parent=*/NULL,
						    /*root_al=*/NULL, PERF_READ_STACK_DEPTH);

		if (err == -ENOMEM)
			return err;

		callchain_cursor_commit(cursor);
		while (c->sample->nr < PERF_READ_STACK_DEPTH &&
		       (node = callchain_cursor_current(cursor))) {
			bool kernel = node->ms.map && dso__kernel(map__dso(node->ms.map));

			add_frame(c, node->ms.map, node->ms.sym, node->ip,
				  c->sample->nr && kernel == was_kernel);
			was_kernel = kernel;
			callchain_cursor_advance(cursor);
		}
	}

	if (!c->sample->nr)
		add_frame(c, al->map, al->sym, sample->ip, /*is_caller=*/false);
	return 0;
}

static void add_to_totals(struct convert_pprof *c, const struct perf_sample *sample, u64 type)
{
	c->nr_samples++;
	if (type == c->off_cpu_type)
		c->off_cpu_ns += sample->period;
	if ((sample->wait_flags & OFF_CPU_WEIGHTED) && sample->period > sample->wait_length)
		c->estimated_ns += sample->period - sample->wait_length;

	/* A wait is sampled at its end. */
	if (sample->time > sample->wait_length && sample->time < SUMMED_TIME) {
		c->first_time = min(c->first_time, sample->time - sample->wait_length);
		c->last_time = max(c->last_time, sample->time);
	}
}

static int process_sample(const struct perf_tool *tool, union perf_event *event __maybe_unused,
			  struct perf_sample *sample, struct machine *machine)
{
	struct convert_pprof *c = container_of(tool, struct convert_pprof, tool);
	const struct known_event *known;
	struct addr_location al;
	int err;

	if (perf_time__ranges_skip_sample(c->ranges, c->nr_ranges, sample->time)) {
		c->nr_skipped++;
		return 0;
	}

	known = findnew_event(c, sample->evsel);
	if (!known || !known->type)
		return known ? 0 : -ENOMEM;

	addr_location__init(&al);
	err = machine__resolve(machine, &al, sample);
	if (!err) {
		*c->sample = (struct pprof_sample){
			.type = known->type,
			.pid = max((s32)sample->pid, 0),
			.tid = max((s32)sample->tid, 0),
			.thread = pprof__string(c->pprof, thread__comm_str(al.thread) ?: ""),
		};
		if (known->type == c->off_cpu_type)
			c->sample->wait = pprof__string(c->pprof,
							off_cpu_state__name(sample->wait_state));
		err = add_frames(c, &al, sample);
	}
	addr_location__exit(&al);
	if (err)
		return err;

	pprof__add_sample(c->pprof, c->sample, known->weight ?: sample->period);
	add_to_totals(c, sample, known->type);
	return 0;
}

static void init_tool(struct perf_tool *tool)
{
	perf_tool__init(tool, /*ordered_events=*/true);
	tool->sample = process_sample;
	tool->mmap = perf_event__process_mmap;
	tool->mmap2 = perf_event__process_mmap2;
	tool->comm = perf_event__process_comm;
	tool->namespaces = perf_event__process_namespaces;
	tool->cgroup = perf_event__process_cgroup;
	tool->exit = perf_event__process_exit;
	tool->fork = perf_event__process_fork;
	tool->lost = perf_event__process_lost;
	tool->build_id = perf_event__process_build_id;
	tool->id_index = perf_event__process_id_index;
	tool->event_update = perf_event__process_event_update;
	tool->attr = perf_event__process_attr;
	tool->feature = perf_event__process_feature;
#ifdef HAVE_LIBTRACEEVENT
	tool->tracing_data = perf_event__process_tracing_data;
#endif
	tool->ordering_requires_timestamps = true;
}

static void __printf(2, 3) add_comment(struct convert_pprof *c, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	pprof__add_comment(c->pprof, text);
}

/* Put the warnings in the profile, since its recipient does not see perf's output. */
static void add_comments(struct convert_pprof *c, struct perf_session *session, bool damaged)
{
	const struct off_cpu_miss_total *lost = &session->off_cpu_misses.of[OFF_CPU_MISS_LOST];
	const struct events_stats *stats = evlist__stats(session->evlist);
	unsigned long long lost_records = max(stats->total_lost, stats->total_lost_samples);

	if (c->estimated_ns)
		add_comment(c, "%.2f%% of off_cpu is skipped waits, whose stacks are an estimate.",
			    100.0 * c->estimated_ns / c->off_cpu_ns);
	if (lost->count)
		add_comment(c, "off_cpu lacks %llu lost samples, worth %.3f ms.",
			    (unsigned long long)lost->count, (double)lost->ns / NSEC_PER_MSEC);
	if (lost_records)
		add_comment(c, "%llu records were lost while recording.", lost_records);
	if (damaged)
		add_comment(c, "The recording is damaged, and only a part of it is here.");
}

static struct pprof_summary summarize(struct convert_pprof *c, const struct perf_env *env)
{
	struct pprof_summary summary = { .default_type = c->default_type };
	u64 most = 0;

	for (size_t i = 0; i < c->maps.nr; i++) {
		const struct known_map *known = c->maps.items[i];

		if (known->program_frames > most) {
			most = known->program_frames;
			summary.main_mapping = known->id;
		}
	}

	if (c->last_time) {
		summary.duration_ns = c->last_time - c->first_time;
		if (env->clock.enabled)
			summary.start_ns = env->clock.tod_ns - env->clock.clockid_ns +
					   c->first_time;
	}
	return summary;
}

static int write_profile(struct convert_pprof *c, struct perf_session *session, const char *output,
			 const struct perf_data_convert_opts *opts)
{
	struct pprof_summary summary;
	int fd, range_size, err, read_err;

	if (symbol__init(perf_session__env(session)) < 0)
		return -1;

	if (opts->time_str &&
	    perf_time__parse_for_ranges(opts->time_str, session, &c->ranges, &range_size,
					&c->nr_ranges) < 0)
		return -1;

	fd = output_file__open(output, opts->force);
	if (fd < 0)
		return -1;

	/* Every profile has both, so that any two can be merged. */
	c->cpu_type = pprof__sample_type(c->pprof, "cpu", "nanoseconds");
	c->off_cpu_type = pprof__sample_type(c->pprof, "off_cpu", "nanoseconds");

	read_err = perf_session__process_events(session);
	if (read_err || c->maps.failed)
		pr_err("Failed to read all of %s.\n", session->data->path);

	add_comments(c, session, read_err || session_nr_unread);
	summary = summarize(c, perf_session__env(session));
	err = pprof__write(c->pprof, &summary, fd);
	if (err) {
		pr_err("Failed to write %s: %s\n", output, strerror(-err));
		return -1;
	}

	fprintf(stderr, "[ perf data convert: Converted '%s' into pprof '%s' (%llu samples) ]\n",
		session->data->path, output, (unsigned long long)c->nr_samples);
	if (c->nr_skipped)
		fprintf(stderr, "[ perf data convert: Skipped %llu samples ]\n",
			(unsigned long long)c->nr_skipped);

	return read_err || c->maps.failed ? -1 : 0;
}

int bt_convert__perf2pprof(const char *input, const char *output,
			   struct perf_data_convert_opts *opts)
{
	struct perf_data data = {
		.mode = PERF_DATA_MODE_READ,
		.path = input,
		.force = opts->force,
	};
	struct convert_pprof c = { .first_time = ~0ULL };
	struct perf_session *session;
	int err = -ENOMEM;

	if (opts->all || opts->tod) {
		pr_err("A pprof profile has neither other records nor timestamps. Leave out --all and --tod.\n");
		return -1;
	}

	/* Inlined functions are looked up once for each location, not for each sample. */
	symbol_conf.inline_name = false;
	srcline_full_filename = true;
	dwarf_callchain_users = true;
	callchain_param.order = ORDER_CALLEE;
	callchain_param.key = CCKEY_FUNCTION;

	init_tool(&c.tool);
	session = perf_session__new(&data, &c.tool);
	if (IS_ERR(session))
		return PTR_ERR(session);

	waits_pool__init(&c.maps);
	waits_pool__init(&c.events);
	c.pprof = pprof__new();
	c.sample = malloc(sizeof(*c.sample) + PERF_READ_STACK_DEPTH * sizeof(u64));
	if (c.pprof && c.sample)
		err = write_profile(&c, session, output, opts);

	free(c.ranges);
	free(c.sample);
	pprof__delete(c.pprof);
	waits_pool__exit(&c.events);
	waits_pool__exit(&c.maps);
	perf_session__delete(session);
	return err;
}
