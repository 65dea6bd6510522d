# SPDX-License-Identifier: GPL-2.0
# One request in 66 is a second client's KEYS. The others count the bits of a large bitmap.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=('keysCommand|stringmatchlen')
decoy='bitcountCommand|redisPopcount'
build() { compile latency.c; src=$src/../software build_redis; }

run() {
	start_redis
	redis-cli -p "$port" DEBUG POPULATE 60000
	# To count 640 KB takes over 1 ms.
	redis-cli -p "$port" SETRANGE visitors 655359 x
	# No key matches, so the reply is as short as the others.
	record_requests 20 3 1000 6000 'BITCOUNT visitors' 66 'KEYS *:expired'
}
