# SPDX-License-Identifier: GPL-2.0
# A job's cgroup may use a sixth of an idle CPU. The decoy is a periodic sleeper.
. "$src/lib.sh"
kind=job
cause=('[Tt]hrottl|cpu\.max')
decoy=watch_config
build() { compile digest.c; }
run() {
	limit_cpu 4000 20000
	record_job sh -c "echo \$\$ >$cgroup/cgroup.procs; exec digest"
}
stop() { remove_cgroup; }
