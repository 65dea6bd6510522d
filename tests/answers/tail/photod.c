// SPDX-License-Identifier: GPL-2.0
/* usage: photod ADDRESS DISK. Serves thumbnails, with a thread for each connection. */
#include "server.h"

#define BLOCK		4096
#define PHOTO_BLOCKS	4
#define MISS_EVERY	64

static _Atomic long served;
static int archive;

static __named void read_original(long photo)
{
	void *block = aligned_alloc(BLOCK, BLOCK);

	for (int i = 0; i < PHOTO_BLOCKS; i++)
		must(pread(archive, block, BLOCK, (photo * PHOTO_BLOCKS + i) * BLOCK));
	free(block);
}

static __named void scale_thumbnail(void)
{
	compute_us(8000);
}

static __named void serve_photo(int fd)
{
	long number = ++served;

	if (number % MISS_EVERY == 0)
		read_original(number / MISS_EVERY);
	scale_thumbnail();
	put_byte(fd);
}

static __named void *connection_main(void *arg)
{
	int fd = (long)arg;

	while (get_byte(fd))
		serve_photo(fd);
	close(fd);
	return NULL;
}

int main(int argc, char **argv)
{
	int listener;

	/* The page cache and its readahead would hide the disk. */
	archive = must(open(argv[2], O_RDONLY | O_DIRECT));
	listener = listen_on(argv[1]);
	for (;;)
		pthread_detach(spawn("connection", connection_main, accept_from(listener)));
}
