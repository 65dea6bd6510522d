// SPDX-License-Identifier: GPL-2.0
/* What a thread has waited on, from the arguments of its system call. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <linux/audit.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "off-cpu/format/object.h"
#include "off-cpu/futex.h"
#include "off-cpu/native/native.h"
#include "trace/beauty/syscalltbl.h"

#define MAX_POLLED	64
#define MAX_FUTEXES	4096
#define NR_CACHED	512

/* The system calls, by what their arguments are and what they wait for. */
enum call_kind {
	CALL_OTHER = 1,
	CALL_READ,
	CALL_WRITE,
	CALL_ACCEPT,
	CALL_FILE,
	CALL_POLL,
	CALL_SELECT,
	CALL_EPOLL,
	CALL_RING,
	CALL_FLOCK,
	CALL_FCNTL,
	CALL_FUTEX,
	CALL_WAIT4,
	CALL_WAITID,
	CALL_SPAWN,
	CALL_SEMOP,
	CALL_RECEIVE,
	CALL_SEND,
	CALL_SLEEP,
	CALL_SIGNAL,
	NR_CALL_KINDS
};

static const struct {
	const char *names;
	/* For a sleep in it that a signal can interrupt. */
	u64 hint;
} calls[NR_CALL_KINDS] = {
	[CALL_READ]	= { " read readv preadv2 recvfrom recvmsg recvmmsg ",
			    OFF_CPU_HINT_READING },
	[CALL_WRITE]	= { " write writev pwritev2 sendto sendmsg sendmmsg sendfile connect ",
			    OFF_CPU_HINT_WRITING },
	[CALL_ACCEPT]	= { " accept accept4 ", OFF_CPU_HINT_LISTENING },
	[CALL_FILE]	= {
		" ioctl pread64 pwrite64 preadv pwritev fsync fdatasync ftruncate fallocate readahead getdents64 sync_file_range "
	},
	[CALL_POLL]	= { " poll ppoll ", OFF_CPU_HINT_POLLING },
	[CALL_SELECT]	= { " select pselect6 _newselect ", OFF_CPU_HINT_POLLING },
	[CALL_EPOLL]	= { " epoll_wait epoll_pwait epoll_pwait2 ", OFF_CPU_HINT_POLLING },
	[CALL_RING]	= { " io_uring_enter ", OFF_CPU_HINT_POLLING },
	[CALL_FLOCK]	= { " flock " },
	[CALL_FCNTL]	= { " fcntl " },
	[CALL_FUTEX]	= { " futex " },
	[CALL_WAIT4]	= { " wait4 waitpid " },
	[CALL_WAITID]	= { " waitid " },
	[CALL_SPAWN]	= { " vfork clone clone3 " },
	[CALL_SEMOP]	= { " semop semtimedop " },
	[CALL_RECEIVE]	= { " mq_timedreceive msgrcv ", OFF_CPU_HINT_READING },
	[CALL_SEND]	= { " mq_timedsend msgsnd ", OFF_CPU_HINT_WRITING },
	[CALL_SLEEP]	= { " nanosleep clock_nanosleep ", OFF_CPU_HINT_SLEEPING },
	[CALL_SIGNAL]	= { " pause rt_sigsuspend rt_sigtimedwait ", OFF_CPU_HINT_SIGNAL },
};

struct call {
	struct native *native;
	const struct native_wait *wait;
	const struct native_user *user;
	const __u64 *args;
	/* The thread is still blocked, so its descriptors and its memory are those of the wait. */
	bool goes_on;
	struct off_cpu_wake *wake;
};

/* What a futex has been found to be part of. */
struct futex {
	u64 kind, address;
};

static enum call_kind find_kind(u32 arch, int nr)
{
	const char *name = syscalltbl__name((u16)arch, nr);
	char word[64];

	scnprintf(word, sizeof(word), " %s ", name ?: "?");
	for (int kind = CALL_OTHER + 1; kind < NR_CALL_KINDS; kind++) {
		if (strstr(calls[kind].names, word))
			return kind;
	}
	return CALL_OTHER;
}

static enum call_kind kind_of(const struct perf_wait_call *call)
{
	/* A machine has at most one 64-bit ABI and one other. */
	static u8 kinds[2][NR_CACHED];
	u8 *of_abi = kinds[!(call->arch & __AUDIT_ARCH_64BIT)];
	int nr = call->wait.syscall;

	if (nr < 0 || nr >= NR_CACHED)
		return CALL_OTHER;
	if (!of_abi[nr])
		of_abi[nr] = find_kind(call->arch, nr);
	return of_abi[nr];
}

