/* SPDX-License-Identifier: GPL-2.0 */
/* What count.c uses of QEMU's interface for plugins. Debian does not package QEMU's header. */
#include <stddef.h>
#include <linux/types.h>

struct qemu_plugin_tb;
void qemu_plugin_register_vcpu_tb_trans_cb(__u64 id,
					   void (*cb)(__u64 id, struct qemu_plugin_tb *tb));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb,
					  void (*cb)(unsigned int cpu, void *arg), int flags,
					  void *arg);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
__u64 qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
