# SPDX-License-Identifier: GPL-2.0
# Each request gets a thread, which waits for a token of a rate limiter that is set too low.
# The decoy is a pool of janitors, which wait in the same kind of semaphore for the ticks of a timer.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('RateLimiter|call_api')
decoy='Janitor|expire_sessions'

build() {
	build_client
	build_rust apiproxy
}

run() {
	in_memory "$dir/apiproxy"
	start apiproxy "$port" "$(scaled "$CAUSE" 15000)" "$(scaled "$DECOY" 100000)"
	client "$port" 4 3 2000 >/dev/null
	record_server "$pid" client "$port" 4 25 4000
}
