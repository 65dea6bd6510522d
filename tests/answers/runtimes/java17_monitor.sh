# SPDX-License-Identifier: GPL-2.0
# Requests queue at "synchronized" while a timer task holds the monitor across a call to a service.
# The decoys are a task that sleeps and holds nothing, and idle workers.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(findSeat syncWithVenue)
decoy='sendHeartbeat|LinkedBlockingQueue'
build() { build_load; build_services venued; build_java Seating; }

run() {
	start_upstream venued "$upstream_port" "$(scaled "$CAUSE" 150)"
	start_java Seating "$upstream_port" "$(scaled "$DECOY" 400)"
	warm_up 25 stalls 25 circle
	record_load 3000 25 stalls 25 circle 25 balcony
}
