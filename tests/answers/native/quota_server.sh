# SPDX-License-Identifier: GPL-2.0
# A server's cgroup may use a fifth of an idle CPU. The decoy is a pool with nothing to do.
. "$src/lib.sh"
kind=server
cause=('[Tt]hrottl|cpu\.max')
decoy=prefetch_worker
build() { compile resizer.c client.c; }
run() {
	start resizer 7000
	limit_cpu 10000 40000
	echo "$pid" >"$cgroup/cgroup.procs"
	record_server "$pid" client 7000 1 40 0
}
stop() { remove_cgroup; }
