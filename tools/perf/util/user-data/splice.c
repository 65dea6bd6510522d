// SPDX-License-Identifier: GPL-2.0
/*
 * Put a user callchain, registers and stack into the bytes of a sample.
 *
 * Everything else is copied as it is. Unlike parsing the sample and synthesizing
 * it again, that cannot lose a field, and leaves its byte order alone.
 */
#include "user-data/splice.h"

#include <string.h>

#include <linux/bitops.h>
#include <linux/kernel.h>

#include "user-data/record.h"
#include "util/event.h"
#include "util/evsel.h"
#include "util/sample.h"

/* A callchain in the raw data is not aligned. */
static u64 word_at(const void *event, size_t offset)
{
	u64 word;

	memcpy(&word, event + offset, sizeof(word));
	return word;
}

/* An off-CPU sample has its callchain in its raw data. */
bool perf_sample__callchain_in_raw_data(const struct perf_sample *sample)
{
	const void *callchain = sample->callchain;

	return sample->raw_data && callchain >= sample->raw_data &&
	       callchain < sample->raw_data + sample->raw_size;
}

/* @sample must have been parsed from @event. */
void splice_points__init(struct splice_points *at, const union perf_event *event,
			 const struct perf_sample *sample)
{
	u64 type = sample->evsel->core.attr.sample_type;

	memset(at, 0, sizeof(*at));

	if (sample->callchain) {
		at->chain.start = (void *)sample->callchain - (void *)event;
		at->chain.end = at->chain.start + (1 + word_at(sample->callchain, 0)) * sizeof(u64);

		if (perf_sample__callchain_in_raw_data(sample))
			at->raw_size = sample->raw_data - (void *)event - sizeof(u32);
		else if (sample->deferred_callchain)
			at->chain_marker_size = 2 * sizeof(u64);

		at->chain.end -= at->chain_marker_size;
	}

	if (type & PERF_SAMPLE_REGS_USER) {
		const struct regs_dump *regs = sample->user_regs;

		at->regs.start = regs->offset;
		at->regs.end = regs->offset + (1 + hweight64(regs->mask)) * sizeof(u64);
	}

	if (type & PERF_SAMPLE_STACK_USER) {
		u64 size = word_at(event, sample->user_stack.offset);

		at->stack.start = sample->user_stack.offset;
		at->stack.end = at->stack.start + sizeof(u64) + (size ? size + sizeof(u64) : 0);
	}
}

struct splicer {
	const void *in;
	void *out;
	size_t in_pos;
	size_t out_pos;
	/* By how much the sample may still grow. */
	size_t room;
};

static void put(struct splicer *s, const void *data, size_t size)
{
	memcpy(s->out + s->out_pos, data, size);
	s->out_pos += size;
}

static void put_word(struct splicer *s, u64 word)
{
	put(s, &word, sizeof(word));
}

/* Copy the input up to @start, and leave out what is between that and @end. */
static void replace(struct splicer *s, size_t start, size_t end)
{
	put(s, s->in + s->in_pos, start - s->in_pos);
	s->in_pos = end;
}

/* How many more frames the kernel would have stored. It does not count markers. */
static u64 frames_allowed(const struct splicer *s, const struct splice_field *chain, u64 max_frames)
{
	if (!max_frames)
		return UINT64_MAX;

	for (size_t pos = chain->start + sizeof(u64); pos < chain->end; pos += sizeof(u64))
		max_frames -= max_frames && word_at(s->in, pos) < PERF_CONTEXT_MAX;

	return max_frames;
}

