# SPDX-License-Identifier: GPL-2.0
# One request in 66 waits 40 ms for a backend that is not recorded. It waits in the same function
# and system call as an idle thread, and for about as long. Only the slow requests run
# log_slow_request, but that is an effect. Every request draws a barcode.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(hold_seat)
decoy='draw_barcode|log_slow_request'
build() { compile ticketd.c stockd.c latency.c; }

run() {
	start_stock 66 40
	start ticketd "$port" "$upstream_port"
	record_requests 20 4 1200 8000
}
