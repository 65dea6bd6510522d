/* SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause) */
/*
 * An architecture provides call_kind(), which may be CALL_OTHER, and read_call_args().
 * Its descriptor_mark_address() finds a word by which a thread's descriptor can be
 * recognized, and its descriptor_mark() returns the value of that word at any address.
 * Its musl_join_futex() is where musl would wait for the exit of a thread.
 */
#ifndef __PERF_OFF_CPU_CALL_ARCH_BPF_H
#define __PERF_OFF_CPU_CALL_ARCH_BPF_H

#include "call.bpf.h"

#ifdef __TARGET_ARCH_x86
#include "call_x86.bpf.h"
#elif defined(__TARGET_ARCH_arm64)
#include "call_arm64.bpf.h"
#else
static inline enum call_kind call_kind(struct task_struct *task) { return CALL_OTHER; }
static inline void read_call_args(struct task_struct *task, __u64 *args) { }
static inline __u64 descriptor_mark_address(struct task_struct *task) { return 0; }
static inline __u64 descriptor_mark(__u64 address) { return 0; }
static inline __u64 musl_join_futex(struct task_struct *thread) { return 0; }
#endif

#endif /* __PERF_OFF_CPU_CALL_ARCH_BPF_H */
