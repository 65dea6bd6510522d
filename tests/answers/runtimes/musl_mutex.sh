# SPDX-License-Identifier: GPL-2.0
# Threads of a program linked with musl queue for a mutex whose holder sleeps. The decoy is a thread
# that sleeps longer, and holds nothing.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(grant_lease checkpoint_leases)
decoy=announce_presence

build() {
	build_load
	musl-gcc -O2 -g -Wall -Werror -pthread -o leased "$src/leased.c"
}

run() {
	in_memory /lib/ld-musl-x86_64.so.1
	start leased "$port" "$(scaled "$CAUSE" 150)" "$(scaled "$DECOY" 600)"
	record_load 3000 25 lease 25 lease 25 lease 25 lease
}
