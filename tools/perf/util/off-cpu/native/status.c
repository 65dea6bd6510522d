// SPDX-License-Identifier: GPL-2.0
/* Ask the kernel for the time, and for the waits that are not over. */
#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/bitops.h>
#include <linux/kernel.h>
#include <linux/perf_sideband.h>
#include <linux/zalloc.h>

#include "dwarf-regs.h"
#include "off-cpu/native/native.h"
#include "off-cpu/recorder.h"
#include "perf-sys.h"
#include "user-data/record.h"
#include "util/event.h"
#include "util/evsel.h"

/* For an event that has no dumps, as its frames are found in one. */
#define DEFAULT_DUMP_SIZE	(256 << 10)

#ifdef __aarch64__
#define IS_ARM64		true
#else
#define IS_ARM64		false
#endif

/* The frame pointer's number among the sampled registers. The kernel has only these two. */
#define FP_REG			(IS_ARM64 ? 29 : 6)
/* arm64 may sign a return address in its upper bits. */
#define ADDRESS_MASK		(IS_ARM64 ? BIT_ULL(48) - 1 : ~0ULL)

#define NR_REGS			64
#define TASKS_PER_READING	32

struct sample_id {
	u32 pid, tid;
	u64 time;
};

struct native_status_room {
	struct native_status status;
	/* @status has a wait that has not been handed on. */
	bool is_pending;
	u64 all_regs[NR_REGS], regs[NR_REGS], frames[PERF_USER_DATA_MAX_FRAMES];
	u64 records[(64 << 10) / sizeof(u64)];
	char stack[];
};

/* Returns 0 or a negative error. */
int native_status__init(struct native *native)
{
	const struct perf_event_attr *of = &native->kernel_evsel->core.attr;
	bool has_dump = of->sample_type & PERF_SAMPLE_STACK_USER;
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_OFF_CPU,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER | PERF_SAMPLE_USER_DATA_ID,
		.sample_regs_user = of->sample_regs_user | BIT_ULL(FP_REG),
		.sample_stack_user = has_dump ? of->sample_stack_user : DEFAULT_DUMP_SIZE,
		.sample_stack_unknown = of->sample_stack_unknown,
		.use_clockid = of->use_clockid,
		.clockid = of->clockid,
		.disabled = 1,
		.exclude_kernel = 1,
		.comm = 1,
		.sample_id_all = 1,
		.user_data = 1,
	};

	native->probe = evsel__new(&attr);
	native->status_room = zalloc(sizeof(*native->status_room) + attr.sample_stack_user +
				     sizeof(u64));
	if (!native->probe || !native->status_room)
		return -ENOMEM;

	native->probe_fd = sys_perf_event_open(&attr, /*pid=*/0, /*cpu=*/-1, /*group_fd=*/-1,
					       PERF_FLAG_FD_CLOEXEC);
	return native->probe_fd < 0 ? -errno : 0;
}

void native_status__exit(struct native *native)
{
	if (native->probe_fd >= 0)
		close(native->probe_fd);
	evsel__put(native->probe);
	zfree(&native->status_room);
}

/* Returns 1 if there is more to come, 0 if not, or a negative error. */
static int ask(struct native *native, struct perf_event_sideband *arg)
{
	int ret;

	do {
		ret = ioctl(native->probe_fd, PERF_EVENT_IOC_EMIT_SIDEBAND, arg);
	} while (ret < 0 && errno == EINTR);

	return ret < 0 ? -errno : ret;
}

/* The sample_id of the name of thread @tid, or of the caller. Returns 0 or a negative error. */
static int ask_for_name(struct native *native, u32 tid, struct sample_id *id)
{
	u64 records[16];
	struct perf_event_sideband arg = {
		.scope = PERF_SIDEBAND_THREAD,
		.pid = tid,
		.records = PERF_SIDEBAND_COMM,
		.buf = (uintptr_t)records,
		.buf_size = sizeof(records),
	};
	int ret = ask(native, &arg);

	if (ret < 0 || !arg.written)
		return min(ret, -ESRCH);

	memcpy(id, (void *)records + arg.written - sizeof(*id), sizeof(*id));
	return 0;
}

/* No other call reads the events' own clock. */
u64 native__now(struct native *native)
{
	struct sample_id id;
	int err = ask_for_name(native, /*tid=*/0, &id);

	native__check(native, err);
	return err ? native->read_until : id.time + native->clock_offset;
}

