/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * Name the file, the pipe or the socket behind a descriptor. bpf_d_path() is not allowed
 * in the scheduler. Only little-endian machines run this code, so text is already in the
 * byte order that wake.h requires.
 */
#ifndef __PERF_OFF_CPU_FILE_BPF_H
#define __PERF_OFF_CPU_FILE_BPF_H

#include <bpf/bpf_endian.h>

#include "call.bpf.h"
#include "pid.bpf.h"

#define S_IFMT		0170000
#define S_IFSOCK	0140000
#define S_IFIFO		0010000

#define AF_UNIX		1
#define AF_INET		2
#define AF_INET6	10
#define SOCK_STREAM	1
#define SOCK_DGRAM	2
#define PROTO_TCP	6
#define PROTO_UDP	17
#define PROTO_MPTCP	262

/* Each step adds at least two bytes to the path, unless it only crosses a mount point. */
#define MAX_PATH_STEPS	64

struct qstr___file {
	__u32 len;
	const char *name;
} __attribute__((preserve_access_index));

struct dentry_operations___file {
	void *d_dname;
} __attribute__((preserve_access_index));

struct dentry___file {
	struct dentry___file *d_parent;
	struct qstr___file d_name;
	struct dentry_operations___file *d_op;
} __attribute__((preserve_access_index));

struct vfsmount___file {
	struct dentry___file *mnt_root;
} __attribute__((preserve_access_index));

struct mount___file {
	struct mount___file *mnt_parent;
	struct dentry___file *mnt_mountpoint;
	struct vfsmount___file mnt;
} __attribute__((preserve_access_index));

struct path___file {
	struct vfsmount___file *mnt;
	struct dentry___file *dentry;
} __attribute__((preserve_access_index));

struct fs_struct___file {
	struct path___file root;
} __attribute__((preserve_access_index));

struct inode___file {
	unsigned short i_mode;
	unsigned long i_ino;
	void *i_flctx;
} __attribute__((preserve_access_index));

struct file___file {
	struct path___file f_path;
	struct inode___file *f_inode;
	unsigned int f_mode;
	void *private_data;
	struct {
		struct {
			long counter;
		} refcnt;
	} f_ref;
	struct {
		long counter;
	} f_count;
} __attribute__((preserve_access_index));

struct fdtable___file {
	unsigned int max_fds;
	void **fd;
} __attribute__((preserve_access_index));

struct files_struct___file {
	struct {
		int counter;
	} count;
	struct fdtable___file *fdt;
} __attribute__((preserve_access_index));

struct in6_addr___file {
} __attribute__((preserve_access_index));

struct sock_common___file {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num, skc_family;
	__u8 skc_state;
	struct in6_addr___file skc_v6_daddr, skc_v6_rcv_saddr;
} __attribute__((preserve_access_index));

struct sock___file {
	struct sock_common___file __sk_common;
	__u16 sk_type, sk_protocol;
	__u32 sk_ack_backlog, sk_max_ack_backlog;
	int sk_rcvlowat;
	struct {
		__u32 qlen;
	} sk_receive_queue;
	struct socket___file *sk_socket;
} __attribute__((preserve_access_index));

struct socket___file {
	struct file___file *file;
	struct sock___file *sk;
} __attribute__((preserve_access_index));

struct sockaddr_un___file {
	char sun_path[108];
} __attribute__((preserve_access_index));

struct unix_address___file {
	struct {
		struct {
			int counter;
		} refs;
	} refcnt;
	int len;
	struct sockaddr_un___file name[];
} __attribute__((preserve_access_index));

struct unix_sock___file {
	struct unix_address___file *addr;
	struct unix_sock___file *peer;
} __attribute__((preserve_access_index));

static __always_inline bool has_one_reference(struct file___file *file)
{
	/* f_ref replaced f_count in v6.13, and is 0 for a single reference. */
	if (bpf_core_field_exists(file->f_ref))
		return !BPF_CORE_READ(file, f_ref.refcnt.counter);

	return BPF_CORE_READ(file, f_count.counter) == 1;
}

