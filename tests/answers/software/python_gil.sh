# SPDX-License-Identifier: GPL-2.0
# Quick requests wait for the GIL while one thread renders. The decoy is a thread that only sleeps.
. "$src/lib.bash"
kind=server
cause=(render_report)
decoy='flush_metrics|serve_forever'
build() { compile load.c; build_python store; }

run() {
	start_store "$(scaled "$CAUSE" 100000)" "$(scaled "$DECOY" 500)"
	record_load 2000 250 report 25 ping 25 ping 25 ping
}
