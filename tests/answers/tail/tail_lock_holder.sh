# SPDX-License-Identifier: GPL-2.0
# A background thread computes for 30 ms under a lock, which delays about one request in 65.
# The victims wait in look_up_fare, but the holder is the answer. Every request plans a route.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(rebuild_fare_table)
decoy=plan_route
build() { compile fared.c latency.c; }

run() {
	start fared "$port"
	record_requests 20 0 1100 8000
}
