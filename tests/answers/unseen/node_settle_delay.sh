# SPDX-License-Identifier: GPL-2.0
# A Node script waits a fixed time after each step. The decoy is a child that streams status lines,
# which wake the event loop long before any timer is due, and which is killed and awaited at the end.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('[Tt]imer|[Tt]imeout|timed|settle|[Ss]leep|slept')
decoy='watch-events|eventd'

build() {
	node --check "$src/rollout.js"
	cp "$src/rollout.js" .
	compile_as eventd remote.c
	compile_as watch-events follow.c
}

run() {
	tools_in_memory node
	start_remote eventd 7001 "$(scaled "$DECOY" 24000)"
	PATH=$dir:$PATH record_job node --perf-basic-prof --interpreted-frames-native-stack \
		"$dir/rollout.js" "$(scaled "$CAUSE" 300)"
}
