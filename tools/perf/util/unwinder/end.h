/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_UNWINDER_END_H
#define __PERF_UNWINDER_END_H

/* Why a user stack ends where it does. perf record --unwind puts these numbers in perf.data. */
enum stack_end {
	STACK_END__WHOLE,

	/* Because of the object that contains the last frame. */
	STACK_END__NO_FILE,
	STACK_END__NO_TABLE,
	STACK_END__BAD_FRAME,

	STACK_END__MAX_FRAMES,
	STACK_END__OTHER_STACK,

	/* At the end of the dump, for one of these reasons. */
	STACK_END__DUMP_SIZE,
	STACK_END__DUMP_FAULT,
	STACK_END__DUMP_LOSS,
	STACK_END__DUMP_INLINE,
	STACK_END__DUMP_UNKNOWN_BASE,
	STACK_END__DUMP_THROTTLED,

	/* There was no dump. */
	STACK_END__NO_ROOM,
	STACK_END__LOST,
	STACK_END__UNFINISHED,

	/* perf record --unwind could not use the dump. */
	STACK_END__OTHER_ARCH,

	/* The first frame is in no known mapping. */
	STACK_END__NO_MAP,

	/* The frames of Python, Java or Go could not be read. */
	STACK_END__RUNTIME,

	/* The thread ran the kernel's copy of an instruction that has a uprobe. */
	STACK_END__UPROBE,

	STACK_END__NR
};

#endif /* __PERF_UNWINDER_END_H */
