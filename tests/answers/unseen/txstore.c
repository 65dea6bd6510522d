// SPDX-License-Identifier: GPL-2.0
/*
 * usage: txstore PORT
 * A store whose checkpoints need a moment without open transactions.
 */
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../native/common.h"

/* The gate counts open transactions beneath this bit. */
#define CLOSED 0x40000000

static atomic_int gate, commits;

static __named void park(atomic_int *word, int seen)
{
	syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL);
}

static __named void unpark(atomic_int *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static __named void txn_begin(void)
{
	for (;;) {
		int seen = gate;

		if (seen & CLOSED)
			park(&gate, seen);
		else if (atomic_compare_exchange_weak(&gate, &seen, seen + 1))
			return;
	}
}

static __named void txn_end(void)
{
	if (--gate == CLOSED)
		unpark(&gate);
}

static __named void checkpoint(void)
{
	gate |= CLOSED;
	for (int seen = gate; seen != CLOSED; seen = gate)
		park(&gate, seen);
	compute_us(300);
	gate = 0;
	unpark(&gate);
}

static __named void *checkpointer(void *arg)
{
	for (;;) {
		for (int seen = commits; seen < 4; seen = commits)
			park(&commits, seen);
		commits = 0;
		checkpoint();
	}
	return NULL;
}

static __named void export_report(void)
{
	txn_begin();
	for (int page = 0; page < 8; page++) {
		compute_us(200);
		usleep(cause(10000));
	}
	txn_end();
}

static __named void *report_thread(void *arg)
{
	for (;;) {
		usleep(50000);
		export_report();
	}
	return NULL;
}

static __named void *scrub_pages(void *arg)
{
	for (;;) {
		compute_us(200);
		usleep(decoy(20000));
	}
	return NULL;
}

static __named void *session(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		txn_begin();
		compute_us(100);
		txn_end();
		if (++commits == 4)
			unpark(&commits);
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener;

	if (argc != 2)
		errx(2, "usage: txstore PORT");
	listener = listen_on(argv[1]);
	spawn("txstore", checkpointer, 0);
	spawn("txstore", report_thread, 0);
	spawn("txstore", scrub_pages, 0);
	for (;;)
		pthread_detach(spawn("txstore", session, must(accept(listener, NULL, NULL))));
}