/* A process whose stack was not dumped may keep its mappings locked, so a read would hang. */
static bool read_memory(const struct call *call, void *to, u64 address, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)(uintptr_t)address, size };
	struct native_process *process = call->wait->thread->process;
	ssize_t done;

	if (process->is_closed || (call->goes_on && !call->user->stack_size))
		return false;

	done = process_vm_readv(call->wait->thread->tid, &local, 1, &remote, 1, 0);
	process->is_closed = done < 0 && errno == EPERM;
	return done == (ssize_t)size;
}

/* Read memory as it was in the wait, or as the call has returned. */
static bool read_argument(const struct call *call, void *to, u64 address, size_t size)
{
	u64 offset = address - call->wait->call.wait.sp;

	if (offset < call->user->stack_size && size <= call->user->stack_size - offset)
		return memcpy(to, call->user->stack + offset, size);

	return call->goes_on && read_memory(call, to, address, size);
}

static const struct native_file *name_file(struct call *call, int fd)
{
	const struct native_file *file = native__file(call->native, call->wait, fd, call->goes_on);

	if (file) {
		call->wake->object = file->object;
		call->wake->hints |= file->hints;
	}
	return file;
}

/* /proc/locks has no pid for a lock of an open file description. */
static void name_file_lock(struct call *call, bool has_pid)
{
	struct off_cpu_object *object = &call->wake->object;
	struct native_process *process = NULL;

	if (name_file(call, call->args[0]) && call->goes_on && has_pid)
		process = native__find_process(call->native,
					       native__lock_holder(call->wait->thread->pid,
								   object->values[OFF_CPU_INODE]));

	object->kind = OFF_CPU_OBJECT_FILE_LOCK;
	object->values[OFF_CPU_HOLDER_PID] = process ? process->pid : 0;
	if (process && process->nr_live == 1)
		object->owner = list_first_entry(&process->threads, struct native_thread,
						 sibling)->tid;
}

/* Name the file that has ended the wait, or the only one. */
static void name_polled(struct call *call, const struct pollfd *fds, int nr)
{
	int ready = 0, events = 0;

	while (ready < nr && (call->goes_on || !fds[ready].revents))
		events |= fds[ready++].events;

	if (ready < nr || nr == 1) {
		events = fds[ready % nr].events;
		if (name_file(call, fds[ready % nr].fd) && nr > 1)
			call->wake->hints |= OFF_CPU_HINT_READY;
	} else {
		for (int i = 0; i < nr; i++) {
			const struct native_file *file =
				native__file(call->native, call->wait, fds[i].fd, call->goes_on);

			if (file && (file->hints & OFF_CPU_HINT_CONNECTED))
				call->wake->hints |= OFF_CPU_HINT_CLIENT;
			else if (file)
				call->wake->hints |= file->hints & OFF_CPU_HINT_LISTENING;
		}
	}

	if ((events & POLLOUT) && !(events & POLLIN))
		call->wake->hints |= OFF_CPU_HINT_WRITING;
}

static void name_poll(struct call *call)
{
	int nr = min_t(u32, call->args[1], MAX_POLLED);
	struct pollfd fds[MAX_POLLED];

	if (nr && read_argument(call, fds, call->args[0], nr * sizeof(*fds)))
		name_polled(call, fds, nr);
}

/* Once the call has returned, the sets have only the files that are ready. */
static void name_select(struct call *call)
{
	static const short events[] = { POLLIN, POLLOUT };
	int nr_fds = min_t(u32, call->args[0], FD_SETSIZE), nr = 0;
	struct pollfd fds[MAX_POLLED];

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		u8 set[FD_SETSIZE / 8];

		if (!read_argument(call, set, call->args[1 + i], DIV_ROUND_UP(nr_fds, 8)))
			continue;

		for (int fd = 0; fd < nr_fds && nr < MAX_POLLED; fd++) {
			if (set[fd / 8] & 1 << fd % 8)
				fds[nr++] = (struct pollfd){ fd, events[i], events[i] };
		}
	}
	if (nr)
		name_polled(call, fds, nr);
}

/* Returns @tid if that is a thread which may hold the futex, or else 0. */
static u32 check_owner(struct call *call, u32 tid)
{
	struct native_thread *owner = native__find_thread(call->native, tid);

	return owner && !owner->exit &&
	       (futex_is_shared(call->args) || owner->pid == call->wait->thread->pid) ? tid : 0;
}

