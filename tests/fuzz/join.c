// SPDX-License-Identifier: GPL-2.0
/*
 * Whatever goes into the join, each sample comes out once, parses if it did
 * before, and the memory stays bounded.
 */
#include "events.h"

#include "session.h"
#include "user-data/join.h"

#define MAX_EVENTS	256

static struct evlist *evlist;
static bool parsed_before[MAX_EVENTS];
static int samples_inside;

static bool parses(const struct join_event *in)
{
	size_t size = in->event->header.size;
	union perf_event *copy = memcpy(malloc(size), in->event, size);
	struct perf_sample sample;
	bool good = !evlist__parse_sample(evlist, copy, &sample);

	if (good) {
		join_event__complete_sample(in, &sample);
		read_sample(&sample);
		perf_sample__exit(&sample);
	}
	free(copy);
	return good;
}

static int deliver(void *arg __maybe_unused, const struct join_event *out)
{
	if (out->event->header.type == PERF_RECORD_SAMPLE) {
		samples_inside--;
		check(parses(out) == parsed_before[out->file_offset]);
	}
	return 0;
}

static void push(struct user_join *join, struct input *input, u64 index, bool foreign)
{
	static const u32 types[] = {
		PERF_RECORD_SAMPLE, PERF_RECORD_USER_DATA, PERF_RECORD_CALLCHAIN_DEFERRED,
		PERF_RECORD_EXIT,
	};
	u8 kind = take_byte(input);
	struct join_event in = {
		.event = take_event(input, types[kind % 4], kind / 4 % (NR_IDS + 1)),
		.file_offset = index,
	};

	if (foreign)
		off_cpu_sample__swap(evlist, in.event);

	if (in.event->header.type == PERF_RECORD_SAMPLE) {
		samples_inside++;
		parsed_before[index] = parses(&in);
	}

	/* A session checks this first. */
	if (!perf_event__too_small(in.event, NULL))
		check(!user_join__push(join, evlist, &in));
	free(in.event);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	u8 kind = take_byte(&input);
	struct user_join_options options = {
		.deliver = deliver,
		.unordered = kind & 2,
		.max_bytes = 256 << (kind / 4 % 12),
	};
	struct user_join *join = user_join__new(&options);

	evlist = recording(kind & 1);
	samples_inside = 0;

	for (u64 index = 0; input.left && index < MAX_EVENTS; index++) {
		push(join, &input, index, kind & 1);
		/* Each of its three parts may be over by one task's stacks. */
		check(user_join__bytes(join) <= 3 * (options.max_bytes + NR_IDS * (2 << 20)));
	}

	check(!user_join__finish(join));
	check(!samples_inside);
	user_join__delete(join);
	return 0;
}
