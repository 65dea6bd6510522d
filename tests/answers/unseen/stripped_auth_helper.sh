# SPDX-License-Identifier: GPL-2.0
# An event loop never blocks, but every request queues for its one helper, which asks a slow directory.
# The decoy is the log helper, which is nearly as busy and which nobody waits for. All are stripped.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('ldap_auth|slapd|\b7001\b')
decoy='log_daemon|logstore|\b7002\b'

build() {
	build_client
	compile_as slapd remote.c
	cp slapd logstore
	compile_as webcache webcache.c -s
	cp webcache ldap_auth
	cp webcache log_daemon
}

run() {
	start_remote slapd 7001 "$(scaled "$CAUSE" 14000)"
	start_remote logstore 7002 "$(scaled "$DECOY" 90000)"
	start webcache "$port" 7001 7002
	client "$port" 2 2 5000 >/dev/null
	record_server "$pid" client "$port" 5 20 10000
}