/* The file that @task has been using as @fd since its system call began, or NULL. */
static __always_inline struct file___file *find_file(struct task_struct *task, __u32 fd)
{
	struct files_struct___file *files = peek(task, files);
	struct fdtable___file *table = BPF_CORE_READ(files, fdt);
	struct file___file *file;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return NULL;

	file = (void *)read_word((__u64)BPF_CORE_READ(table, fd) + fd * sizeof(long));

	/*
	 * Another thread may have closed @fd and opened a new file in its place. But if the
	 * table is shared, the system call holds its own reference to the file that it
	 * uses. So a file with only one reference is not that file.
	 */
	if (BPF_CORE_READ(files, count.counter) > 1 && has_one_reference(file))
		return NULL;

	return file;
}

static inline void *mount_of(struct vfsmount___file *mnt)
{
	return (void *)mnt - bpf_core_field_offset(struct mount___file, mnt);
}

/* Prepend the name of @dentry, or as much of its end as fits. Returns true if all of it fit. */
static __always_inline bool prepend_name(struct call *call, struct dentry___file *dentry)
{
	const char *name = BPF_CORE_READ(dentry, d_name.name);
	__u64 whole = BPF_CORE_READ(dentry, d_name.len), start = call->path.start;
	__u64 len = whole < start ? whole : start;

	start -= len;
	barrier_var(start);
	barrier_var(len);
	if (start > NAME_SIZE || len > NAME_SIZE)
		return false;

	bpf_probe_read_kernel(call->text + start, len, name + whole - len);
	call->path.start = start;
	return len == whole;
}

static long walk_path(__u32 index, struct call **arg)
{
	struct call *call = *arg;
	struct dentry___file *dentry = call->path.dentry, *parent = BPF_CORE_READ(dentry, d_parent);
	struct mount___file *mount = call->path.mount, *above = BPF_CORE_READ(mount, mnt_parent);
	bool is_top = dentry == BPF_CORE_READ(mount, mnt.mnt_root);
	__u64 slash;

	if ((dentry == call->path.root_dentry && mount == call->path.root_mount) ||
	    (is_top && above == mount)) {
		call->object.values[OFF_CPU_NAME_CUT] = false;
		return 1;
	}

	if (is_top) {
		call->path.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		call->path.mount = above;
		return 0;
	}

	if (parent == dentry || !prepend_name(call, dentry))
		return 1;

	slash = call->path.start - 1;
	barrier_var(slash);
	if (slash >= NAME_SIZE)
		return 1;

	call->text[slash] = '/';
	call->path.start = slash;
	call->path.dentry = parent;
	return 0;
}

/* Store the path as the task sees it, or its end if it is too long. */
static __always_inline void name_path(struct call *call, struct file___file *file, bool is_pipe)
{
	struct dentry___file *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct task_struct *task = call->task;
	struct fs_struct___file *fs = peek(task, fs);
	struct call *arg = call;
	__u64 start;

	call->path.start = NAME_SIZE;
	if (BPF_CORE_READ(dentry, d_op, d_dname) && dentry == BPF_CORE_READ(dentry, d_parent)) {
		/* The file is in no directory. It has a name such as "[eventfd]", or none. */
		if (is_pipe || dentry == BPF_CORE_READ(file, f_path.mnt, mnt_root))
			return;
		call->object.values[OFF_CPU_NAME_CUT] = !prepend_name(call, dentry);
		/* A pidfd or a namespace has the placeholder name "/". */
		if (call->text[NAME_SIZE - 1] == '/')
			return;
	} else {
		call->path.dentry = dentry;
		call->path.mount = mount_of(BPF_CORE_READ(file, f_path.mnt));
		call->path.root_dentry = BPF_CORE_READ(fs, root.dentry);
		call->path.root_mount = mount_of(BPF_CORE_READ(fs, root.mnt));
		call->object.values[OFF_CPU_NAME_CUT] = true;
		bpf_loop(MAX_PATH_STEPS, walk_path, &arg, 0);
	}

	/* The second half of the text is all zeros. */
	start = call->path.start;
	barrier_var(start);
	if (start < NAME_SIZE)
		bpf_probe_read_kernel(call->object.name, NAME_SIZE, call->text + start);
	else if (!call->object.values[OFF_CPU_NAME_CUT])
		call->object.name[0] = '/';
}

static inline __u64 mapped_ipv4(__u32 addr)
{
	return (__u64)addr << 32 | 0xffff0000;
}

