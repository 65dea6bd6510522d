// SPDX-License-Identifier: GPL-2.0
#include "unwinder/stats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include <linux/err.h>
#include <linux/kernel.h>

#include "user-data/config.h"
#include "util/debug.h"
#include "util/dso.h"
#include "util/env.h"
#include "util/event.h"
#include "util/hashmap.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/sample.h"
#include "util/strbuf.h"
#include "util/thread.h"
#include "util/utf8.h"

/* How many objects a message names. */
#define MAX_NAMED	5

static const struct {
	const char *what;
	const char *remedy;
} messages[STACK_END__NR] = {
	[STACK_END__NO_FILE] = {
		"a stack that stops in a file that is gone or has changed",
		"Add the file that ran with perf buildid-cache -a, or record without -N",
	},
	[STACK_END__NO_TABLE] = {
		"a stack that stops in code without unwind tables or frame pointers",
		"Build that code with -fasynchronous-unwind-tables, or have its runtime keep frame pointers",
	},
	[STACK_END__BAD_FRAME] = {
		"a stack that stops where the unwind tables lead to no caller",
		"Unless the code switches stacks there, record with a larger --mmap-pages",
	},
	[STACK_END__MAX_FRAMES] = {
		"a stack that was cut at the limit on frames",
		"Raise --max-stack, on a recording that was made without --unwind",
	},
	[STACK_END__OTHER_STACK] = {
		"a stack that stops at a signal because its handler ran on another stack",
		"Record with --call-graph dwarf,defer, which dumps both",
	},
	[STACK_END__DUMP_SIZE] = {
		"a stack that was cut at the dump size",
		"Record with a larger SIZE in --call-graph dwarf,SIZE,defer",
	},
	[STACK_END__DUMP_FAULT] = {
		"a stack that was cut at a page that the kernel could not read",
		"Record with --call-graph dwarf,defer, and keep stacks out of memory that userfaultfd or FUSE supplies",
	},
	[STACK_END__DUMP_LOSS] = {
		"a stack that was cut because part of it was lost",
		"Record with a larger --mmap-pages, or fewer samples",
	},
	[STACK_END__DUMP_INLINE] = {
		"a stack that was cut at 8 KiB because its dump could not be deferred",
		"To dump more of each, record with --call-graph dwarf,65528",
	},
	[STACK_END__DUMP_UNKNOWN_BASE] = {
		"a stack that was cut at 8 KiB because it is a coroutine's",
		"Give a SIZE in --call-graph dwarf,SIZE,defer",
	},
	[STACK_END__DUMP_THROTTLED] = {
		"a stack that was cut at 8 KiB because the dumps took too much of the thread's time",
		"Take fewer samples, or raise kernel.perf_cpu_time_max_percent",
	},
	[STACK_END__NO_ROOM] = {
		"no callers in user space because the unwinder could not keep up",
		"Take fewer samples, or raise record.unwind-queue-size with perf config",
	},
	[STACK_END__LOST] = {
		"no user stack because its record was lost",
		"Record with a larger --mmap-pages, or fewer samples",
	},
	[STACK_END__UNFINISHED] = {
		"no user stack because the thread stayed in the kernel for too long",
		"Record with --off-cpu, or without deferral",
	},
	[STACK_END__OTHER_ARCH] = {
		"no user stack because --unwind does not support 32-bit Arm programs",
		"Record without --unwind, or give perf waits --no-unwind",
	},
	[STACK_END__NO_MAP] = {
		"a stack that stops in code whose mapping was not recorded",
		"Record with -a if it is a set-uid program's, or else with a larger --mmap-pages",
	},
	[STACK_END__RUNTIME] = {
		"a stack that lacks frames of Python or Java",
		"That happens as a process starts and ends, so record one that runs for longer",
	},
	[STACK_END__UPROBE] = {
		"a stack that stops at a uprobe",
		"That time is the probe's own, so probe a function that is called less often",
	},
};

/* The remedies on a kernel that cannot defer, where they differ. */
static const char * const undeferred[STACK_END__NR] = {
	[STACK_END__OTHER_STACK] =
		"Only a kernel with CONFIG_PERF_USER_DATA can dump both",
	[STACK_END__DUMP_SIZE] =
		"Record with --call-graph dwarf,65528. More takes a kernel with CONFIG_PERF_USER_DATA",
	[STACK_END__DUMP_FAULT] =
		"Only a kernel with CONFIG_PERF_USER_DATA can bring such a page in",
};

