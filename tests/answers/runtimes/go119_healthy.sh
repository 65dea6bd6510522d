# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoys are workers at an empty channel, a ticker, a goroutine that waits for
# a signal, and the threads of the runtime.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=()
decoy='recordVisits|forgetVisitors|awaitShutdown|sysmon|notesleep|stopm'
experiment=no
build() { build_load; build_stripped_go presence; }

run() {
	GOMAXPROCS=4 start presence "$port"
	warm_up 25 /alice 25 /bob
	record_load 3000 40 /alice 40 /bob 40 /carol
}
