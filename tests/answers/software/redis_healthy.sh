# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: clients read a key. The decoys are clients in BLPOP, and the background threads.
. "$src/lib.bash"
kind=server
decoy='bio_|bioProcess|jemalloc|blpop'
experiment=no
build() { build_redis; }

run() {
	start_redis
	redis_consumers 2
	record_load 3000 20 'GET state' 20 'GET state' 20 'GET state'
}
