/* SPDX-License-Identifier: GPL-2.0 */
/* Shorten a command line, keeping the words that distinguish it from others in a build. */
#ifndef __PERF_WAITS_SHORTEN_H
#define __PERF_WAITS_SHORTEN_H

#include <stdbool.h>

#define WAITS_LABEL_SIZE	56

bool waits_command__is_title(const char *command);
const char *waits_command__shorten(const char *command, char buf[WAITS_LABEL_SIZE]);

#endif /* __PERF_WAITS_SHORTEN_H */
