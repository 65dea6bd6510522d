# SPDX-License-Identifier: GPL-2.0
# Four senders are blocked at a full channel, whose consumer waits for a service for each item.
# The decoy is a goroutine that sleeps between reports.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=job
cause=(scanPartition storeEvents)
decoy='printTally|sysmon'
build() { build_services warehouse; build_stripped_go backfill; }

run() {
	start_upstream warehouse "$upstream_port" "$(scaled "$CAUSE" 20)"
	GOMAXPROCS=4 record_job backfill "$upstream_port" "$(scaled "$DECOY" 400)"
}
