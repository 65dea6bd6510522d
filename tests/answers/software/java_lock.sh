# SPDX-License-Identifier: GPL-2.0
# Lookups queue for a monitor whose holder sleeps. The decoys are a scheduled executor and idle workers.
. "$src/lib.bash"
kind=server
cause=(reloadPrices)
decoy='pushMetrics|Scheduled|DelayedWorkQueue|LinkedBlockingQueue'
build() { compile load.c; build_java Shop; }
run() { record_shop "$(scaled "$CAUSE" 150)" "$(scaled "$DECOY" 200)" 250 reload 25 price 25 price 25 price; }
