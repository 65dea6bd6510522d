# SPDX-License-Identifier: GPL-2.0
# A request goes from an I/O thread to a worker, and on to a backend that is also recorded.
# One in 330 sleeps there for 50 ms. Every request calculates tax in the worker.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(back_off_after_conflict)
decoy=calculate_tax
build() { compile orderd.c stockd.c latency.c; }

run() {
	start_stock 330 50
	start orderd "$port" "$upstream_port"
	pid+=,$stock_pid
	record_requests 20 4 1650 5000
}
