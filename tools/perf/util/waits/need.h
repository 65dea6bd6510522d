/* SPDX-License-Identifier: GPL-2.0 */
/* What a thread needs in order to go on, as far as the stack and the object of its sleep show. */
#ifndef __PERF_WAITS_NEED_H
#define __PERF_WAITS_NEED_H

#include <stdbool.h>
#include <linux/types.h>

struct off_cpu_wake;

enum waits_need {
	/* Nothing more is known, as at a futex or a semaphore. */
	WAITS_NEED_OTHER,
	WAITS_NEED_LOCK,
	WAITS_NEED_BARRIER,
	/* Room in a pipe, a socket or a queue. */
	WAITS_NEED_ROOM,
	/* Data on a connection that it has made itself, or the result of a future. */
	WAITS_NEED_REPLY,
	/* Data on a connection that it has accepted. */
	WAITS_NEED_REQUEST,
	WAITS_NEED_CONNECTION,
	/* Data from any other file, or an item from a queue. */
	WAITS_NEED_INPUT,
	/* Any of several events, as in epoll_wait(). */
	WAITS_NEED_EVENTS,
	/* Only that time passes, as in nanosleep(). */
	WAITS_NEED_TIME,
	/* The end of a thread or a child. */
	WAITS_NEED_EXIT,
	WAITS_NEED_SIGNAL,
	WAITS_NR_NEEDS
};

/* What the words in a name suggest. They are weak evidence. */
enum waits_words {
	WAITS_WORDS_NONE,
	/* Only how it waits, as in "sleep_ms" or "cond_wait". */
	WAITS_WORDS_MEANS,
	/* That it is a thread's outer loop, as in "flush_thread". */
	WAITS_WORDS_LOOP,
	/* That it waits in the course of some work, as in "enqueue". */
	WAITS_WORDS_WORK,
	WAITS_WORDS_LOCK,
	/* That it waits for work, as in "dequeue" or "heartbeat". */
	WAITS_WORDS_IDLE,
};

enum waits_need waits_need__of_frames(const char * const *frames, u32 nr);
enum waits_need waits_need__of_call(const struct off_cpu_wake *wake);
enum waits_need waits_need__of_wake(const struct off_cpu_wake *wake);
enum waits_words waits_words__of(const char *symbol);

#endif /* __PERF_WAITS_NEED_H */
