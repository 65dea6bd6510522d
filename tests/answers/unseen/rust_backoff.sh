# SPDX-License-Identifier: GPL-2.0
# An installer's pool tries a dead mirror first, and backs off between the tries, for every package.
# The decoy is verify_cache, which uses nearly all of the CPU time and ends long before the downloads.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('fetch_with_retry|Backoff')
decoy='verify_cache|draw_progress'

build() {
	compile_as mirror remote.c
	build_rust installer
}

run() {
	in_memory "$dir/installer"
	start_remote mirror 7001 3000
	record_job installer "$(scaled "$CAUSE" 60)" "$(scaled "$DECOY" 30000000)"
}
