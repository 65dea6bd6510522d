# SPDX-License-Identifier: GPL-2.0
# The workers of a preforking Perl server run resolve-host for each request, to log the client's name.
# The decoy is ship-logs, which another child runs again and again, and which waits longer each time.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('resolve-host|resolverd')
decoy='ship-logs|logsink'

build() {
	build_client
	compile_as resolverd remote.c
	compile_as resolve-host call.c
	cp resolverd logsink
	cp resolve-host ship-logs
	perl -c "$src/policyd.pl"
	cp "$src/policyd.pl" .
}

run() {
	tools_in_memory perl
	start_remote resolverd 7001 "$(scaled "$CAUSE" 40000)"
	start_remote logsink 7002 "$(scaled "$DECOY" 400000)"
	start perl "$dir/policyd.pl" "$port"
	wait_until test -e ready
	record_server "$pid" client "$port" 2 18 40000
}
