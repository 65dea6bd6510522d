# SPDX-License-Identifier: GPL-2.0
# One client's KEYS stalls all others. The decoys are clients in BLPOP, and the background threads.
. "$src/lib.bash"
kind=server
cause=('keysCommand|stringmatchlen|KEYS')
decoy='bio_|bioProcess|jemalloc|blpop'
build() { build_redis; }

run() {
	start_redis
	redis-cli -p "$port" DEBUG POPULATE "$(scaled "$CAUSE" 120000)"
	redis-cli -p "$port" SET 'session:done' 1
	redis_consumers "$(scaled "$DECOY" 4)"
	record_load 3000 10 'GET state' 10 'GET state' 200 'KEYS *:done'
}
