# SPDX-License-Identifier: GPL-2.0
# Each round of a reindex waits for the one shard that is on a remote store. The decoy is the progress
# bar, which polls a counter, and is the only thread that the main one has to wait for.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('fetch_segment|coldstore')
# The bar really is held up by the shard, so the answer may say that.
decoy='(is|behind) [^ ]*draw_bar'

build() {
	compile_as coldstore remote.c
	build_rust reindex
}

run() {
	in_memory "$dir/reindex"
	start_remote coldstore 7001 "$(scaled "$CAUSE" 280000)"
	record_job reindex "$(scaled "$DECOY" 12)"
}
