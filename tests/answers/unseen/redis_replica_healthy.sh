# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: redis takes writes at once and passes them on to a replica. The decoys are that
# replica, a subscriber, a reader that blocks on an empty stream, and the background threads.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
decoy='bio_|bioProcess|jemalloc|xread|[Ss]ubscribe'
experiment=no

build() { src=$src/../software build_redis; }

in_sync() { [[ $(redis-cli -p "$port" INFO replication) == *state=online* ]]; }

run() {
	tools_in_memory redis-cli
	start_redis
	redis-cli -p "$port" CONFIG SET repl-diskless-sync-delay 0
	mkdir replica
	redis-server --port 7001 --bind 127.0.0.1 --save '' --dir replica \
		--replicaof 127.0.0.1 "$port" &
	wait_until in_sync
	redis-cli -p "$port" SUBSCRIBE invalidations >/dev/null &
	redis-cli -p "$port" -r -1 XREAD BLOCK "$(scaled "$DECOY" 700)" STREAMS orders '$' >/dev/null &
	warm_up 50 'GET state'
	record_load 2500 15 'GET state' 25 'GETSET state done' 40 'GETEX state EX 600'
}
