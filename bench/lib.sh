# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# For the benchmarks that run in the guest. They print what report.py reads.

set -euo pipefail
shopt -s inherit_errexit

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=$top/build/out/bench
runs=$(seq "${RUNS:-3}")
bare=0

# The instruction clock jumps while the guest waits for the host's files.
cp "$(command -v perf)" "$(command -v perf-stock)" "$top"/build/obj/bench/* /tmp
cd /tmp || exit
PATH=/tmp:$PATH

# figure TITLE VARIANT EXPRESSION: the first variant of a title is the reference
figure() {
	printf '%s\t%s\t%s\n' "$1" "$2" "$(awk "BEGIN { printf \"%.3f\", $3 }")"
}

until_true() {
	until "$@"; do sleep 0.1; done
}

stop() {
	kill "$1"
	wait "$1" 2>/dev/null || true
}

# round_trip LOOPS [RECORDER...]: in ns
round_trip() {
	rm -f data
	"${@:2}" perf-stock bench sched pipe -l "$1" 2>err | awk '/usecs.op/ { print $1 * 1000 }'
}

# added LOOPS VARIANT RECORDER...: beyond $bare
added() {
	figure "Added to each of $1 pipe round trips, ns" "$2" "$(round_trip "$1" "${@:3}" --) - $bare"
}
