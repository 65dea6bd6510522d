// SPDX-License-Identifier: GPL-2.0
/* Tell the user what --off-cpu lacks on this machine, and how to get it. */
#include "off-cpu/check.h"

#include <errno.h>

#include <bpf/btf.h>

#include "off-cpu/refusal.h"
#include "util/cap.h"
#include "util/debug.h"

static bool has_privileges(void)
{
	bool bpf = perf_cap__capable(CAP_BPF), perfmon = perf_cap__capable(CAP_PERFMON);

	if ((bpf && perfmon) || perf_cap__capable(CAP_SYS_ADMIN))
		return true;

	pr_err("--off-cpu lacks %s. Run perf as root, or: setcap cap_bpf,cap_perfmon,cap_syslog,cap_ipc_lock=ep $(which perf)\n",
	       bpf ? "CAP_PERFMON" : perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON");
	return false;
}

/* Returns the kernel's BTF, for the caller to free, or NULL after an error message. */
struct btf *off_cpu__check_requirements(void)
{
	struct btf *btf;

	if (!has_privileges())
		return NULL;

	btf = btf__load_vmlinux_btf();
	if (!btf)
		pr_err("--off-cpu cannot read the kernel's BTF from /sys/kernel/btf/vmlinux. Mount sysfs, or boot a kernel with CONFIG_DEBUG_INFO_BTF=y.\n");
	return btf;
}

void off_cpu__explain_load_error(const struct off_cpu_refusal *refusal)
{
	errno = -refusal->err;
	if (refusal->err == -EPERM)
		pr_err("The kernel refused the BPF programs of --off-cpu: %m. Run perf as root outside any user namespace, and let seccomp and security modules allow bpf().\n");
	else
		pr_err("The kernel refused the BPF programs of --off-cpu: %s. They need CONFIG_BPF_JIT and CONFIG_BPF_EVENTS. -v shows the whole log.\n",
		       refusal->reason);
}
