# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoys are a ticker, the runtime's monitor, and its parked threads.
. "$src/lib.bash"
kind=server
decoy='expireEntries|sysmon|notesleep|stopm'
experiment=no
build() { compile load.c; build_go catalog; }

run() {
	GOMAXPROCS=4 start catalog "$port"
	warm_up 25 /a 25 /b
	record_load 3000 25 /a 25 /b 25 /c
}
