/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_DSO_OPEN_H
#define __PERF_DSO_OPEN_H

#include <stdbool.h>

struct build_id;
struct dso;

bool fd__has_build_id(int fd, const struct build_id *bid);
int fd__reopen_regular(int path_fd);
int dso__open_as_mapped(struct dso *dso);

#endif /* __PERF_DSO_OPEN_H */