/* A process reads one session at a time, and unwinds in one thread. */
static struct {
	u64 samples[STACK_END__NR];
	/* For the causes that lie in an object: maps its name to the number of samples. */
	struct hashmap *objects[STACK_END__BAD_FRAME + 1];
	/* A reader may unwind a sample several times in a row. */
	u64 last_time, last_offset;
	u32 last_tid;
	enum stack_end last_end;
	bool used;
	/* The stacks were unwound while recording. */
	bool marked;
	/* All samples whose callchains were resolved, and the time of the last. */
	u64 nr_resolved, last_resolved;
} stats;

static size_t name_hash(long name, void *ctx __maybe_unused)
{
	return str_hash((const char *)name);
}

static bool name_equal(long a, long b, void *ctx __maybe_unused)
{
	return !strcmp((const char *)a, (const char *)b);
}

static void count_object(struct hashmap **objects, const char *name)
{
	long samples;
	char *copy;

	if (!*objects)
		*objects = hashmap__new(name_hash, name_equal, /*ctx=*/NULL);
	if (IS_ERR(*objects)) {
		*objects = NULL;
		return;
	}

	/* Reuse the copy of the name that is already in the table. */
	if (hashmap__delete(*objects, name, &copy, &samples)) {
		samples++;
	} else {
		copy = strdup(name);
		samples = 1;
	}

	if (copy && hashmap__add(*objects, copy, samples))
		free(copy);
}

static bool is_last(const struct perf_sample *sample)
{
	return stats.used && sample->time == stats.last_time &&
	       sample->file_offset == stats.last_offset && sample->tid == stats.last_tid;
}

static void count_end(enum stack_end end, struct map *last)
{
	if (end == STACK_END__WHOLE)
		return;

	stats.samples[end]++;
	if (end < ARRAY_SIZE(stats.objects))
		count_object(&stats.objects[end],
			     last ? dso__long_name(map__dso(last)) : "[unknown]");
}

/* The stack of @sample has ended for this reason, with its last frame in the map @last. */
void unwinder_stats__count(const struct perf_sample *sample, enum stack_end end, struct map *last)
{
	bool repeated = is_last(sample);

	stats.used = true;
	stats.last_time = sample->time;
	stats.last_offset = sample->file_offset;
	stats.last_tid = sample->tid;
	stats.last_end = end;
	if (!repeated)
		count_end(end, last);
}

/* The same for a sample that is being recorded with --unwind, and so is seen only once. */
void unwinder_stats__count_unwound(enum stack_end end, struct map *last)
{
	stats.nr_resolved++;
	stats.marked = true;
	count_end(end, last);
}

/* Why the stack of @sample ends. Call this right after its callchain was resolved. */
enum stack_end unwinder_stats__end_of(const struct perf_sample *sample)
{
	if (is_last(sample))
		return stats.last_end;

	/* Without its user data, a sample is not unwound at all. */
	return sample->user_stack.end >= STACK_END__NO_ROOM ? sample->user_stack.end :
							      STACK_END__WHOLE;
}

/* What a sample with such a stack "has". */
const char *stack_end__describe(enum stack_end end)
{
	return messages[end].what;
}

/* Only the running kernel can be asked. */
static bool could_defer(struct perf_env *env)
{
	struct utsname uts;

	if (env && env->os_release && (uname(&uts) || strcmp(env->os_release, uts.release)))
		return false;

	return perf_can_defer_user_data();
}

/* What helps on the machine of @env, given whether the stacks were @unwound while recording. */
const char *stack_end__remedy(enum stack_end end, struct perf_env *env, bool unwound)
{
	if (end == STACK_END__NO_FILE && unwound)
		return "Keep it for a second after it has run, and leave room in $TMPDIR";

	return undeferred[end] && !could_defer(env) ? undeferred[end] : messages[end].remedy;
}

/* Take the object with the most samples out of @objects, and add it to @list. */
static void name_worst(struct strbuf *list, struct hashmap *objects)
{
	struct hashmap_entry *entry, *worst = NULL;
	long samples;
	size_t bucket;
	char *name;

	hashmap__for_each_entry(objects, entry, bucket) {
		if (!worst || entry->value > worst->value)
			worst = entry;
	}
	hashmap__delete(objects, worst->pkey, &name, &samples);

	/* The name is whatever the program chose, and goes to a terminal. */
	strbuf_addf(list, "%s%ld in %s", list->len ? ", " : " (", samples,
		    utf8_make_printable(name));
	free(name);
}

