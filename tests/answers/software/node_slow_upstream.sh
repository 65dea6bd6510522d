# SPDX-License-Identifier: GPL-2.0
# Requests wait for a slow upstream. The decoy is an interval, which ends most waits of the event loop.
. "$src/lib.bash"
kind=server
cause=("inventory|\\b$upstream_port\\b")
decoy='sweepSessions|processTimers|listOnTimeout|TaskQueue|PlatformWorker'
build() { build_node; build_upstream inventory; }

run() {
	start_upstream inventory "$upstream_port" "$(scaled "$CAUSE" 200)"
	start_gateway 0 "$(scaled "$DECOY" 30)"
	warm_up 250 /stock 250 /stock
	record_load 5000 250 /stock 250 /stock
}
