/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __PERF_HELPER_THREAD_H
#define __PERF_HELPER_THREAD_H

#include <pthread.h>

int helper_thread__start(pthread_t *thread, void *(*run)(void *arg), void *arg);

#endif /* __PERF_HELPER_THREAD_H */
