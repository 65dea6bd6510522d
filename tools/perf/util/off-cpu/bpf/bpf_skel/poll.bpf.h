/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Which of several files a task has waited for. None was ready when the task went to sleep,
 * and it has not yet looked again. So any that is ready now has become so during the wait.
 */
#ifndef __PERF_OFF_CPU_POLL_BPF_H
#define __PERF_OFF_CPU_POLL_BPF_H

#include "file.bpf.h"
#include "socket.bpf.h"

/* These are the same for epoll. */
#define POLLIN		0x001
#define POLLOUT		0x004
#define POLLRDNORM	0x040
#define POLLWRNORM	0x100

#define INPUT_EVENTS	(POLLIN | POLLRDNORM)
#define OUTPUT_EVENTS	(POLLOUT | POLLWRNORM)

#define FMODE_READ	0x1
#define RCV_SHUTDOWN	0x1

struct sock___poll {
	__u8 sk_shutdown;
} __attribute__((preserve_access_index));

struct pipe_inode_info___poll {
	unsigned int head, tail, writers;
} __attribute__((preserve_access_index));

struct rb_node___poll {
	struct rb_node___poll *rb_right, *rb_left;
} __attribute__((preserve_access_index));

struct eventpoll___poll {
	struct list_head___peek rdllist;
	struct {
		struct {
			struct rb_node___poll *rb_node;
		} rb_root;
	} rbr;
	void *file;
} __attribute__((preserve_access_index));

struct epitem___poll {
	struct rb_node___poll rbn;
	struct list_head___peek rdllink;
	struct {
		struct file___file *file;
	} ffd;
	struct eventpoll___poll *ep;
	struct {
		__u32 events;
	} event;
} __attribute__((preserve_access_index));

static inline bool is_output_only(__u32 events)
{
	return (events & OUTPUT_EVENTS) && !(events & INPUT_EVENTS);
}

static __always_inline bool socket_has_input(struct sock___file *sk)
{
	/* Before v6.4 this was a bit field. */
	if (BPF_CORE_READ_BITFIELD_PROBED((struct sock___poll *)sk, sk_shutdown) & RCV_SHUTDOWN)
		return true;

	if (BPF_CORE_READ(sk, sk_receive_queue.qlen))
		return BPF_CORE_READ(sk, sk_rcvlowat) <= 1;

	/* An accepted socket has a stale copy of this count. */
	return socket_state(sk) == STATE_LISTEN && BPF_CORE_READ(sk, sk_ack_backlog);
}

static __always_inline bool pipe_has_input(struct file___file *file)
{
	struct pipe_inode_info___poll *pipe = BPF_CORE_READ(file, private_data);

	if (!pipe || !(BPF_CORE_READ(file, f_mode) & FMODE_READ))
		return false;
	if (BPF_CORE_READ(pipe, head) != BPF_CORE_READ(pipe, tail))
		return true;

	/* A FIFO without writers may still be waiting for its first. */
	return !BPF_CORE_READ(pipe, writers) && BPF_CORE_READ(file, f_path.dentry, d_op, d_dname);
}

/* Add set.last to what is known of the set. With @may_be_ready, see if it has input. */
__noinline int look_at_file(struct call *call, bool may_be_ready)
{
	struct file___file *file;
	struct sock___file *sk;
	__u32 type;

	if (!records_names || !call)
		return 0;

	file = call->set.last;
	type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
	call->set.nr_files++;
	call->set.events |= call->set.last_events;
	if (!(call->set.last_events & INPUT_EVENTS))
		return 0;

	if (type == S_IFSOCK) {
		sk = sock_of(file);
		if (socket_state(sk) == STATE_LISTEN)
			call->set.listens = true;
		call->set.has_ready = may_be_ready && socket_has_input(sk);
	} else if (type == S_IFIFO) {
		call->set.has_ready = may_be_ready && pipe_has_input(file);
	}
	return 0;
}

/* A wait that is not over has no file that ended it. */
static inline bool is_own_call(const struct call *call)
{
	return (__u64)call->task == bpf_get_current_task();
}

static long look_at_fd(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	struct polled_fd *polled = &call->polled[index % MAX_SET_FILES];

	if (polled->fd < 0)
		return 0;

	call->set.last = find_file(call->task, polled->fd);
	call->set.last_events = polled->events;
	look_at_file(call, is_own_call(call));
	return call->set.has_ready ? 1 : 0;
}

