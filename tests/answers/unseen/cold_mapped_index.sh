# SPDX-License-Identifier: GPL-2.0
# Searches fault on a mapped index that is not in memory, and wait for the slow disk. The decoy is
# poll_manifest, which waits longer for a service, in the background.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('[Ff]ault|[Dd]isk|\bvda\b|I/O' 'score_term|run_query|[Ff]ault')
decoy='poll_manifest|manifestd|\b7002\b'
# The latency of the disk is in the host's time.
guest=(--cpus 1)

build() {
	build_client
	compile_as manifestd remote.c
	compile_as searchd searchd.c
}

run() {
	start_remote manifestd 7002 "$(scaled "$DECOY" 900000)"
	start searchd "$port" /dev/vda 7002
	record_server "$pid" client "$port" 2 14 60000
}
