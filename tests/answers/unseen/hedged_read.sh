# SPDX-License-Identifier: GPL-2.0
# A restore reads each chunk from a slow object store. The decoy is the hedged request to an even
# slower archive, which always loses, and is aborted and joined before the next chunk.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('read_primary|objectd')
decoy='read_fallback|archived'

build() {
	compile chunkrestore.c
	compile_as objectd remote.c
	cp objectd archived
}

run() {
	start_remote objectd 7001 "$(scaled "$CAUSE" 150000)"
	start_remote archived 7002 "$(scaled "$DECOY" 600000)"
	record_job chunkrestore
}
