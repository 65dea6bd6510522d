# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: a pool has workers to spare. The decoys are the workers, which spin a little before
# they park, and a thread that waits in a long poll for a new configuration.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
experiment=no

build() {
	build_client
	compile_as configd remote.c
	compile router.c
}

run() {
	start_remote configd 7001 500000
	start router "$port" 7001
	record_server "$pid" client "$port" 3 70 20000
}
