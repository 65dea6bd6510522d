# SPDX-License-Identifier: GPL-2.0
# A hash blocks the event loop. The decoys are an interval, and the idle threads of V8.
. "$src/lib.bash"
kind=server
cause=(hashPassword)
decoy='sweepSessions|processTimers|listOnTimeout|TaskQueue|PlatformWorker'
build() { build_node; }

run() {
	start_gateway "$(scaled "$CAUSE" 8000000)" "$(scaled "$DECOY" 100)"
	warm_up 250 /login 20 /
	record_load 2500 250 /login 20 / 20 /
}