/* Returns 0 if there is no such thread. */
u32 native__pid_of(struct native *native, u32 tid)
{
	struct sample_id id;

	return ask_for_name(native, tid, &id) ? 0 : id.pid;
}

static void follow_frame_pointers(struct native *native, struct native_status_room *room)
{
	struct native_user *user = &room->status.user;
	size_t word = user->regs_abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(u32) : sizeof(u64);
	u64 sp = room->status.call.wait.sp, fp = room->all_regs[FP_REG];
	u64 most = min_t(u64, native->misses.max_frames, ARRAY_SIZE(room->frames));

	user->frames = room->frames;
	room->frames[user->nr_frames++] = room->status.call.wait.ip;

	while (user->nr_frames < most && fp >= sp && fp - sp < user->stack_size &&
	       user->stack_size - (fp - sp) >= 2 * word) {
		const char *frame = room->stack + (fp - sp);
		u64 next = 0, ip = 0;

		memcpy(&next, frame, word);
		memcpy(&ip, frame + word, word);
		room->frames[user->nr_frames++] = ip & ADDRESS_MASK;
		if (next <= fp)
			break;
		fp = next;
	}
}

static void take_user_data(struct native *native, union perf_event *event)
{
	struct native_status_room *room = native->status_room;
	struct native_user *user = &room->status.user;
	u64 id = event->user_data.id;
	struct user_data data;

	/* Only here is an id of 0 valid. */
	event->user_data.id = 1;
	if (user_data__parse(&data, native->probe, event) || data.stack_offset != user->stack_size)
		return;

	if (data.regs) {
		for (unsigned int reg = 0; reg < NR_REGS; reg++)
			room->all_regs[reg] = data.regs_mask & BIT_ULL(reg) ? *data.regs++ : 0;

		off_cpu__pick_regs(room->regs, native->file_attr.sample_regs_user,
				   (const __u64 *)room->all_regs, NR_REGS);
		room->status.user_data_id = id;
		user->regs = room->regs;
		user->regs_abi = data.regs_abi;
		user->stack = room->stack;
	}

	memcpy(room->stack + user->stack_size, data.stack, data.stack_size);
	user->stack_size += data.stack_size;
	user->flags = data.flags;
}

static void hand_on(struct native *native, native_status_cb take)
{
	struct native_status_room *room = native->status_room;

	if (!room->is_pending)
		return;

	room->is_pending = false;
	if (room->status.user.regs && !native->kernel_evsel->core.attr.exclude_callchain_user)
		follow_frame_pointers(native, room);
	if (take)
		take(native, &room->status);
}

/* Returns 0 or a negative error. The last wait stays in the room. */
static int scan(struct native *native, u32 tid, native_status_cb take)
{
	const struct off_cpu_writer *writer = &native->off_cpu->writer;
	struct native_status_room *room = native->status_room;
	struct perf_event_sideband arg = {
		.scope = tid ? PERF_SIDEBAND_THREAD : PERF_SIDEBAND_SYSTEM,
		.pid = tid,
		.records = PERF_SIDEBAND_WAIT,
		.buf = (uintptr_t)room->records,
		.buf_size = sizeof(room->records),
	};
	int more, nr = 0;

	room->status.tid = 0;
	do {
		more = ask(native, &arg);
		for (u32 at = 0; more >= 0 && at < arg.written;) {
			union perf_event *event = (void *)room->records + at;
			const struct sample_id *id;

			at += event->header.size;
			id = (void *)room->records + at - sizeof(*id);
			if (event->header.type == PERF_RECORD_USER_DATA) {
				take_user_data(native, event);
				continue;
			}

			hand_on(native, take);
			room->status = (struct native_status){
				.pid = id->pid,
				.tid = id->tid,
				.time = id->time + native->clock_offset,
				.call = *(struct perf_wait_call *)(&event->header + 1),
			};
			room->is_pending = true;

			/* In the time of thousands of stacks, other threads fill the rings. */
			if (!(++nr % TASKS_PER_READING))
				native__check(native, writer->read_rings(writer->arg));
		}
	} while (more > 0);

	hand_on(native, take);
	return more;
}

/* The wait that thread @tid is in, or NULL. It is good until the next call of this file. */
struct native_status *native__status(struct native *native, u32 tid)
{
	struct native_status *status = &native->status_room->status;

	return !scan(native, tid, /*take=*/NULL) && status->tid == tid ? status : NULL;
}

void native__scan_statuses(struct native *native, native_status_cb take)
{
	native__check(native, scan(native, /*tid=*/0, take));
}
