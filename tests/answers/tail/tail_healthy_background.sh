# SPDX-License-Identifier: GPL-2.0
# Every request costs the same. A thread of idle priority has jobs of 4 to 800 ms, which mostly sleep.
# They have a long tail of their own, but no request waits for them.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=()
decoy='aggregate_series|ship_segment|pack_chunk'
build() { compile metricd.c latency.c; }

run() {
	start metricd "$port"
	record_requests 20 4 1200 6000
}
