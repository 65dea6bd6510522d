# SPDX-License-Identifier: GPL-2.0
# Handlers wait for a slow backend. The decoys are a thread that only sleeps, and the loop that accepts.
. "$src/lib.bash"
kind=server
cause=("check_stock|inventory|\\b$upstream_port\\b")
decoy='flush_metrics|serve_forever'

build() {
	compile load.c
	build_upstream inventory
	build_python store
}

run() {
	start_upstream inventory "$upstream_port" "$(scaled "$CAUSE" 80)"
	start_store 0 "$(scaled "$DECOY" 500)"
	warm_up 200 stock
	record_load 4000 200 stock 200 stock 50 ping
}
