/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The recorder that needs no privilege. It reads the kernel's off-CPU event, which has a small
 * record for each wait and a sample for some. From those it writes the same samples and steps
 * as the BPF recorder.
 *
 * All times are on the clock of the steps. Nothing here returns an error: the first is kept in
 * native::err, and fails the recording.
 */
#ifndef __PERF_OFF_CPU_NATIVE_H
#define __PERF_OFF_CPU_NATIVE_H

#include <stdbool.h>
#include <linux/list.h>
#include <linux/perf_event.h>
#include <linux/perf_off_cpu.h>
#include <linux/types.h>

#include "off-cpu/format/misses.h"
#include "off-cpu/format/payload.h"
#include "off-cpu/format/steps.h"
#include "off-cpu/native/rings.h"
#include "off-cpu/step-batch.h"
#include "off-cpu/taper.h"
#include "util/hashmap.h"

struct native_example;
struct native_scratch;
struct native_status_room;
struct perf_sample;
struct perf_thread_map;

#define NATIVE_NEVER		(~0ULL)
#define NATIVE_NR_LEVELS	16

/* A table in /proc can be long, so each is read for only one part in this many of the time. */
#define NATIVE_COST_FACTOR	400

/* The waits of one thread at one call site. See format/site.h. */
struct native_site {
	u32 key;
	u32 nr_samples;
	/* The waits that have had no sample: the time that none has taken, and their lengths. */
	u64 carried;
	u64 longest;
	u32 counts[OFF_CPU_NR_BUCKETS];
	/* A stack for the time that is still carried at the end. */
	struct native_example *example;
	/* The round that the last sleep here has begun. See OFF_CPU_STEP_ROUND. */
	u64 woken, ran, nr_unwritten;
	u8 cause;
};

/* From @start on, the last recorded turn on the thread's path is @link. */
struct native_turn {
	u64 start, link;
};

struct native_process {
	u32 pid;
	u32 nr_live;
	/* That of its first thread, and the same for its parent if the fork was seen. */
	u32 serial, parent_pid, parent_serial;
	/* Those whose fork was seen, and that have not exited. */
	u32 nr_children;
	/* Yama keeps perf from its memory, and logs each try. */
	bool is_closed;
	struct list_head threads;
	/* By descriptor, by address, and by site for the threads that have exited. */
	struct hashmap files, futexes, examples;

	/* In native::commands while its command line is still to be read or written. */
	struct list_head command_node;
	/* When it began to run its program, and when @command was read. */
	u64 exec, command_read;
	char *command;
	size_t command_size;
};

struct native_thread {
	u32 pid, tid;
	u32 serial, parent_serial, nr_steps;
	/* native::nr_losses at its last step. */
	u32 nr_losses;
	struct native_process *process;
	/* In native::live or native::exited, and in its process. */
	struct list_head node, sibling;

	/* Its waits up to this time have been counted, and its running up to that. */
	u64 counted_until, busy_until;
	u64 exit;
	bool has_never_run;
	/* The process of the last recorded thread that it has woken, and when. */
	u32 woke_pid;
	u64 woke_at;
	/* The id of the user data that its samples in the file wait for. */
	u64 user_data_id;

	/* A wakeup is reported only once its wakee runs, so the path's recent past is kept. */
	struct native_turn *turns;
	size_t nr_turns, turns_room;
	struct native_site *sites;
	size_t nr_sites, sites_room, last_site;

	/* What it was seen to wait on at the time @seen_at, in the course of a long wait. */
	u64 seen_at, seen_hints;
	struct off_cpu_object *seen;
};

/* A thread's user state. Any part may be missing. */
struct native_user {
	const u64 *frames;
	u64 nr_frames;
	/* Those that the event samples. */
	const u64 *regs;
	u64 regs_abi;
	const char *stack;
	u64 stack_size;
	/* Of enum perf_user_data_flags. */
	u64 flags;
};

struct native_wait {
	struct native_thread *thread;
	/* The arguments are known only for a sample, or a wait that is not over. */
	struct perf_wait_call call;
	/* The part that is counted. */
	u64 start, woken, end;
	enum off_cpu_state state;
	enum off_cpu_cause cause;
	/* Bits of enum off_cpu_flag. */
	u64 flags;
	u32 site;
	/* With OFF_CPU_CAUSE_TASK. */
	struct native_thread *waker;
	/* The id of its step, or 0. */
	u64 step;
};

/* A thread that is off the CPU at the time of asking. */
struct native_status {
	u32 pid, tid;
	u64 time, user_data_id;
	struct perf_wait_call call;
	struct native_user user;
};

struct native {
	struct off_cpu *off_cpu;
	/* The event in perf's list, and a copy that has the attributes it was opened with. */
	struct evsel *evsel, *kernel_evsel;
	struct perf_event_attr file_attr;
	struct native_rings rings;
	/* An event that is never enabled, for PERF_EVENT_IOC_EMIT_SIDEBAND. */
	struct evsel *probe;
	int probe_fd;
	struct native_scratch *scratch;
	struct native_status_room *status_room;

