# SPDX-License-Identifier: GPL-2.0
# Forked workers take turns at accept, and every request costs the same.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=()
decoy=render_page
build() { compile paged.c latency.c; }

run() {
	start paged "$port"
	wait_until test -e workers
	pid+=$(<workers)
	record_requests 20 0 1000 6000
}
