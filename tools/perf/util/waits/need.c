// SPDX-License-Identifier: GPL-2.0
#include "waits/need.h"

#include <string.h>

#include <linux/ctype.h>
#include <linux/kernel.h>

#include "off-cpu/read/object.h"
#include "waits/names.h"

#define MAX_WORD	16

/* Parts of the names of functions in the kernel, in the C library and in the runtimes. */
static const char * const * const frames_of_need[WAITS_NR_NEEDS] = {
	[WAITS_NEED_LOCK] = (const char * const []){
		"lll_lock_wait", "pthread_mutex_", "pthread_rwlock_", "lock_contended",
		"read_contended", "write_contended",
		"ObjectMonitor::enter", "ObjectMonitor::Enter", "ReentrantLock.lock",
		"ReentrantLock$Sync.lock", "ReadLock.lock", "WriteLock.lock", "Semaphore.acquire",
		"sys_flock", "fcntl_setlk", NULL
	},
	[WAITS_NEED_BARRIER] = (const char * const []){
		"barrier_wait", "CyclicBarrier.", "Barrier.wait", NULL
	},
	[WAITS_NEED_ROOM] = (const char * const []){
		"pipe_write", "sk_stream_wait_memory", "sock_alloc_send_pskb", "unix_wait_for_peer",
		"n_tty_write", "sys_connect", "sys_mq_timedsend", "sys_msgsnd", "Queue.put", NULL
	},
	[WAITS_NEED_REPLY] = (const char * const []){
		"Future.result", "FutureTask.get", "CompletableFuture.waitingGet", "__future_base",
		"__atomic_futex_unsigned", "getaddrinfo", NULL
	},
	[WAITS_NEED_CONNECTION] = (const char * const []){
		"sys_accept", "inet_csk_accept", "unix_accept", NULL
	},
	[WAITS_NEED_INPUT] = (const char * const []){
		"pipe_read", "sock_recvmsg", "sock_read_iter", "sys_recv", "eventfd_read",
		"n_tty_read", "inotify_read", "timerfd_read", "signalfd_read",
		"sys_mq_timedreceive", "sys_msgrcv", "Queue.take", "Queue.poll", "Queue.get",
		"Receiver<T>::recv", NULL
	},
	[WAITS_NEED_EVENTS] = (const char * const []){
		"epoll_wait", "epoll_pwait", "ep_poll", "do_sys_poll", "do_select",
		"core_sys_select", "io_cqring_wait", "sys_io_uring_enter", "io_sq_thread",
		"io_wq_worker", NULL
	},
	[WAITS_NEED_TIME] = (const char * const []){
		"nanosleep", "usleep", "JVM_Sleep", "Thread.sleep", "time_sleep", NULL
	},
	[WAITS_NEED_EXIT] = (const char * const []){
		"pthread_join", "pthread_clockjoin", "sys_wait4", "sys_waitid", "Thread.join",
		"DestroyJavaVM", "Popen.wait", "ProcessImpl.waitFor", "wait_for_vfork_done", NULL
	},
	[WAITS_NEED_SIGNAL] = (const char * const []){
		"sigtimedwait", "sigsuspend", "sys_pause", NULL
	},
};

static bool shows_need(const char *frame, enum waits_need need)
{
	for (const char * const *part = frames_of_need[need]; *part; part++) {
		if (strstr(frame, *part))
			return true;
	}
	return false;
}

/*
 * @frames are those beneath the program's own, from the outside in. The first that tells wins.
 * But any call may have to take a lock, as Python's do when they return.
 */
enum waits_need waits_need__of_frames(const char * const *frames, u32 nr)
{
	enum waits_need found = WAITS_NEED_OTHER;

	for (u32 i = 0; i < nr; i++) {
		if (shows_need(frames[i], WAITS_NEED_LOCK))
			return WAITS_NEED_LOCK;

		for (int need = WAITS_NEED_LOCK + 1; !found && need < WAITS_NR_NEEDS; need++) {
			if (frames_of_need[need] && shows_need(frames[i], need))
				found = need;
		}
	}
	return found;
}

/* What the kernel's frames would show, for a recording that has none. */
enum waits_need waits_need__of_call(const struct off_cpu_wake *wake)
{
	if (wake->hints & OFF_CPU_HINT_POLLING)
		return WAITS_NEED_EVENTS;
	if (wake->hints & OFF_CPU_HINT_READING)
		return WAITS_NEED_INPUT;
	if (wake->hints & OFF_CPU_HINT_WRITING)
		return WAITS_NEED_ROOM;
	if (wake->hints & OFF_CPU_HINT_LISTENING)
		return WAITS_NEED_CONNECTION;
	if (wake->hints & OFF_CPU_HINT_SLEEPING)
		return WAITS_NEED_TIME;
	if (wake->hints & OFF_CPU_HINT_SIGNAL)
		return WAITS_NEED_SIGNAL;
	if (wake->object.kind == OFF_CPU_OBJECT_CHILD)
		return WAITS_NEED_EXIT;

