/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Some frames are in no stack dump, and have to be read as the sample is taken. perf tells the
 * recorder which processes to watch. That sends a capture just before each of their samples.
 * None of this goes into perf.data.
 */
#ifndef __PERF_RUNTIME_MESSAGE_H
#define __PERF_RUNTIME_MESSAGE_H

#ifdef __bpf__
#include "vmlinux.h"
#else
#include <linux/perf_event.h>
#include <linux/types.h>
#endif

/* A program as it was loaded. It is the same for the children that fork() makes. */
struct runtime_watch_key {
	__u64 start_code, end_code, start_stack;
};

enum runtime_watch_kind {
	RUNTIME_WATCH_PYTHON = 1,
	RUNTIME_WATCH_FRAME_POINTERS,
};

/* The offsets of members in CPython's structures. */
struct python_layout {
	/* Where the list of interpreters begins, and the address of the type of code objects. */
	__u64 interpreters, code_type;
	__u16 next_interpreter, first_thread;
	__u8 next_thread, thread_id;
	/* In a thread. If @has_cframe, it points to a structure that has the frame at @cframe. */
	__u8 frame, has_cframe, cframe;
	/* In a frame. Before 3.11 there is no owner, and the instruction is a 32-bit index. */
	__u8 caller, code, instruction, owner;
	/* How much of a frame has those. */
	__u8 frame_size;
	/* In a code object. Before 3.11 it does not contain the bytecode. */
	__u8 first_line, file, name, lines, bytecode;
	/* Where a string has its characters, if they are ASCII and if not. */
	__u8 ascii, unicode;
	__u8 minor_version;
};

struct runtime_watch {
	__u64 kind;
	struct python_layout python;
};

/* The types in the header of a message. They are the last that the kernel could use. */
#define RUNTIME_MESSAGE_CAPTURE	62
#define RUNTIME_MESSAGE_CODE	63

#define RUNTIME_MAX_CAPTURED	512

/*
 * For Python: the id of a code object, and the offset in its bytecode. With frame pointers: the
 * address of a frame record, and its return address.
 */
struct runtime_captured_frame {
	__u64 id, at;
};

struct runtime_capture {
	struct perf_event_header header;
	/* By the clock of the events, and not later than the sample. */
	__u64 time;
	__u32 pid, tid;
	/* The user's stack pointer. */
	__u64 sp;
	__u16 kind;
	/* The walk has not reached the outermost frame. */
	__u16 is_cut;
	__u32 nr;
	/* Only the first @nr are sent. */
	struct runtime_captured_frame frames[RUNTIME_MAX_CAPTURED];
};

#define PYTHON_CODE_SLOTS	32768
#define PYTHON_MAX_TEXT		512
#define PYTHON_MAX_LINES	8192

/* It is sent before the first capture that has its id, and again if another id took its slot. */
struct python_code_message {
	struct perf_event_header header;
	__u64 id;
	__u32 first_line;
	__u16 minor_version;
	__u16 lines_size;
	struct python_text {
		/* In bytes: of all characters, and of one. */
		__u32 size, width;
		__u8 data[PYTHON_MAX_TEXT];
	} name, file;
	/* The table from bytecode to lines, or its first part. Only @lines_size bytes are sent. */
	__u8 lines[PYTHON_MAX_LINES];
};

#ifndef __bpf__
/* The recorder's side. @watch is NULL if there is none, and may be called by any thread. */
struct runtime_watcher {
	int (*watch)(void *arg, const struct runtime_watch_key *key,
		     const struct runtime_watch *watch);
	void *arg;
};
#endif

#endif /* __PERF_RUNTIME_MESSAGE_H */
