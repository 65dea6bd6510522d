# SPDX-License-Identifier: GPL-2.0
# The main thread calls pthread_exit(), and a sender goes on at its limited rate.
# The decoys are the main thread's own work, and a sleeper that ends earlier.
kind=job
cause=(respect_rate_limit)
decoy='read_recipients|resolve_hosts'
build() { compile mailer.c; }
run() {
	# pthread_exit() loads this.
	in_memory /lib/x86_64-linux-gnu/libgcc_s.so.1
	record_job mailer
}
