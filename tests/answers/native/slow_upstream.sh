# SPDX-License-Identifier: GPL-2.0
# An event loop waits for a slow upstream. The decoy is its interval timer, which ends most of its waits.
kind=job
cause=(generate_page)
decoy='flush_metrics|waiting for a timer'
build() { compile crawler.c; }
run() { record_job crawler; }
