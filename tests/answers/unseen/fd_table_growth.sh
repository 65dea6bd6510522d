# SPDX-License-Identifier: GPL-2.0
# Short processes open hundreds of files. As each has a second thread, every growth of its table of
# descriptors waits for an RCU grace period. The decoy is that thread, which sleeps in watchdog.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('RCU|rcu|[Gg]race period|expand_(fdtable|files)' 'open_runs|\bopen|fdtable|expand_files')
decoy=watchdog
# With one CPU a grace period can be over at once.
guest=(--icount --cpus 2)

build() { compile_as mergeruns mergeruns.c; }

run() {
	local i

	for ((i = 0; i < 520; i++)); do printf '%64d' "$i" >"$i.run"; done
	record_job mergeruns ./*.run
}
