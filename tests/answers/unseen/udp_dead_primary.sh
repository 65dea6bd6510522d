# SPDX-License-Identifier: GPL-2.0
# A UDP proxy asks a primary that never answers, and turns to the secondary only after a timeout.
# The decoy is a thread that times out in the same helper, as it listens for notices that never come.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('forward_query|try_server')
decoy='notice_listener'

build() {
	compile_as udpproxy udpproxy.c
	cp udpproxy secondary
	cp udpproxy udpload
}

run() {
	secondary answer &
	udpproxy forward &
	pid=$!
	wait_until test -e ready
	sleep 0.2
	record_server "$pid" udpload ask
}