	/* The clock of the steps less that of the events. */
	s64 clock_offset;
	/* Waits count from @start to @end. */
	u64 start, end;
	/* The time up to which the rings have been read, and are being read. */
	u64 read_until, reading_until;
	u64 span_start, next_look;
	bool span_is_new;
	/* How often the kernel has lost records. */
	u32 nr_losses;

	struct hashmap threads, processes;
	struct list_head live, exited, commands;
	u32 last_serial;

	struct off_cpu_step_batch batch;
	/* The latest changes of the level. The one in force is at @nr_levels. */
	struct {
		u64 start;
		u32 level;
	} levels[NATIVE_NR_LEVELS];
	u32 nr_levels;
	u64 step_rate, reviewed, since_review;
	/* Two ticks in a row, of that level. */
	u64 last_tick, next_tick;
	u32 tick_level;

	/* For the rates: the samples since @rate_checked, and how long threads have run. */
	u64 nr_kernel_samples, rate_checked, interval;
	u64 busy_ns, nr_clock_samples;
	struct evsel *clock;
	struct off_cpu_taper taper;

	struct hashmap sockets;
	u64 sockets_good_until;
	size_t example_bytes;
	u64 last_tool_id;

	struct off_cpu_misses misses;
	int err;
};

static inline void native__check(struct native *native, int err)
{
	if (err && !native->err)
		native->err = err;
}

/* threads.c */
void native_map__init(struct hashmap *map);
void native_map__empty(struct hashmap *map);
struct native_thread *native__find_thread(struct native *native, u32 tid);
struct native_process *native__find_process(struct native *native, u32 pid);
struct native_thread *native__thread(struct native *native, u32 pid, u32 tid);
struct native_thread *native__new_thread(struct native *native, u32 pid, u32 tid);
struct native_site *native__site(struct native *native, struct native_thread *thread, u32 key);
struct native_thread *native__exec(struct native *native, u32 pid, u64 time);
void native__exit(struct native *native, struct native_thread *thread, u64 time);
void native__reap(struct native *native, u64 before);
void native__free_threads(struct native *native);
struct perf_thread_map *native__thread_map(struct native *native);

/* waits.c */
void native__take_record(void *native, union perf_event *event, u32 pid, u32 tid, u64 time);
void native__take_unfinished(struct native *native, struct native_status *status);
void native__look_at_long_waits(struct native *native, u64 now);

/* steps.c */
void native__write_span_start(struct native *native);
void native__write_span_end(struct native *native, u64 end);
void native__write_birth(struct native *native, struct native_thread *child,
			 struct native_thread *parent, u64 time);
void native__write_wait_steps(struct native *native, struct native_wait *wait);
void native__end_path(struct native *native, struct native_thread *thread,
		      enum off_cpu_step_kind kind, u64 time);
void native_site__count_length(struct native_site *site, u64 length);
void native__write_lengths(struct native *native, struct native_thread *thread,
			   struct native_site *site);

/* samples.c */
int native_samples__init(struct native *native);
void native__skip_wait(struct native *native, const struct native_wait *wait);
void native__take_sample(struct native *native, const struct native_wait *wait,
			 struct perf_sample *sample);
void native__take_user_data(struct native *native, struct native_thread *thread,
			    union perf_event *event);
void native__flush_sample(struct native *native);
void native__write_unfinished(struct native *native, const struct native_wait *wait,
			      const struct native_status *status);
void native__write_remainders(struct native *native, struct native_thread *thread, u64 time);
void native__drop_sites(struct native *native, struct native_thread *thread, bool bequeath);
void native__drop_examples(struct native *native, struct native_process *process);

/* status.c */
typedef void (*native_status_cb)(struct native *native, struct native_status *status);
int native_status__init(struct native *native);
void native_status__exit(struct native *native);
u64 native__now(struct native *native);
u32 native__pid_of(struct native *native, u32 tid);
struct native_status *native__status(struct native *native, u32 tid);
void native__scan_statuses(struct native *native, native_status_cb take);

/* calls.c */
void native__name_object(struct native *native, const struct native_wait *wait,
			 const struct native_user *user, bool goes_on, struct off_cpu_wake *wake);

/* files.c */
struct native_file {
	enum { NATIVE_OTHER_FILE, NATIVE_PIPE, NATIVE_SOCKET, NATIVE_EPOLL } kind;
	u64 inode;
	/* The descriptor has had this file at the first two times. */
	u64 first_seen, last_seen, last_tried;
	/* For an epoll: the hints of all the sockets that it has had, and when to look again. */
	u64 set_hints, set_good_until;
	struct off_cpu_object object;
	u64 hints;
};

const struct native_file *native__file(struct native *native, const struct native_wait *wait,
				       int fd, bool goes_on);
u32 native__lock_holder(u32 pid, u64 inode);
void off_cpu_object__set_name(struct off_cpu_object *object, const char *name, bool keep_end);

/* sockets.c */
struct native_socket {
	struct off_cpu_object object;
	u64 hints;
};

u64 native__cpu_time(void);
const struct native_socket *native__socket(struct native *native, u32 tid, u64 inode);

/* commands.c */
void native__want_command(struct native *native, struct native_process *process, u64 time);
void native__end_command(struct native *native, struct native_process *process, u64 time);
void native__read_commands(struct native *native);

#endif /* __PERF_OFF_CPU_NATIVE_H */
