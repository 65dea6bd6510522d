# SPDX-License-Identifier: GPL-2.0
# Quick lookups queue in the default executor of asyncio, which blocking downloads of feeds keep full.
# The decoy is send_traces, which waits longer for another service in a thread of its own.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('download_feed|feedhost|\b7001\b')
decoy='send_traces|tracesink|\b7002\b'

build() {
	build_client
	compile_as feedhost remote.c
	cp feedhost tracesink
	# build_python wants its helper beside the module.
	mkdir sources
	cp "$src/feedreader.py" "$src/../software/copy_python.py" sources
	src=$PWD/sources build_python feedreader
}

run() {
	use_python
	start_remote feedhost 7001 "$(scaled "$CAUSE" 90000)"
	start_remote tracesink 7002 "$(scaled "$DECOY" 300000)"
	start python3 -X perf "$dir/feedreader.py" "$port" 7001 7002
	client "$port" 1 2 5000 >/dev/null
	record_server "$pid" client "$port" 3 18 20000
}