static void name_objects(struct strbuf *list, struct hashmap *objects)
{
	struct hashmap_entry *entry;
	size_t bucket;

	for (int i = 0; i < MAX_NAMED && hashmap__size(objects); i++)
		name_worst(list, objects);

	if (hashmap__size(objects))
		strbuf_addf(list, ", the rest in %zu others", hashmap__size(objects));
	if (list->len)
		strbuf_addch(list, ')');

	hashmap__for_each_entry(objects, entry, bucket)
		free((void *)entry->pkey);
	hashmap__free(objects);
}

/* Any recording has a few such stacks, and nothing can be done about them. */
static bool is_usual(enum stack_end end)
{
	/* Taken in an exit, in an exec, or while the stack was dumped for another event. */
	if (end == STACK_END__DUMP_INLINE)
		return stats.samples[end] < stats.nr_resolved / 100;

	/* Taken late in an exec, when the new program has been mapped over the callers. */
	return end == STACK_END__BAD_FRAME && stats.samples[end] < stats.nr_resolved / 1000;
}

/*
 * Print one line for each cause that concerns @least samples or more, and reset the counts.
 * Returns whether any stack was unwound.
 */
bool unwinder_stats__report(struct perf_env *env, u64 least)
{
	bool used = stats.used;

	for (size_t end = 0; end < STACK_END__NR; end++) {
		struct strbuf list = STRBUF_INIT;

		if (end < ARRAY_SIZE(stats.objects) && stats.objects[end])
			name_objects(&list, stats.objects[end]);
		if (stats.samples[end] >= (least ?: 1) && (verbose > 0 || !is_usual(end)))
			pr_warning("unwinding: %llu %s %s%.*s. %s.\n",
				   (unsigned long long)stats.samples[end],
				   stats.samples[end] == 1 ? "sample has" : "samples have",
				   messages[end].what, (int)list.len, list.buf,
				   stack_end__remedy(end, env, stats.marked));
		strbuf_release(&list);
	}

	memset(&stats, 0, sizeof(stats));
	return used;
}

/*
 * perf record --unwind records why a stack is incomplete in the callchain itself, in a
 * way that other readers ignore: it appends PERF_CONTEXT_USER @end + 1 times. The
 * callchain must have room for STACK_END__NR more entries.
 */
void ip_callchain__mark_end(struct ip_callchain *user_frames, enum stack_end end)
{
	/* Without frames, the context marker that precedes them counts as the first. */
	for (int i = !user_frames->nr; end && i <= (int)end; i++)
		user_frames->ips[user_frames->nr++] = PERF_CONTEXT_USER;
}

static u64 markers_at_end(const struct ip_callchain *chain)
{
	u64 markers = 0;

	while (markers < chain->nr && chain->ips[chain->nr - 1 - markers] == PERF_CONTEXT_USER)
		markers++;
	return markers;
}

/* What ip_callchain__mark_end() was given. @last_ip gets the last frame, or 0. */
enum stack_end ip_callchain__marked_end(const struct ip_callchain *user_frames, u64 *last_ip)
{
	u64 markers = markers_at_end(user_frames), nr = user_frames->nr - markers;

	*last_ip = nr ? user_frames->ips[nr - 1] : 0;
	return min_t(u64, markers - (markers && nr), STACK_END__NR - 1);
}

/* Count @sample if its callchain has that mark. */
void unwinder_stats__count_marked(struct thread *thread, const struct perf_sample *sample)
{
	const struct ip_callchain *chain = sample->callchain;
	u64 nr = chain ? chain->nr : 0, markers = chain ? markers_at_end(chain) : 0;
	struct map *last;

	stats.nr_resolved += sample->time != stats.last_resolved;
	stats.last_resolved = sample->time;

	if (markers < 2 || markers > STACK_END__NR)
		return;

	last = markers < nr ? maps__find(thread__maps(thread), chain->ips[nr - 1 - markers]) : NULL;
	stats.marked = true;
	unwinder_stats__count(sample, markers - 1, last);
	map__put(last);
}
