/* SPDX-License-Identifier: GPL-2.0 */
/* Files that are made from a recording. They tell as much as it does, and cannot replace it. */
#ifndef __PERF_OUTPUT_FILE_H
#define __PERF_OUTPUT_FILE_H

#include <stdbool.h>
#include <stdio.h>

bool output_file__is(const char *path, const char *input);
int output_file__open(const char *path, bool replace);
FILE *output_file__fopen(const char *path, bool replace);

#endif /* __PERF_OUTPUT_FILE_H */
