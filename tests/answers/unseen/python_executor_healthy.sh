# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: a thread pool answers from a cache at once. The decoys are its idle workers, a
# QueueListener for the log, and refresh_flags, which waits for a slow service and holds no lock.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
decoy='refresh_flags|flagstore|\b7001\b|dequeue|_monitor'
experiment=no

build() {
	build_client
	compile_as flagstore remote.c
	mkdir sources
	cp "$src/flagcache.py" "$src/../software/copy_python.py" sources
	src=$PWD/sources build_python flagcache
}

run() {
	use_python
	start_remote flagstore 7001 "$(scaled "$DECOY" 400000)"
	start python3 -X perf "$dir/flagcache.py" "$port" 7001
	client "$port" 6 3 10000 >/dev/null
	record_server "$pid" client "$port" 3 60 40000
}
