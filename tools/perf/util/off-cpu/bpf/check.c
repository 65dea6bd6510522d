// SPDX-License-Identifier: GPL-2.0
/* Tell the user what --off-cpu lacks on this machine, and how to get it. */
#include "off-cpu/bpf/check.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "off-cpu/bpf/refusal.h"
#include "off-cpu/bpf/source.h"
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

static bool has_capabilities(void)
{
	return perf_cap__capable(CAP_SYS_ADMIN) ||
	       (perf_cap__capable(CAP_BPF) && perf_cap__capable(CAP_PERFMON));
}

/* Root may be confined, as in a container. This kind of map needs CAP_BPF. */
bool off_cpu_bpf__may_work(void)
{
	int fd;

	if (!has_capabilities() || access("/sys/kernel/btf/vmlinux", R_OK))
		return false;

	fd = bpf_map_create(BPF_MAP_TYPE_QUEUE, NULL, 0, sizeof(int), 1, NULL);
	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

/*
 * @option is what keeps the kernel's own event from doing the job, or NULL if there is no such
 * event. Returns 0, or -EPERM after an error message.
 *
 * Never advise setcap. Whoever may run such a perf could read every task's stack and command
 * line, and run any code with its capabilities through --dlfilter.
 */
int off_cpu_bpf__check(const char *option)
{
	bool bpf = perf_cap__capable(CAP_BPF), perfmon = perf_cap__capable(CAP_PERFMON);
	const char *lacking = bpf ? "CAP_PERFMON" : perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
	const char *remedy = geteuid() ? "Run perf as root" :
		"Root is confined here, so run perf outside the container or sandbox";

	if (perf_cap__capable(CAP_SYS_ADMIN))
		return 0;

	if (paranoid_level_refuses())
		pr_err("--off-cpu lacks CAP_SYS_ADMIN, which this kernel requires as kernel.perf_event_paranoid is %d. %s.\n",
		       perf_event_paranoid(), remedy);
	else if (has_capabilities())
		return 0;
	else if (option)
		pr_err("--off-cpu lacks %s, which it needs for %s. %s, or do without that.\n",
		       lacking, option, remedy);
	else
		pr_err("--off-cpu lacks %s, and this kernel has no off-cpu event. %s%s.\n", lacking,
		       remedy, geteuid() ? ", with --run-as to keep the command your own" : "");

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
