/* SPDX-License-Identifier: GPL-2.0 */
/* Temporary files without a name, which go away however perf ends. */
#ifndef __PERF_TEMP_FILE_H
#define __PERF_TEMP_FILE_H

#include <linux/types.h>

const char *temp_file__directory(void);
int temp_file__open(void);
int temp_file__copy(int from, u64 size);

#endif /* __PERF_TEMP_FILE_H */
