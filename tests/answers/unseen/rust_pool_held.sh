# SPDX-License-Identifier: GPL-2.0
# Requests wait for a database connection, as the outbox threads keep theirs while they deliver webhooks.
# The decoy is push_metrics, which waits longer for another service and holds nothing.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('deliver_webhook|drain_outbox|partner')
decoy='push_metrics|metricsd'

build() {
	build_client
	compile_as database remote.c
	cp database partner
	cp database metricsd
	build_rust accounts
}

run() {
	in_memory "$dir/accounts"
	start_remote database 7001 300
	start_remote partner 7002 "$(scaled "$CAUSE" 60000)"
	start_remote metricsd 7003 "$(scaled "$DECOY" 300000)"
	start accounts
	record_server "$pid" client "$port" 4 28 20000
}