/* Returns the address of the condition variable that the futex is a part of, or 0. */
static u64 read_condvar(struct call *call)
{
	u64 end = round_down(call->args[0], sizeof(u64)) + sizeof(u64);
	struct glibc_cond_with_refs old;
	struct glibc_cond cond;

	if (!may_be_condvar(call->args) || !read_memory(call, &old, end - sizeof(old), sizeof(old)))
		return 0;

	memcpy(&cond, (void *)(&old + 1) - sizeof(cond), sizeof(cond));
	return find_condvar(call->args, &old, &cond);
}

static struct futex classify_futex(struct call *call)
{
	u64 address = call->args[0], condvar = is_pi_lock(call->args) ? 0 : read_condvar(call);
	struct futex futex = { OFF_CPU_OBJECT_FUTEX, address };
	struct glibc_mutex mutex = {};
	struct musl_mutex musl;
	u32 owner = 0;

	if (is_pi_lock(call->args)) {
		futex.kind = OFF_CPU_OBJECT_PI_FUTEX;
		read_memory(call, &mutex.lock, address, sizeof(mutex.lock));
		owner = mutex_owner(call->args, &mutex);
	} else if (condvar) {
		futex = (struct futex){ OFF_CPU_OBJECT_CONDVAR, condvar };
	} else if (!may_be_lock(call->args) || futex_cmd(call->args) == FUTEX_WAIT_REQUEUE_PI) {
		return futex;
	} else if (read_memory(call, &mutex, address, sizeof(mutex)) &&
		   is_mutex(call->args, &mutex)) {
		futex.kind = OFF_CPU_OBJECT_MUTEX;
		owner = mutex_owner(call->args, &mutex);
	} else if (read_memory(call, &musl, address - sizeof(musl.type), sizeof(musl)) &&
		   is_musl_mutex(call->args, &musl)) {
		futex = (struct futex){ OFF_CPU_OBJECT_MUTEX, address - sizeof(musl.type) };
		owner = musl_mutex_owner(&musl);
	}

	if (call->goes_on)
		call->wake->object.owner = check_owner(call, owner);
	return futex;
}

/*
 * Some of the signs go with the last waiter, so remember what a futex has once been seen to be.
 * The memory may be used for something else later, which the arguments have to rule out.
 */
static struct futex find_futex(struct call *call)
{
	struct hashmap *futexes = &call->wait->thread->process->futexes;
	struct futex *known = NULL, futex;

	if (hashmap__find(futexes, (long)call->args[0], &known) &&
	    !(known->kind == OFF_CPU_OBJECT_CONDVAR ? may_be_condvar(call->args) :
						      may_be_lock(call->args)))
		known->kind = OFF_CPU_OBJECT_FUTEX;
	if (known && known->kind != OFF_CPU_OBJECT_FUTEX && !call->goes_on)
		return *known;

	futex = classify_futex(call);
	if (!known && futex.kind != OFF_CPU_OBJECT_FUTEX && hashmap__size(futexes) < MAX_FUTEXES) {
		known = malloc(sizeof(*known));
		if (known && hashmap__add(futexes, (long)call->args[0], known))
			zfree(&known);
	}
	if (known)
		*known = futex;
	return futex;
}

static void name_futex(struct call *call)
{
	struct off_cpu_object *object = &call->wake->object;
	const struct native_thread *thread = call->wait->thread;
	struct futex futex = { OFF_CPU_OBJECT_FUTEX, call->args[0] };
	u32 cmd = futex_cmd(call->args), value = futex_value(call->args);
	struct native_thread *joined = native__find_thread(call->native, value);

	if (cmd != FUTEX_WAIT && cmd != FUTEX_WAIT_BITSET && cmd != FUTEX_WAIT_REQUEUE_PI &&
	    !is_pi_lock(call->args))
		return;

	if (call->args[3])
		call->wake->hints |= OFF_CPU_HINT_TIMED;

	/* glibc up to 2.42 waits for the kernel to clear the tid of the thread. */
	if (!is_pi_lock(call->args) && futex_is_shared(call->args) && value > MAX_JOIN_STATE &&
	    joined && joined != thread && joined->pid == thread->pid &&
	    (call->goes_on || joined->exit)) {
		futex.kind = OFF_CPU_OBJECT_JOIN;
		object->values[OFF_CPU_JOINED_TID] = value;
		object->owner = call->goes_on ? check_owner(call, value) : 0;
	} else if (call->wait->call.arch & __AUDIT_ARCH_64BIT) {
		futex = find_futex(call);
	}

	object->kind = futex.kind;
	object->values[OFF_CPU_FUTEX_ADDR] = futex.address;
}

