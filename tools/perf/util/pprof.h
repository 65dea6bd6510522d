/* SPDX-License-Identifier: GPL-2.0 */
/* Build a profile in pprof's format. This knows nothing of sessions. */
#ifndef __PERF_PPROF_H
#define __PERF_PPROF_H

#include <stdbool.h>
#include <linux/types.h>

struct pprof;

/* All strings are given as indices from pprof__string(). */
struct pprof_mapping {
	u64 start, limit, offset;
	u64 filename, build_id;
};

struct pprof_line {
	u64 name, filename, line;
};

struct pprof_sample {
	/* From pprof__sample_type(). */
	u64 type;
	/* The labels. Those that are 0 are left out. */
	u64 pid, tid, thread, wait;
	u64 nr;
	/* The innermost comes first. */
	u64 locations[];
};

struct pprof_summary {
	/* The sample type that a viewer shows first. */
	u64 default_type;
	/* The mapping of the program, as opposed to those of its libraries, or 0. */
	u64 main_mapping;
	/* Since the epoch, or 0. */
	u64 start_ns;
	u64 duration_ns;
};

struct pprof *pprof__new(void);
void pprof__delete(struct pprof *pprof);

/* If memory runs out, these return 0 and pprof__write() fails. */
u64 pprof__string(struct pprof *pprof, const char *text);
u64 pprof__sample_type(struct pprof *pprof, const char *name, const char *unit);
u64 pprof__mapping(struct pprof *pprof, const struct pprof_mapping *mapping);
u64 pprof__find_location(struct pprof *pprof, u64 mapping, u64 address);
u64 pprof__add_location(struct pprof *pprof, u64 mapping, u64 address,
			const struct pprof_line *lines, unsigned int nr_lines);
void pprof__add_sample(struct pprof *pprof, const struct pprof_sample *sample, u64 value);
void pprof__add_comment(struct pprof *pprof, const char *text);

int pprof__write(struct pprof *pprof, const struct pprof_summary *summary, int fd);

#endif /* __PERF_PPROF_H */