/* Returns true if the callchain is as long as it may get. */
static bool splice_chain(struct splicer *s, const struct splice_points *at,
			 const struct ip_callchain *user, u16 max_frames)
{
	u64 words = s->room / sizeof(u64), limit = 0, frames = 0, nr;

	if (user) {
		limit = min(frames_allowed(s, &at->chain, max_frames), words ? words - 1 : 0);
		frames = min(user->nr, limit);
	}

	replace(s, at->chain.end, at->chain.end + at->chain_marker_size);
	if (frames) {
		put_word(s, PERF_CONTEXT_USER);
		put(s, user->ips, frames * sizeof(u64));
	}

	/* Nothing before the callchain has moved. */
	nr = (s->out_pos - at->chain.start) / sizeof(u64) - 1;
	memcpy(s->out + at->chain.start, &nr, sizeof(nr));
	if (at->raw_size)
		*(u32 *)(s->out + at->raw_size) += s->out_pos - at->chain.end;

	s->room -= s->out_pos - at->chain.end;
	return user && user->nr && frames == limit;
}

/* Returns true if only the beginning of the stack fits. */
static bool splice_stack(struct splicer *s, const struct splice_field *field,
			 const struct user_data *user)
{
	u64 fits = s->room > sizeof(u64) ? round_down(s->room - sizeof(u64), sizeof(u64)) : 0;
	u64 size = min(user->stack_size, fits), padded = round_up(size, sizeof(u64));

	replace(s, field->start, field->end);
	put_word(s, padded);
	if (size) {
		put(s, user->stack, padded);
		put_word(s, size);
	}

	return size < user->stack_size;
}

/**
 * user_splice - Merge deferred user state into a sample
 * @out: Takes the result, of up to USER_SPLICE_MAX_SIZE bytes
 * @in: The sample
 * @at: Its fields
 * @user: Frames to append, and registers and a padded stack to replace its own
 * @max_frames: The limit on kernel and user frames together, or 0
 */
struct splice_result user_splice(union perf_event *out, const union perf_event *in,
				 const struct splice_points *at, const struct user_data *user,
				 u16 max_frames)
{
	struct splicer s = {
		.in = in,
		.out = out,
		.room = USER_SPLICE_MAX_SIZE - round_down(in->header.size, sizeof(u64)),
	};
	size_t regs_size = hweight64(user->regs_mask) * sizeof(u64);
	struct splice_result result = {};
	bool regs, stack = user->stack && at->stack.start;

	s.room += at->chain_marker_size;
	if (stack)
		s.room += at->stack.end - at->stack.start - sizeof(u64);

	/* The registers come first: a stack is no use without them. */
	regs = user->regs && at->regs.start && regs_size <= s.room;
	if (regs)
		s.room -= regs_size;

	if (at->chain.start)
		result.cut_frames = splice_chain(&s, at, user->callchain, max_frames);

	if (regs) {
		replace(&s, at->regs.start, at->regs.end);
		put_word(&s, user->regs_abi);
		put(&s, user->regs, regs_size);
	}

	if (stack)
		result.cut_stack = splice_stack(&s, &at->stack, user);

	replace(&s, in->header.size, in->header.size);
	out->header.size = s.out_pos;
	out->header.misc &= ~PERF_RECORD_MISC_USER_DATA;

	return result;
}

/**
 * user_splice__frames - Make a sample with a stack dump into one with a callchain
 * @out: Takes the result, which has no fields for user registers or a stack
 * @in: The sample, which must have both fields and a callchain
 * @at: Its fields
 * @frames: What to append to its callchain, after a context marker
 */
void user_splice__frames(union perf_event *out, const union perf_event *in,
			 const struct splice_points *at, const struct ip_callchain *frames)
{
	struct splicer s = {
		.in = in,
		.out = out,
		.room = USER_SPLICE_MAX_SIZE - round_down(in->header.size, sizeof(u64)) +
			at->stack.end - at->regs.start,
	};

	splice_chain(&s, at, frames, /*max_frames=*/0);
	replace(&s, at->regs.start, at->stack.end);
	replace(&s, in->header.size, in->header.size);
	out->header.size = s.out_pos;
	out->header.misc &= ~PERF_RECORD_MISC_USER_DATA;
}