/* The thread may have a pid namespace of its own, so name only a process that is known. */
static void name_child(struct call *call, int pid)
{
	const struct native_thread *thread = call->wait->thread, *waker = call->wait->waker;
	struct native_thread *child = pid > 0 ? native__find_thread(call->native, pid) : NULL;

	call->wake->object.kind = OFF_CPU_OBJECT_CHILD;
	if (child && (child == waker || child->parent_serial == thread->serial))
		call->wake->object.values[OFF_CPU_CHILD_PID] = pid;

	/* A wait for any child was one for the last, if that has ended it. */
	if (pid <= 0 && waker && waker->exit && waker->parent_serial == thread->serial &&
	    waker->pid != thread->pid && thread->process && !thread->process->nr_children)
		call->wake->object.values[OFF_CPU_CHILD_PID] = waker->pid;
}

static void name_semaphore(struct call *call)
{
	struct off_cpu_object *object = &call->wake->object;
	u16 num;

	object->kind = OFF_CPU_OBJECT_SEMAPHORE;
	object->values[OFF_CPU_SEM_ID] = (u32)call->args[0];
	object->values[OFF_CPU_SEM_NUM] = OFF_CPU_SEVERAL;
	if ((u32)call->args[2] == 1 && read_argument(call, &num, call->args[1], sizeof(num)))
		object->values[OFF_CPU_SEM_NUM] = num;
}

static void name_sleep(struct call *call, enum call_kind kind)
{
	const __u64 *args = call->args;

	call->wake->hints |= calls[kind].hint;
	switch (kind) {
	case CALL_READ:
	case CALL_WRITE:
	case CALL_ACCEPT:
	case CALL_FILE:
	case CALL_EPOLL:
		name_file(call, args[0]);
		break;
	case CALL_POLL:
		name_poll(call);
		break;
	case CALL_SELECT:
		name_select(call);
		break;
	case CALL_FLOCK:
		name_file_lock(call, /*has_pid=*/true);
		break;
	case CALL_FCNTL:
		if ((int)args[1] == F_SETLKW || (int)args[1] == F_OFD_SETLKW)
			name_file_lock(call, (int)args[1] == F_SETLKW);
		break;
	case CALL_FUTEX:
		name_futex(call);
		break;
	case CALL_WAIT4:
		name_child(call, args[0]);
		break;
	case CALL_WAITID:
		name_child(call, (int)args[0] == P_PID ? args[1] : 0);
		break;
	case CALL_SEMOP:
		name_semaphore(call);
		break;
	case CALL_OTHER:
	case CALL_RING:
	case CALL_SPAWN:
	case CALL_RECEIVE:
	case CALL_SEND:
	case CALL_SLEEP:
	case CALL_SIGNAL:
	case NR_CALL_KINDS:
	default:
		break;
	}
}

/* Except for those on one file, the calls sleep interruptibly on their objects. */
static void name_other_wait(struct call *call, enum call_kind kind)
{
	const struct native_thread *waker = call->wait->waker;

	if (kind == CALL_READ || kind == CALL_WRITE || kind == CALL_FILE)
		name_file(call, call->args[0]);
	else if (kind == CALL_RING)
		call->wake->hints |= OFF_CPU_HINT_POLLING;
	else if (kind == CALL_SPAWN && waker && waker->pid != call->wait->thread->pid &&
		 waker->parent_serial == call->wait->thread->serial)
		name_child(call, waker->pid);
}

/* Add the object of @wait and its hints to @wake. With @goes_on, the thread is still blocked. */
void native__name_object(struct native *native, const struct native_wait *wait,
			 const struct native_user *user, bool goes_on, struct off_cpu_wake *wake)
{
	struct call call = { native, wait, user, wait->call.args, goes_on, wake };
	const struct native_thread *thread = wait->thread;
	enum call_kind kind = kind_of(&wait->call);
	bool is_killed = wake->hints & OFF_CPU_HINT_KILLED;

	if (wait->state == OFF_CPU_SLEEP)
		name_sleep(&call, kind);
	else if (wait->state == OFF_CPU_UNINTERRUPTIBLE || wait->state == OFF_CPU_IOWAIT)
		name_other_wait(&call, kind);

	if (goes_on || !thread->seen ||
	    thread->seen_at < wait->start || thread->seen_at > wait->end)
		return;

	/* What was seen in the course of the wait is certain. A child is best known at its end. */
	if (thread->seen->kind && !(wake->hints & OFF_CPU_HINT_READY) &&
	    wake->object.kind != OFF_CPU_OBJECT_CHILD) {
		wake->object = *thread->seen;
		wake->object.owner = is_killed ? thread->seen->owner : 0;
		wake->hints |= thread->seen_hints;
	} else if (!wake->object.kind) {
		wake->hints |= thread->seen_hints;
	}
}
