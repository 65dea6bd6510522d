/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An open or mapped file pins its mount, which then cannot be unmounted, and its blocks,
 * which are not freed when it is deleted. These functions tell where that would get in a
 * workload's way.
 */
#ifndef __PERF_FILE_PIN_H
#define __PERF_FILE_PIN_H

#include <stdbool.h>
#include <sys/types.h>

enum file_pin {
	/* Close the file as soon as possible. */
	FILE_PIN__HARMFUL,
	/* Until the file is deleted. */
	FILE_PIN__HARMLESS,
	/* Until the file is deleted, or the process that maps it has ended. */
	FILE_PIN__HARMLESS_WHILE_ALIVE,
};

void file_pin__init(void);
enum file_pin file_pin__judge(int fd, pid_t pid);
int file_pin__avoid_mount(int path_fd);

#endif /* __PERF_FILE_PIN_H */
