# SPDX-License-Identifier: GPL-2.0
# A handler sleeps between its retries. The decoy is periodic threads, which sleep more in all.
. "$src/lib.sh"
kind=server
cause=(reserve_with_backoff)
decoy='sample_gauges|reserve_with_backoff[^[%]*waiting for a CPU'
build() { compile booking.c client.c; }
run() { serve booking 2 25 15000; }
