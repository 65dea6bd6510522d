# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoys are an interval, and the idle threads of V8.
. "$src/lib.bash"
kind=server
decoy='sweepSessions|processTimers|listOnTimeout|TaskQueue|PlatformWorker'
experiment=no
build() { build_node; }

run() {
	start_gateway 0 100
	warm_up 25 / 25 /
	record_load 3000 25 / 25 /
}
