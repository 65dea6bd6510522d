# SPDX-License-Identifier: GPL-2.0
# Requests wait for the GIL while a background thread ranks titles. The decoy is a thread that only sleeps.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(GIL answer_queries 'rank_titles|edit_distance')
decoy=renew_lease
build() { build_load; build_debian_python suggest; }

run() {
	start_python suggest "$(scaled "$CAUSE" 200)" "$(scaled "$DECOY" 400)"
	record_load 2000 25 har 25 riv 25 win
}
