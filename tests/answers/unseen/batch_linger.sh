# SPDX-License-Identifier: GPL-2.0
# Requests wait on futures while the writer lingers for a batch that so few clients never fill.
# The decoy is the compactor, which uses most of the CPU time and sleeps longer, in the background.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('collect_batch|BatchWriter::(run|append)' 'collect_batch|BatchWriter::run|time[rd]|timeout|[Ss]leep|slept')
decoy='Compactor|merge_segments'

build() {
	build_client
	compile eventlog.cc
}

run() {
	in_memory "$dir/eventlog"
	start eventlog "$port" "$(scaled "$CAUSE" 25000)" "$(scaled "$DECOY" 8000000)"
	record_server "$pid" client "$port" 4 40 10000
}
