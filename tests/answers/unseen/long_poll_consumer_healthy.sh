# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: consumers handle each message as soon as the broker has one. The decoys are their long
# polls, which look like calls to a slow service, and the threads that wait for the results of those.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
experiment=no

build() {
	compile_as queued remote.c
	compile subscriber.cc
}

run() {
	in_memory "$dir/subscriber"
	start_remote queued 7001 70000
	subscriber 7001 &
	pid=$!
	wait_until test -e ready
	sleep 0.3
	record_server "$pid" sleep 1.5
}
