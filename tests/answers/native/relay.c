// SPDX-License-Identifier: GPL-2.0
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common.h"

struct ring {
	struct io_uring_params params;
	struct io_uring_sqe *sqes;
	char *queues;
	int fd;
};

#define word(offset) ((unsigned int *)(ring->queues + ring->params.offset))

static void *map_ring(int fd, off_t offset)
{
	void *map = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	if (map == MAP_FAILED)
		err(1, "mmap");
	return map;
}

/* There is one request at a time, so it is always in the first slot. */
static __named int submit_and_wait(struct ring *ring, int opcode, int fd, char *byte)
{
	struct io_uring_cqe *cqes = (void *)word(cq_off.cqes);
	unsigned int head = *word(cq_off.head);
	int result;

	memset(ring->sqes, 0, sizeof(*ring->sqes));
	ring->sqes->opcode = opcode;
	ring->sqes->fd = fd;
	ring->sqes->addr = (unsigned long)byte;
	ring->sqes->len = !!byte;
	__atomic_add_fetch(word(sq_off.tail), 1, __ATOMIC_RELEASE);
	for (int nr = 1; __atomic_load_n(word(cq_off.tail), __ATOMIC_ACQUIRE) == head; nr = 0)
		syscall(SYS_io_uring_enter, ring->fd, nr, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	result = cqes[head & *word(cq_off.ring_mask)].res;
	__atomic_store_n(word(cq_off.head), head + 1, __ATOMIC_RELEASE);
	return result;
}

static __named void *shard_loop(void *arg)
{
	struct ring ring = {};
	char byte;

	ring.fd = must(syscall(SYS_io_uring_setup, 4, &ring.params));
	ring.queues = map_ring(ring.fd, IORING_OFF_SQ_RING);
	ring.sqes = map_ring(ring.fd, IORING_OFF_SQES);
	for (;;) {
		int fd = must(submit_and_wait(&ring, IORING_OP_ACCEPT, (long)arg, NULL));

		while (submit_and_wait(&ring, IORING_OP_RECV, fd, &byte) > 0) {
			compute_us(60);
			submit_and_wait(&ring, IORING_OP_SEND, fd, &byte);
		}
		close(fd);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int listener = listen_on(argv[1]);

	for (int i = 0; i < 4; i++)
		spawn("shard", shard_loop, listener);
	announce_ready();
	pause();
}
