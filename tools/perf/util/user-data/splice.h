/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_USER_DATA_SPLICE_H
#define __PERF_USER_DATA_SPLICE_H

#include <stdbool.h>
#include <linux/types.h>

struct ip_callchain;
struct perf_sample;
struct user_data;
union perf_event;

/* The largest aligned size that fits in perf_event_header::size. */
#define USER_SPLICE_MAX_SIZE	65528

/* Byte offsets into a sample. A field that the sample lacks starts at 0. */
struct splice_field {
	u16 start;
	u16 end;
};

/* Where a sample's user state goes. */
struct splice_points {
	/* The part of the callchain that is kept, starting at its nr field. */
	struct splice_field chain;
	/* The bytes after that part which are removed: a deferral marker and its cookie. */
	u16 chain_marker_size;
	/* The offset of the raw data's size field, if the callchain is in the raw data. */
	u16 raw_size;
	struct splice_field regs;
	struct splice_field stack;
};

/* What did not fit. */
struct splice_result {
	bool cut_frames;
	bool cut_stack;
};

bool perf_sample__callchain_in_raw_data(const struct perf_sample *sample);

void splice_points__init(struct splice_points *at, const union perf_event *event,
			 const struct perf_sample *sample);

struct splice_result user_splice(union perf_event *out, const union perf_event *in,
				 const struct splice_points *at, const struct user_data *user,
				 u16 max_frames);
void user_splice__frames(union perf_event *out, const union perf_event *in,
			 const struct splice_points *at, const struct ip_callchain *frames);

#endif /* __PERF_USER_DATA_SPLICE_H */
