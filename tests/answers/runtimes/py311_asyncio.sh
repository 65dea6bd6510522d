# SPDX-License-Identifier: GPL-2.0
# One coroutine calls a blocking client, and so holds up every connection. The decoy is a task that
# waits longer for another service, but awaits it.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(verify_address)
decoy='follow_tariffs|tariffd|\b7002\b'
build() { build_load; build_services postcoded tariffd; build_debian_python parcels; }

run() {
	start_upstream postcoded "$upstream_port" "$(scaled "$CAUSE" 150)"
	start_upstream tariffd 7002 "$(scaled "$DECOY" 600)"
	start_python parcels "$upstream_port" 7002
	warm_up 250 book 25 track
	record_load 3000 250 book 25 track 25 track 25 track
}
