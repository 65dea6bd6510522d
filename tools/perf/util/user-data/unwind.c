// SPDX-License-Identifier: GPL-2.0
/* Make a joined sample fit in one event, by replacing its stack with the frames in it. */
#include "user-data/unwind.h"

#include <errno.h>
#include <stdlib.h>

#include "user-data/record.h"
#include "user-data/splice.h"
#include "util/event.h"
#include "util/machine.h"
#include "util/sample.h"
#include "util/thread.h"
#include "util/unwind.h"

/* The size of the stack that is in @event itself, with its padding. */
static u64 own_stack_size(const struct perf_sample *sample, const union perf_event *event)
{
	return *(u64 *)((void *)event + sample->user_stack.offset);
}

bool perf_sample__has_long_stack(const struct perf_sample *sample, const union perf_event *event)
{
	return sample->user_stack.size && sample->user_stack.size > own_stack_size(sample, event);
}

static int add_frame(struct unwind_entry *entry, void *arg)
{
	struct ip_callchain *chain = arg;

	if (chain->nr < PERF_USER_DATA_MAX_FRAMES)
		chain->ips[chain->nr++] = entry->ip;
	return 0;
}

static int unwind(struct ip_callchain *chain, struct thread *thread, struct perf_sample *sample)
{
	chain->nr = 0;
	if (!thread || !sample->user_regs || !sample->user_regs->regs)
		return 0;

	return unwind__get_entries(add_frame, chain, thread, sample, PERF_USER_DATA_MAX_FRAMES,
				   /*best_effort=*/true);
}

/**
 * perf_event__unwind_user_stack - Replace a sample's stack with its callchain
 * @out: Takes the result
 * @event: The sample
 * @sample: Parsed from @event, with the whole stack
 * @machine: Where to find its thread
 * @always: Replace the stack even if the part that fits in @event gives the same frames
 *
 * Return: 1 if @out was used, 0 if not, or a negative error.
 */
int perf_event__unwind_user_stack(union perf_event *out, const union perf_event *event,
				  struct perf_sample *sample, struct machine *machine,
				  bool always)
{
	struct user_data user = { .stack = "" };
	struct perf_sample beginning = *sample;
	struct splice_points at;
	struct thread *thread;
	u64 frames_in_event = 0;
	int err = 0;

	if (!sample->callchain)
		return 0;

	user.callchain = calloc(1 + PERF_USER_DATA_MAX_FRAMES, sizeof(u64));
	if (!user.callchain)
		return -ENOMEM;

	thread = machine__find_thread(machine, sample->pid, sample->tid);

	/* Without the binaries, unwinding finds few frames. Then it is better to keep the dump. */
	if (!always) {
		beginning.user_stack.size = own_stack_size(sample, event);
		err = unwind(user.callchain, thread, &beginning);
		frames_in_event = user.callchain->nr;
	}

	if (!err)
		err = unwind(user.callchain, thread, sample);

	if (!err && user.callchain->nr > frames_in_event) {
		splice_points__init(&at, event, sample);
		user_splice(out, event, &at, &user, /*max_frames=*/0);
		err = 1;
	}

	thread__put(thread);
	free(user.callchain);
	return err;
}
