# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# For the servers whose slowest requests have a known cause, or none.

. "$src/../runtimes/lib.bash"

# record_requests WARM_UP CONNECTIONS REQUESTS THINK_US [COMMAND EVERY RARE_COMMAND]
# The first requests fault pages in and compile code, so that many are left out of the recording.
record_requests() {
	latency "$port" "$2" "$1" "${@:4}" >/dev/null
	record_server "$pid" latency "$port" "${@:2}"
}

# start_stock EVERY MILLISECONDS: how often an update backs off, and for how long.
start_stock() {
	stockd "$upstream_port" "$@" &
	stock_pid=$!
	wait_until listening "$upstream_port"
}
