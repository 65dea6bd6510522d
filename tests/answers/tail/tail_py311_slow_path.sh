# SPDX-License-Identifier: GPL-2.0
# One request in 330 retrains a spam filter, at the cost of over 30 others. Every request renders markup.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(retrain_filter)
decoy=render_markup
build() { compile latency.c; build_debian_python comments; }

run() {
	start_python comments
	record_requests 20 3 1320 6000
}
