/* SPDX-License-Identifier: GPL-2.0 */
/* Turn a fuzzer's bytes into the events of a recording, few bytes to a word. */
#ifndef FUZZ_EVENTS_H
#define FUZZ_EVENTS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <internal/evlist.h>
#include <linux/kernel.h>

#include "event.h"
#include "evlist.h"
#include "evsel.h"
#include "off-cpu/read/sample.h"
#include "off_cpu.h"
#include "sample.h"

#define MAX_WORDS	(PERF_SAMPLE_MAX_SIZE / sizeof(u64) - 1)
#define USER_STATE	(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

#define check(condition) do {						\
	if (!(condition)) {						\
		fprintf(stderr, "line %d: %s\n", __LINE__, #condition);	\
		abort();						\
	}								\
} while (0)

/* The ids of the events. */
enum { DWARF = 1, FRAMES, COOKIE, OFF_CPU_FRAMES, OFF_CPU_DWARF, NR_IDS };

struct input {
	const u8 *next;
	size_t left;
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static inline u8 take_byte(struct input *in)
{
	if (!in->left)
		return 0;

	in->left--;
	return *in->next++;
}

static inline u64 take_word(struct input *in)
{
	static const u64 special[] = {
		PERF_CONTEXT_KERNEL, PERF_CONTEXT_USER, PERF_CONTEXT_USER_DEFERRED, ~0ULL,
		PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, USER_STATE,
		USER_STATE | PERF_SAMPLE_CALLCHAIN, 32768, 65528, 1 << 20, 1ULL << 61,
	};
	u64 word = take_byte(in);

	if (word < 0xf0)
		return word;
	if (word - 0xf0 < ARRAY_SIZE(special))
		return special[word - 0xf0];

	for (int i = 0; i < 8; i++)
		word = word << 8 | take_byte(in);
	return word;
}

/* In an allocation of just its size, so that AddressSanitizer sees a read past it. */
static inline union perf_event *take_event(struct input *in, u32 type, u64 id)
{
	static u64 words[MAX_WORDS];
	size_t nr = 1, given = take_byte(in) % 64, filler = take_byte(in);
	struct perf_event_header header = { .type = type };
	size_t filler_at = take_byte(in) % 64;

	if (type == PERF_RECORD_SAMPLE)
		words[nr++] = id;

	for (size_t i = 0; i < given; i++) {
		/* Now and then, enough for a chunk of stack or a record of the largest size. */
		for (size_t n = filler >= 0xf0 && i == filler_at ? (filler & 15) * 512 : 0; n; n--)
			words[nr++] = 0;
		words[nr++] = take_word(in);
	}

	if (type != PERF_RECORD_SAMPLE)
		words[nr++] = id;

	header.size = nr * sizeof(u64);
	memcpy(words, &header, sizeof(header));
	return memcpy(malloc(header.size), words, header.size);
}

static inline void add_evsel(struct evlist *evlist, u64 id)
{
	bool off_cpu = id >= OFF_CPU_FRAMES, dwarf = id == DWARF || id == OFF_CPU_DWARF;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = off_cpu ? PERF_COUNT_SW_BPF_OUTPUT : PERF_COUNT_SW_CPU_CLOCK,
		.sample_id_all = 1,
		.defer_callchain = id == COOKIE,
		.user_data = id != COOKIE,
		.exclude_callchain_user = dwarf,
		.sample_max_stack = id == FRAMES ? 4 : 0,
		.sample_regs_user = 3,
		.sample_stack_user = PERF_USER_DATA_MAX_STACK,
	};
	struct evsel *evsel = evsel__new(&attr);

	evsel->core.attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID |
				       PERF_SAMPLE_CALLCHAIN | (dwarf ? USER_STATE : 0) |
				       (off_cpu ? PERF_SAMPLE_RAW : 0) |
				       (attr.user_data ? PERF_SAMPLE_USER_DATA_ID : 0);
	evsel->sample_size = __evsel__sample_size(evsel->core.attr.sample_type);
	evsel->name = strdup(off_cpu ? OFFCPU_EVENT : "clock");
	evsel__calc_id_pos(evsel);

	evlist__add(evlist, evsel);
	check(!perf_evsel__alloc_id(&evsel->core, 1, 1));
	perf_evlist__id_add(evlist__core(evlist), &evsel->core, 0, 0, id);
}

static inline struct evlist *recording(bool foreign)
{
	static struct evlist *evlist;
	struct evsel *evsel;

	if (!evlist) {
		evlist = evlist__new();
		for (u64 id = 1; id < NR_IDS; id++)
			add_evsel(evlist, id);
	}

	evlist__for_each_entry(evlist, evsel)
		evsel->needs_swap = foreign;
	return evlist;
}

/* Read all that a reader would, so that AddressSanitizer checks it. */
static inline void read_sample(const struct perf_sample *sample)
{
	static char copy[PERF_USER_DATA_MAX_STACK];

	if (sample->callchain)
		memcpy(copy, sample->callchain->ips, sample->callchain->nr * sizeof(u64));
	if (sample->user_stack.size)
		memcpy(copy, sample->user_stack.data, sample->user_stack.size);
	if (sample->raw_size)
		memcpy(copy, sample->raw_data, sample->raw_size);
	asm volatile("" : : "r" (copy) : "memory");
}

#endif /* FUZZ_EVENTS_H */
