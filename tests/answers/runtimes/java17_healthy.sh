# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: each request is handed to an executor, which answers at once. The decoys are its
# idle workers, and a scheduled task.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=()
decoy='resetCounts|Scheduled|DelayedWorkQueue|LinkedBlockingQueue|getTask'
experiment=no
build() { build_load; build_java Ballots; }

run() {
	start_java Ballots
	warm_up 25 yes 25 no
	record_load 3000 40 yes 40 no 40 blank
}