static __always_inline void name_inet(struct off_cpu_object *object, struct sock___file *sk)
{
	__u16 type = BPF_CORE_READ(sk, sk_type), protocol = BPF_CORE_READ(sk, sk_protocol);
	struct sock_common___file *common = (void *)sk;
	__u64 *values = object->values;

	if (type == SOCK_STREAM && (protocol == PROTO_TCP || protocol == PROTO_MPTCP))
		object->kind = OFF_CPU_OBJECT_TCP;
	else if (type == SOCK_DGRAM && protocol == PROTO_UDP)
		object->kind = OFF_CPU_OBJECT_UDP;
	else
		return;

	values[OFF_CPU_PORTS] = (__u64)BPF_CORE_READ(common, skc_num) << 16 |
				bpf_ntohs(BPF_CORE_READ(common, skc_dport));

	if (BPF_CORE_READ(common, skc_family) == AF_INET) {
		values[OFF_CPU_LOCAL_ADDR + 1] = mapped_ipv4(BPF_CORE_READ(common, skc_rcv_saddr));
		values[OFF_CPU_REMOTE_ADDR + 1] = mapped_ipv4(BPF_CORE_READ(common, skc_daddr));
	} else if (bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(&values[OFF_CPU_LOCAL_ADDR], 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(&values[OFF_CPU_REMOTE_ADDR], 16, &common->skc_v6_daddr);
	}
}

static inline struct sock___file *sock_of(struct file___file *file)
{
	struct socket___file *socket = BPF_CORE_READ(file, private_data);

	return BPF_CORE_READ(socket, sk);
}

static inline __u64 socket_inode(void *sk)
{
	return BPF_CORE_READ((struct sock___file *)sk, sk_socket, file, f_inode, i_ino);
}

static __always_inline void name_unix(struct off_cpu_object *object, struct unix_sock___file *sk)
{
	struct unix_sock___file *peer = BPF_CORE_READ(sk, peer);
	struct unix_address___file *addr = BPF_CORE_READ(sk, addr) ?: BPF_CORE_READ(peer, addr);
	__u64 before = bpf_core_field_offset(struct sockaddr_un___file, sun_path), len;
	char *name = (char *)object->name;

	object->kind = OFF_CPU_OBJECT_UNIX;
	object->values[OFF_CPU_INODE] = socket_inode(sk);
	object->values[OFF_CPU_PEER_INODE] = socket_inode(peer);
	if (!addr)
		return;

	len = BPF_CORE_READ(addr, len) - before;
	barrier_var(len);
	if (len > NAME_SIZE) {
		object->values[OFF_CPU_NAME_CUT] = true;
		len = NAME_SIZE;
	}

	bpf_probe_read_kernel(name, len, (void *)addr + bpf_core_field_offset(addr->name) + before);
	if (!*name)
		*name = '@';
}

static __always_inline void name_socket(struct off_cpu_object *object, struct sock___file *sk)
{
	__u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);

	if (family == AF_INET || family == AF_INET6)
		name_inet(object, sk);
	else if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock___file))
		name_unix(object, (void *)sk);
}

/* Make call->file the object. */
__noinline int name_found_file(struct call *call, bool is_lock)
{
	struct inode___file *inode;
	struct file___file *file;
	__u32 type;

	if (!records_names || !call)
		return 0;

	file = call->file;
	inode = BPF_CORE_READ(file, f_inode);
	if (!inode)
		return 0;

	type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	if (type == S_IFSOCK && !is_lock) {
		call->sk = sock_of(file);
		name_socket(&call->object, call->sk);
		return 0;
	}

	call->object.kind = is_lock ? OFF_CPU_OBJECT_FILE_LOCK :
			    type == S_IFIFO ? OFF_CPU_OBJECT_PIPE : OFF_CPU_OBJECT_FILE;
	call->object.values[OFF_CPU_INODE] = BPF_CORE_READ(inode, i_ino);
	name_path(call, file, type == S_IFIFO);
	return 0;
}

static __always_inline int name_file(struct call *call, __u32 fd, bool is_lock)
{
	call->file = find_file(call->task, fd);
	return name_found_file(call, is_lock);
}

#endif /* __PERF_OFF_CPU_FILE_BPF_H */
