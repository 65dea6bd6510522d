// SPDX-License-Identifier: GPL-2.0
/* Tell the user what --off-cpu lacks on this machine, and how to get it. */
#include "off-cpu/bpf/check.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include <bpf/btf.h>

#include "off-cpu/bpf/refusal.h"
#include "off-cpu/record.h"
#include "perf-sys.h"
#include "util/cap.h"
#include "util/debug.h"
#include "util/event.h"

/*
 * Some distributions add a level of perf_event_paranoid above 2, which only CAP_SYS_ADMIN
 * overrides. Other kernels take such a level for 2, so try the most harmless event.
 */
static bool paranoid_level_refuses(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
	};
	int level = perf_event_paranoid(), fd;

	/* INT_MAX means that the level is not known. */
	if (level <= 2 || level == INT_MAX)
		return false;

	fd = sys_perf_event_open(&attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return errno == EACCES;

	close(fd);
	return false;
}

/*
 * Never advise setcap. Whoever may run such a perf could read every task's stack and command
 * line, and run any code with its capabilities through --dlfilter.
 */
int off_cpu__check_privileges(void)
{
	bool bpf = perf_cap__capable(CAP_BPF), perfmon = perf_cap__capable(CAP_PERFMON);
	const char *remedy = geteuid() ? "Run perf as root" :
		"Root is confined here, so run perf outside the container or sandbox";

	if (perf_cap__capable(CAP_SYS_ADMIN))
		return 0;

	if (paranoid_level_refuses())
		pr_err("--off-cpu lacks CAP_SYS_ADMIN, which this kernel requires as kernel.perf_event_paranoid is %d. %s.\n",
		       perf_event_paranoid(), remedy);
	else if (!bpf || !perfmon)
		pr_err("--off-cpu lacks %s. %s.\n",
		       bpf ? "CAP_PERFMON" : perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON",
		       remedy);
	else
		return 0;

	return -EPERM;
}

/* Returns the kernel's BTF, for the caller to free, or NULL after an error message. */
struct btf *off_cpu__check_requirements(void)
{
	struct btf *btf = btf__load_vmlinux_btf();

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
