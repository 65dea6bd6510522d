# SPDX-License-Identifier: GPL-2.0
# A parent reads its child's output to the end, while the child is stuck on the full pipe of its errors.
# The decoy is a periodic thread that still runs.
. "$src/lib.sh"
kind=server
cause=('no progress|Deadlock' 'emit_warnings|read_to_end')
decoy=check_for_updates
experiment=no
build() { compile runner.c; }
run() {
	start runner
	sleep 0.2
	record_server "$pid" sleep 1
}
