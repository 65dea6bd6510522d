# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: requests take a fraction of a millisecond. The decoys are idle workers, which queue for
# a mutex whose holder waits in recv, and a writer that sleeps to gather changes that nobody waits for.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
experiment=no

build() {
	build_client
	build_rust counters
}

run() {
	in_memory "$dir/counters"
	start counters "$port"
	record_server "$pid" client "$port" 3 50 28000
}
