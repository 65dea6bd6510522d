# SPDX-License-Identifier: GPL-2.0
# A static OpenMP schedule gives one thread all the tiles that have to be fetched, and the others
# wait at the barrier. The decoy is render_preview, which uses most of the CPU time, in the background.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('fetch_boundary|load_tile|gridstore')
decoy='render_preview'

build() {
	compile_as gridstore remote.c
	compile_as heat heat.c -fopenmp
}

run() {
	in_memory "$dir/heat"
	start_remote gridstore 7001 "$(scaled "$CAUSE" 25000)"
	OMP_NUM_THREADS=4 record_job heat 7001
}
