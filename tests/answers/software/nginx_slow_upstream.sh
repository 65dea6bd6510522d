# SPDX-License-Identifier: GPL-2.0
# Requests wait for a slow upstream. The decoy is a long poll, which waits longer for another.
. "$src/lib.bash"
kind=server
cause=("inventory|\\b$upstream_port\\b")
decoy='notifier|\b7002\b|sigsuspend'
build() { build_nginx; }

run() {
	start_nginx "$(scaled "$CAUSE" 120)" "$(scaled "$DECOY" 3000)"
	load_server 100000000 3100 /events &
	record_load 4000 150 /stock 150 /stock 150 /stock 50 /index.html
}
