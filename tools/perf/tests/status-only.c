// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "debug.h"
#include "event.h"
#include "machine.h"
#include "map.h"
#include "maps.h"
#include "sample.h"
#include "tests.h"
#include "thread.h"

#define PARENT	10
#define CHILD	20
#define MAP_LEN	4096

static struct perf_sample sample = { .cpumode = PERF_RECORD_MISC_USER };

/* Give the process a single mapping, at the page whose number is its pid. */
static int map_own_page(struct machine *machine, u32 pid)
{
	union perf_event event = {
		.mmap = {
			.header.misc = PERF_RECORD_MISC_USER,
			.pid = pid, .tid = pid, .start = pid * MAP_LEN, .len = MAP_LEN,
			.filename = "/no/such/file",
		},
	};

	return machine__process_mmap_event(machine, &event, &sample);
}

static int fork_child(struct machine *machine, u16 misc)
{
	union perf_event event = {
		.fork = {
			.header.misc = misc,
			.pid = CHILD, .tid = CHILD, .ppid = PARENT, .ptid = PARENT,
		},
	};

	return machine__process_fork_event(machine, &event, &sample);
}

static bool child_has_page_of(struct machine *machine, u32 pid)
{
	struct thread *thread = machine__findnew_thread(machine, CHILD, CHILD);
	struct map *map = maps__find(thread__maps(thread), pid * MAP_LEN);
	bool found = map;

	map__put(map);
	thread__put(thread);
	return found;
}

static int test__status_only(struct test_suite *test __maybe_unused, int subtest __maybe_unused)
{
	struct machines machines;
	struct machine *host = &machines.host;

	TEST_ASSERT_VAL("no machine", !machines__init(&machines, /*session=*/NULL));
	TEST_ASSERT_VAL("mmap failed", !map_own_page(host, PARENT));

	TEST_ASSERT_VAL("fork failed", !fork_child(host, PERF_RECORD_MISC_STATUS_ONLY));
	TEST_ASSERT_VAL("copied the parent's maps", !child_has_page_of(host, PARENT));

	TEST_ASSERT_VAL("mmap failed", !map_own_page(host, CHILD));
	TEST_ASSERT_VAL("fork failed", !fork_child(host, PERF_RECORD_MISC_STATUS_ONLY |
							 PERF_RECORD_MISC_FORK_EXEC));
	TEST_ASSERT_VAL("wiped the thread", child_has_page_of(host, CHILD));

	/* A real fork still makes a new thread. */
	TEST_ASSERT_VAL("fork failed", !fork_child(host, 0));
	TEST_ASSERT_VAL("kept the old maps", !child_has_page_of(host, CHILD));
	TEST_ASSERT_VAL("lacks the parent's maps", child_has_page_of(host, PARENT));

	machines__exit(&machines);
	return TEST_OK;
}

DEFINE_SUITE("Status-only fork", status_only);
