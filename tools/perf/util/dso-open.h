/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_DSO_OPEN_H
#define __PERF_DSO_OPEN_H

#include <stdbool.h>

#include "dso.h"

struct perf_env;

void dso__note_mapping(struct dso *dso, const struct perf_env *env, u64 time);
bool dso__is_replaced(struct dso *dso, const char *path);

bool fd__has_build_id(int fd, const struct build_id *bid);
int fd__reopen_regular(int path_fd);
int dso__open_as_mapped(struct dso *dso);
int dso__open_debug_file(struct dso *dso, enum dso_binary_type type);

#endif /* __PERF_DSO_OPEN_H */