/* Move the lowest descriptor of fd_sets[] to polled[], or go on to the next word. */
static long list_selected_fd(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	__u64 word = call->set.word, nr = call->set.nr, bit, below, fd;
	__u64 *in, *out, *except;

	barrier_var(word);
	if (word >= FD_SET_WORDS || word * 64 >= (__u32)call->args[0])
		return 1;

	in = &call->fd_sets[READ_SET][word];
	out = &call->fd_sets[WRITE_SET][word];
	except = &call->fd_sets[EXCEPT_SET][word];
	bit = *in | *out | *except;
	if (!bit) {
		call->set.word++;
		return 0;
	}

	bit &= -bit;
	below = bit - 1;
	/* Keep the compiler from counting trailing zeros, for which it would need a table. */
	barrier_var(below);
	fd = word * 64 + __builtin_popcountll(below);
	if (fd >= (__u32)call->args[0])
		return 1;

	barrier_var(nr);
	if (nr >= MAX_SET_FILES) {
		call->set.cut = true;
		return 1;
	}

	call->polled[nr].fd = fd;
	call->polled[nr].events = (*in & bit ? POLLIN : 0) | (*out & bit ? POLLOUT : 0);
	call->set.nr++;
	*in &= ~bit;
	*out &= ~bit;
	*except &= ~bit;
	return 0;
}

/* The hints for a set in which no file is known to be ready. */
static __always_inline void describe_set(struct call *call)
{
	if (call->set.listens)
		call->hints |= OFF_CPU_HINT_LISTENING;
	if (!call->set.cut && is_output_only(call->set.events))
		call->hints |= OFF_CPU_HINT_WRITING;
}

/* For poll() and select(), whose arguments have been read. */
__noinline int name_polled_file(struct call *call)
{
	struct call *arg = call;

	if (!records_names || !call || !call->has_item)
		return 0;

	if (call->kind == CALL_SELECT)
		bpf_loop(FD_SET_WORDS + MAX_SET_FILES + 1, list_selected_fd, &arg, 0);
	bpf_loop(call->set.nr, look_at_fd, &arg, 0);

	if (call->set.has_ready || (call->set.nr_files == 1 && !call->set.cut)) {
		call->file = call->set.last;
		name_found_file(call, /*is_lock=*/false);
	}

	if (!call->set.has_ready)
		describe_set(call);
	else if (call->object.kind && call->set.nr > 1)
		call->hints |= OFF_CPU_HINT_READY;
	return 0;
}

static __always_inline void queue_node(struct call *call, struct rb_node___poll *node)
{
	__u64 nr = call->set.nr;

	if (!node)
		return;

	barrier_var(nr);
	if (nr < MAX_SET_FILES) {
		call->nodes[nr] = node;
		call->set.nr++;
	} else {
		call->set.cut = true;
	}
}

/* Walk the tree of an epoll's items, breadth first. */
static long look_at_item(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	struct rb_node___poll *node = call->nodes[index % MAX_SET_FILES];
	struct epitem___poll *item;

	if (index >= call->set.nr)
		return 1;

	item = (void *)node - bpf_core_field_offset(struct epitem___poll, rbn);
	call->set.last = BPF_CORE_READ(item, ffd.file);
	call->set.last_events = BPF_CORE_READ(item, event.events);
	look_at_file(call, /*may_be_ready=*/false);
	queue_node(call, BPF_CORE_READ(node, rb_left));
	queue_node(call, BPF_CORE_READ(node, rb_right));
	return call->set.listens ? 1 : 0;
}

/* The first item on the ready list of @ep, or NULL. */
static __always_inline struct epitem___poll *first_ready(struct eventpoll___poll *ep)
{
	void *head = (void *)ep + bpf_core_field_offset(struct eventpoll___poll, rdllist);
	void *first = BPF_CORE_READ(ep, rdllist.next);
	struct epitem___poll *item = first - bpf_core_field_offset(struct epitem___poll, rdllink);

	/* The list is not locked, and another thread may be taking the items off it. */
	return first != head && BPF_CORE_READ(item, ep) == ep ? item : NULL;
}

/* The object is the file that is ready, or else the epoll itself. */
__noinline int name_epoll_file(struct call *call)
{
	struct eventpoll___poll *ep;
	struct epitem___poll *item;
	struct file___file *file;
	struct call *arg = call;

	if (!records_names || !call || !bpf_core_type_exists(struct eventpoll___poll))
		return 0;

	file = find_file(call->task, call->args[0]);
	ep = BPF_CORE_READ(file, private_data);
	if (!file || BPF_CORE_READ(ep, file) != file)
		return 0;

	item = is_own_call(call) ? first_ready(ep) : NULL;
	if (item) {
		call->file = BPF_CORE_READ(item, ffd.file);
		name_found_file(call, /*is_lock=*/false);
		if (call->object.kind) {
			call->hints |= OFF_CPU_HINT_READY;
			if (is_output_only(BPF_CORE_READ(item, event.events)))
				call->hints |= OFF_CPU_HINT_WRITING;
			return 0;
		}
		call->sk = NULL;
	} else {
		queue_node(call, BPF_CORE_READ(ep, rbr.rb_root.rb_node));
		bpf_loop(MAX_SET_FILES, look_at_item, &arg, 0);
		describe_set(call);
	}

	call->file = file;
	return name_found_file(call, /*is_lock=*/false);
}

#endif /* __PERF_OFF_CPU_POLL_BPF_H */
