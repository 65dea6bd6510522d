/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/* Which end of a connection a socket is. The kernel keeps no flag for that, but leaves traces. */
#ifndef __PERF_OFF_CPU_SOCKET_BPF_H
#define __PERF_OFF_CPU_SOCKET_BPF_H

#include "file.bpf.h"

#define STATE_ESTABLISHED	1
#define STATE_SYN_SENT		2
#define STATE_FIN_WAIT2		5
#define STATE_CLOSE_WAIT	8
#define STATE_LISTEN		10

struct inet_bind_bucket___socket {
	signed char fastreuse;
} __attribute__((preserve_access_index));

struct inet_connection_sock___socket {
	struct inet_bind_bucket___socket *icsk_bind_hash;
} __attribute__((preserve_access_index));

struct tcp_sock___socket {
	__u64 bytes_acked, bytes_sent, bytes_retrans, first_tx_mstamp;
	__u32 snd_nxt, snd_una, packets_out;
} __attribute__((preserve_access_index));

static inline __u8 socket_state(struct sock___file *sk)
{
	return BPF_CORE_READ(sk, __sk_common.skc_state);
}

/* How many SYNs and FINs @tp has sent. Each takes a sequence number, but is no byte of data. */
static __always_inline __u64 flags_sent(struct tcp_sock___socket *tp)
{
	__u32 in_flight = BPF_CORE_READ(tp, snd_nxt) - BPF_CORE_READ(tp, snd_una);

	return BPF_CORE_READ(tp, bytes_acked) + in_flight -
	       (BPF_CORE_READ(tp, bytes_sent) - BPF_CORE_READ(tp, bytes_retrans));
}

static __always_inline __u64 tcp_end(struct sock___file *sk, __u8 state)
{
	struct inet_connection_sock___socket *icsk = (void *)sk;
	__u64 syns;

	/* An accepted socket is a copy of the listener, and keeps its backlog. */
	if (BPF_CORE_READ(sk, sk_max_ack_backlog))
		return OFF_CPU_HINT_ACCEPTED;

	/* This marks a port that connect() has picked. */
	if (state == STATE_SYN_SENT || BPF_CORE_READ(icsk, icsk_bind_hash, fastreuse) < 0)
		return OFF_CPU_HINT_CONNECTED;

	/*
	 * That leaves a client that has called bind(), and a listener's backlog of 0. An accepted
	 * socket is made after its SYN was sent, so it has not counted one. In the other states
	 * it is not known whether a FIN was sent.
	 */
	if (state != STATE_ESTABLISHED && state != STATE_CLOSE_WAIT && state != STATE_FIN_WAIT2)
		return 0;

	syns = flags_sent((void *)sk) - (state == STATE_FIN_WAIT2);
	if (syns > 1)
		return 0;

	return syns ? OFF_CPU_HINT_CONNECTED : OFF_CPU_HINT_ACCEPTED;
}

/*
 * When @tp last sent anything but a bare ACK, or 0. Once all is acknowledged, rate sampling has
 * the time of the last segment. lsndtime is only in jiffies, and tcp_wstamp_ns counts ACKs too.
 */
static __always_inline __u64 last_send(struct tcp_sock___socket *tp)
{
	return BPF_CORE_READ(tp, packets_out) ? 0 : BPF_CORE_READ(tp, first_tx_mstamp) * 1000;
}

static __always_inline __u64 unix_end(struct unix_sock___file *sk, __u16 type)
{
	struct unix_sock___file *peer = BPF_CORE_READ(sk, peer);
	struct unix_address___file *own = BPF_CORE_READ(sk, addr);
	struct unix_address___file *other = BPF_CORE_READ(peer, addr);

	if (!peer)
		return 0;
	if (type == SOCK_DGRAM)
		return other && BPF_CORE_READ(peer, peer) != sk ? OFF_CPU_HINT_CONNECTED : 0;

	/* Only a listener shares its address, and only with the sockets that it accepts. */
	if (BPF_CORE_READ(own, refcnt.refs.counter) > 1)
		return OFF_CPU_HINT_ACCEPTED;
	if (BPF_CORE_READ(other, refcnt.refs.counter) > 1)
		return OFF_CPU_HINT_CONNECTED;

	/* The listener may be closed. With SO_PASSCRED, other types get an address as they send. */
	if (type != SOCK_STREAM || !own == !other)
		return 0;

	return own ? OFF_CPU_HINT_ACCEPTED : OFF_CPU_HINT_CONNECTED;
}

/* Add the hints about the object, if that is a socket. */
__noinline int describe_socket(struct call *call)
{
	struct sock___file *sk;
	__u64 kind;
	__u8 state;

	if (!records_names || !call || !call->sk || !call->object.kind)
		return 0;

	sk = call->sk;
	kind = call->object.kind;
	state = socket_state(sk);
	if (state == STATE_LISTEN) {
		call->hints |= OFF_CPU_HINT_LISTENING;
	} else if (kind == OFF_CPU_OBJECT_UNIX) {
		if (bpf_core_type_exists(struct unix_sock___file))
			call->hints |= unix_end((void *)sk, BPF_CORE_READ(sk, sk_type));
	} else if (kind == OFF_CPU_OBJECT_UDP) {
		if (state == STATE_ESTABLISHED)
			call->hints |= OFF_CPU_HINT_CONNECTED;
	} else if (BPF_CORE_READ(sk, sk_protocol) == PROTO_TCP &&
		   bpf_core_type_exists(struct tcp_sock___socket)) {
		/* An MPTCP socket is not a struct tcp_sock. */
		call->hints |= tcp_end(sk, state);
		call->sent = last_send((void *)sk);
	}
	return 0;
}

#endif /* __PERF_OFF_CPU_SOCKET_BPF_H */
