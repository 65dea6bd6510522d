# SPDX-License-Identifier: GPL-2.0
# A handler gets a token with execFileSync, and the event loop stands still until the command ends.
# The decoy is a worker thread that waits in Atomics.wait between its rounds.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('getAccessToken|exec(File)?Sync|spawnSync|SyncProcessRunner|print-token|tokend|\b7001\b')
decoy='expireUploads|Atomics|FutexEmulation|PlatformWorker'

build() {
	compile_as load ../software/load.c
	compile_as tokend remote.c
	compile_as print-token call.c
	node --check "$src/uploads.js"
	cp "$src/uploads.js" .
}

run() {
	tools_in_memory node
	start_remote tokend 7001 "$(scaled "$CAUSE" 150000)"
	start node --perf-basic-prof --interpreted-frames-native-stack "$dir/uploads.js" \
		"$port" "$dir/print-token" 7001 "$(scaled "$DECOY" 800)"
	warm_up 300 /sign 40 /status
	record_load 3000 300 /sign 40 /status 40 /status
}
