# SPDX-License-Identifier: GPL-2.0
# Eight goroutines queue at a sync.Mutex whose holder sleeps. The decoy is a goroutine that computes,
# and takes no lock.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(pickBackend reloadRoutes)
decoy=foldSamples
build() { build_load; build_stripped_go balancer; }

run() {
	local clients=()

	for _ in {1..8}; do clients+=(50 pick); done
	GOMAXPROCS=4 start balancer "$port" "$(scaled "$CAUSE" 150)" "$(scaled "$DECOY" 500000)"
	record_load 3000 "${clients[@]}"
}
