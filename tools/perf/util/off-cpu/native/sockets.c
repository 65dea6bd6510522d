// SPDX-License-Identifier: GPL-2.0
/* Find a socket's addresses, and which end of a connection it is, in /proc/PID/net. */
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <api/fs/fs.h>
#include <linux/bitmap.h>
#include <linux/kernel.h>
#include <linux/time64.h>
#include <linux/zalloc.h>

#include "off-cpu/format/object.h"
#include "off-cpu/native/native.h"

#define NR_PORTS	65536
#define UNIX_LISTENS	0x10000
#define UNIX_CONNECTED	3

static struct native_socket *add_socket(struct native *native, u64 inode, u64 kind)
{
	struct native_socket *socket = inode ? zalloc(sizeof(*socket)) : NULL;

	if (!socket || hashmap__add(&native->sockets, (long)inode, socket)) {
		free(socket);
		return NULL;
	}

	socket->object.kind = kind;
	return socket;
}

static FILE *open_table(u32 tid, const char *name)
{
	char path[PATH_MAX];

	scnprintf(path, sizeof(path), "%s/%u/net/%s", procfs__mountpoint(), tid, name);
	return fopen(path, "re");
}

/* @hex has the words of an address as the machine reads them. */
static void set_address(__u64 *words, const char *hex)
{
	struct in6_addr addr = { .s6_addr = { [10] = 0xff, 0xff } };
	int nr = strlen(hex) / 8;

	for (int i = 0; i < nr; i++) {
		if (sscanf(hex + 8 * i, "%8x", &addr.s6_addr32[4 - nr + i]) != 1)
			return;
	}

	for (size_t i = 0; i < sizeof(addr); i++)
		words[i / sizeof(*words)] |= (u64)addr.s6_addr[i] << (i % sizeof(*words) * 8);
}

static void read_inet(struct native *native, u32 tid, const char *name, u64 kind,
		      unsigned long *listening)
{
	FILE *table = open_table(tid, name);
	char line[512], local[33], remote[33];

	while (table && fgets(line, sizeof(line), table)) {
		unsigned int local_port, remote_port, state;
		struct native_socket *socket;
		unsigned long long inode;

		if (sscanf(line, "%*u: %32[0-9A-F]:%4x %32[0-9A-F]:%4x %x %*s %*s %*s %*s %*s %llu",
			   local, &local_port, remote, &remote_port, &state, &inode) != 6)
			continue;

		socket = add_socket(native, inode, kind);
		if (!socket)
			continue;

		set_address(&socket->object.values[OFF_CPU_LOCAL_ADDR], local);
		set_address(&socket->object.values[OFF_CPU_REMOTE_ADDR], remote);
		socket->object.values[OFF_CPU_PORTS] = local_port << 16 | remote_port;
		if (state == TCP_LISTEN) {
			socket->hints = OFF_CPU_HINT_LISTENING;
			__set_bit(local_port, listening);
		} else if (state == (kind == OFF_CPU_OBJECT_UDP ? TCP_ESTABLISHED : TCP_SYN_SENT)) {
			socket->hints = OFF_CPU_HINT_CONNECTED;
		}
	}
	if (table)
		fclose(table);
}

/*
 * An accepted socket has the port of its listener. If that is closed, the port is most often
 * still one that connect() would not have picked.
 */
static void find_tcp_ends(struct native *native, const unsigned long *listening)
{
	unsigned int low = 32768, high = 60999;
	struct hashmap_entry *entry;
	char path[PATH_MAX], *range;
	size_t bucket, size;

	scnprintf(path, sizeof(path), "%s/sys/net/ipv4/ip_local_port_range", procfs__mountpoint());
	if (!filename__read_str(path, &range, &size)) {
		if (sscanf(range, "%u %u", &low, &high) != 2)
			high = 0;
		free(range);
	}

	hashmap__for_each_entry(&native->sockets, entry, bucket) {
		struct native_socket *socket = entry->pvalue;
		u16 local = socket->object.values[OFF_CPU_PORTS] >> 16;
		u16 remote = socket->object.values[OFF_CPU_PORTS];
		bool picked = local >= low && local <= high;

		if (socket->object.kind != OFF_CPU_OBJECT_TCP || socket->hints || !remote)
			continue;

		if (test_bit(local, listening))
			socket->hints = OFF_CPU_HINT_ACCEPTED;
		else if (picked && (remote < low || remote > high || test_bit(remote, listening)))
			socket->hints = OFF_CPU_HINT_CONNECTED;
	}
}

/* An accepted socket has the address of its listener. A client is not told from a socketpair(). */
static void read_unix(struct native *native, u32 tid)
{
	FILE *table = open_table(tid, "unix");
	char line[512];

	while (table && fgets(line, sizeof(line), table)) {
		unsigned int flags, type, state;
		struct native_socket *socket;
		unsigned long long inode;
		int name = 0;

		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%*s %*x %*x %x %x %x %llu %n", &flags, &type, &state, &inode,
			   &name) != 4)
			continue;

		socket = add_socket(native, inode, OFF_CPU_OBJECT_UNIX);
		if (!socket)
			continue;

		socket->object.values[OFF_CPU_INODE] = inode;
		off_cpu_object__set_name(&socket->object, line + name, /*keep_end=*/false);
		if (flags & UNIX_LISTENS)
			socket->hints = OFF_CPU_HINT_LISTENING;
		else if (type != SOCK_DGRAM && state == UNIX_CONNECTED && line[name] == '/')
			socket->hints = OFF_CPU_HINT_ACCEPTED;
	}
	if (table)
		fclose(table);
}

/* For how long this thread has run. */
u64 native__cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

static void read_tables(struct native *native, u32 tid)
{
	DECLARE_BITMAP(listening, NR_PORTS) = {};
	u64 start = native__cpu_time();

	native_map__empty(&native->sockets);
	read_inet(native, tid, "tcp", OFF_CPU_OBJECT_TCP, listening);
	read_inet(native, tid, "tcp6", OFF_CPU_OBJECT_TCP, listening);
	find_tcp_ends(native, listening);
	read_inet(native, tid, "udp", OFF_CPU_OBJECT_UDP, listening);
	read_inet(native, tid, "udp6", OFF_CPU_OBJECT_UDP, listening);
	read_unix(native, tid);
	native->sockets_good_until = native->read_until +
				     NATIVE_COST_FACTOR * (native__cpu_time() - start);
}

/* The socket with that @inode, which thread @tid has, or NULL. Good until the next call. */
const struct native_socket *native__socket(struct native *native, u32 tid, u64 inode)
{
	struct native_socket *socket = NULL;

	if (!hashmap__find(&native->sockets, (long)inode, &socket) &&
	    native->read_until >= native->sockets_good_until) {
		read_tables(native, tid);
		hashmap__find(&native->sockets, (long)inode, &socket);
	}
	return socket;
}
