# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: a radio sends every frame on time. The decoys are the decoder and the encoder, which
# are ahead and wait on full buffers, and the sender, which sleeps until the next frame is due.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
experiment=no

build() { compile radio.c; }

run() {
	radio &
	pid=$!
	wait_until test -e ready
	sleep 0.3
	record_server "$pid" sleep 1.5
}
