// SPDX-License-Identifier: GPL-2.0
/*
 * usage: searchd PORT INDEX MANIFEST_PORT
 * A search server that maps its index. Each term of a query has its postings on another page.
 */
#include "../native/common.h"
#include <sys/mman.h>

#define PAGE		4096
#define MAX_INDEX	(128L << 20)

static const unsigned char *postings;
static unsigned long nr_pages, next_term, hits;

static __named unsigned long score_term(unsigned long term)
{
	const unsigned char *list = postings + term * 7919 % nr_pages * PAGE;
	unsigned long score = 0;

	for (int i = 0; i < 256; i++)
		score += list[i];
	return score;
}

static __named void run_query(int nr_terms)
{
	unsigned long first = __atomic_fetch_add(&next_term, nr_terms, __ATOMIC_RELAXED);

	for (int i = 0; i < nr_terms; i++)
		__atomic_add_fetch(&hits, score_term(first + i), __ATOMIC_RELAXED);
}

static __named void *serve_client(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd)) {
		run_query(cause(6));
		put_byte(fd);
	}
	close(fd);
	return NULL;
}

static __named void *poll_manifest(void *arg)
{
	int fd = (long)arg;

	do {
		put_byte(fd);
	} while (get_byte(fd));
	return NULL;
}

static void open_index(const char *path)
{
	int fd = must(open(path, O_RDONLY));
	long size = must(lseek(fd, 0, SEEK_END));
	void *map;

	if (size > MAX_INDEX)
		size = MAX_INDEX;
	/* Start cold, as after a reboot. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	map = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
	if (map == MAP_FAILED)
		err(1, "%s", path);
	must(madvise(map, size, MADV_RANDOM));
	postings = map;
	nr_pages = size / PAGE;
}

int main(int argc, char **argv)
{
	int listener;

	if (argc != 4)
		errx(2, "usage: searchd PORT INDEX MANIFEST_PORT");
	open_index(argv[2]);
	spawn("manifest", poll_manifest, connect_to(argv[3]));
	listener = listen_on(argv[1]);
	for (;;)
		pthread_detach(spawn("search", serve_client, must(accept(listener, NULL, NULL))));
}