	return wake->object.kind == OFF_CPU_OBJECT_FILE_LOCK ? WAITS_NEED_LOCK : WAITS_NEED_OTHER;
}

enum waits_need waits_need__of_wake(const struct off_cpu_wake *wake)
{
	if (wake->object.kind == OFF_CPU_OBJECT_JOIN || wake->object.kind == OFF_CPU_OBJECT_CHILD)
		return WAITS_NEED_EXIT;
	if (off_cpu_object__is_lock(&wake->object))
		return WAITS_NEED_LOCK;
	if (wake->hints & OFF_CPU_HINT_WRITING)
		return WAITS_NEED_ROOM;
	if (wake->hints & OFF_CPU_HINT_CONNECTED)
		return WAITS_NEED_REPLY;
	if (wake->hints & OFF_CPU_HINT_ACCEPTED)
		return WAITS_NEED_REQUEST;

	return wake->hints & OFF_CPU_HINT_LISTENING ? WAITS_NEED_CONNECTION : WAITS_NEED_OTHER;
}

static const char * const * const word_lists[] = {
	[WAITS_WORDS_MEANS] = (const char * const []){
		"wait", "waits", "await", "sleep", "usleep", "msleep", "nanosleep", "nap", "doze",
		"delay", "pause", "park", "block", "for", "until", "timed", "timeout", "ms", "us",
		"ns", "sec", "secs", "seconds", "millis", "micros", "msec", "usec", "cond",
		"condition", "cv", "variable", "futex", "sem", "semaphore", "event", "read", "recv",
		"get", "all", "full", "do", "os", "sys", "impl", "low", "internal", "intr",
		NULL
	},
	[WAITS_WORDS_LOOP] = (const char * const []){
		"loop", "main", "thread", "worker", "forever", "routine", "daemon", NULL
	},
	[WAITS_WORDS_WORK] = (const char * const []){
		"enqueue", "push", "put", "submit", "send", "write", "append", "flush", "commit",
		"query", "call", "fetch", "rpc", "future", "result", "reply", "response", "retry",
		"backoff", "throttle", "space", "room", "nonfull", NULL
	},
	[WAITS_WORDS_LOCK] = (const char * const []){
		"lock", "acquire", NULL
	},
	[WAITS_WORDS_IDLE] = (const char * const []){
		"idle", "dequeue", "pop", "take", "next", "empty", "nonempty", "accept", "listen",
		"tick", "ticker", "heartbeat", "periodic", "periodically", "interval", "timer",
		"watchdog", "monitor", "progress", "cron", "scheduler", "housekeeping",
		"housekeeper", "janitor", "reaper", "stats", "metrics", "think", "pace", NULL
	},
};

static enum waits_words list_of(const char *word)
{
	for (int list = WAITS_WORDS_MEANS; list <= WAITS_WORDS_IDLE; list++) {
		for (const char * const *known = word_lists[list]; *known; known++) {
			if (!strcmp(*known, word))
				return list;
		}
	}
	return WAITS_WORDS_NONE;
}

/* Copy the next word of @name to @word, in lower case. Returns the rest. */
static const char *take_word(const char *name, char word[MAX_WORD + 1])
{
	int len = 0;

	for (; isalpha(*name); name++) {
		/* A capital begins a word, as in "getTask" and in "LWLock". */
		if (len && isupper(*name) && (islower(name[-1]) || islower(name[1])))
			break;
		if (len < MAX_WORD)
			word[len++] = tolower(*name);
	}
	word[len] = '\0';
	return name;
}

/* The function's own name in @name, which has been shortened. */
static const char *without_scopes(char *name)
{
	char *start = name;

	name[strcspn(name, " ")] = '\0';
	for (; *name; name++) {
		if ((*name == ':' || *name == '.') && isalpha(name[1]))
			start = name + 1;
	}
	return start;
}

/* The word that says most wins. A name is of the means only if all of its words are. */
enum waits_words waits_words__of(const char *symbol)
{
	char buf[WAITS_NAME_SIZE];
	const char *name = *symbol == '[' ? "" :
			   without_scopes((char *)waits_name__shorten(symbol, buf));
	enum waits_words most = WAITS_WORDS_NONE;
	char word[MAX_WORD + 1];
	bool all_known = true;

	while (*name) {
		enum waits_words list;

		if (!isalpha(*name)) {
			name++;
			continue;
		}

		name = take_word(name, word);
		list = list_of(word);
		/* Only the last word says what a function is: "flush_thread", "worker_flush". */
		if (list == WAITS_WORDS_LOOP && strpbrk(name, "aeiouy"))
			list = WAITS_WORDS_NONE;
		else if (list == WAITS_WORDS_LOOP && most == WAITS_WORDS_WORK)
			most = WAITS_WORDS_NONE;
		all_known &= !!list;
		most = max(most, list);
	}
	return most == WAITS_WORDS_MEANS && !all_known ? WAITS_WORDS_NONE : most;
}
