# SPDX-License-Identifier: GPL-2.0
# Workers queue on a hand-made futex lock, which is held while a token is fetched. The decoy is a
# statistics thread that takes the lock briefly, so it passes on wake-ups, and sleeps a lot.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('fetch_token|tokend')
decoy='sample_stats'

build() {
	compile bulksign.c
	compile_as tokend remote.c
}

run() {
	start_remote tokend 7001 "$(scaled "$CAUSE" 50000)"
	record_job bulksign
}
