/* SPDX-License-Identifier: GPL-2.0 */
/* Shorten a command line, so that what tells it from the others of a build is left. */
#ifndef __PERF_WAITS_SHORTEN_H
#define __PERF_WAITS_SHORTEN_H

#define WAITS_LABEL_SIZE	56

const char *waits_command__shorten(const char *command, char buf[WAITS_LABEL_SIZE]);

#endif /* __PERF_WAITS_SHORTEN_H */
