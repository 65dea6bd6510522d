# SPDX-License-Identifier: GPL-2.0
# One request in 330 rehashes a table for 40 ms, in an event loop. Every request checks a signature.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(rehash_sessions)
decoy=verify_signature
build() { compile sessiond.c latency.c; }

run() {
	start sessiond "$port"
	record_requests 20 4 1800 5000
}
