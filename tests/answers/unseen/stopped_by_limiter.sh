# SPDX-License-Identifier: GPL-2.0
# A wrapper limits the CPU use of an encoder with SIGSTOP and SIGCONT, so it is mostly stopped.
# The decoy is send-heartbeat, which waits beside it for the whole run.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('limit_process|[Ss]topped|SIGSTOP|SIGCONT')
decoy='send-heartbeat|monitord'

build() {
	compile cpucap.c
	compile_as monitord remote.c
	compile_as send-heartbeat call.c
	script nightly <<-'EOF'
	while send-heartbeat 7001; do :; done &
	cpucap "$1"
	kill $!
	EOF
}

run() {
	start_remote monitord 7001 "$(scaled "$DECOY" 400000)"
	record_job nightly "$(scaled "$CAUSE" 60000)"
}
