# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# For the benchmarks that run in the guest. They print what report.py reads.

set -euo pipefail
shopt -s inherit_errexit

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=$top/build/out/bench
runs=$(seq "${RUNS:-3}")
bare=0
kernel=$(uname -r | cut -d. -f1,2)

# The instruction clock jumps while the guest waits for the host's files.
cp "$(command -v perf)" "$(command -v perf-stock)" "$top"/build/obj/bench/* /tmp
cd /tmp || exit
PATH=/tmp:$PATH

# figure TITLE VARIANT EXPRESSION: the first variant of a title is the reference
figure() {
	printf '%s\t%s\t%s\n' "$1" "$2" "$(awk "BEGIN { printf \"%.3f\", $3 }")"
}

# Without these capabilities, perf records with the kernel's off-CPU event.
unprivileged=(setpriv "--bounding-set=-bpf,-perfmon,-sys_admin,-syslog,-ipc_lock")

until_true() {
	until "$@"; do sleep 0.1; done
}

stop() {
	kill "$1"
	wait "$1" 2>/dev/null || true
}

has_program() {
	grep -qs 'link_type:.*\(tracing\|raw_tracepoint\)' /proc/"$1"/fdinfo/*
}

# beside RECORDER...: start it as $recorder, and let it finish starting
beside() {
	"$@" >/dev/null 2>err &
	recorder=$!
	until_true has_program $recorder
	sleep 2
}

# bpf_memory PID: in bytes. Other descriptors may be closed meanwhile.
bpf_memory() {
	awk '{ sum += $2 } END { print sum }' < <(grep -sh '^memlock:' /proc/"$1"/fdinfo/*)
}

has_probes() {
	kill -0 "$1" || exit
	[ "$(grep -c 'try_to_wake_up\|finish_task_switch' /sys/kernel/debug/kprobes/list)" -ge 2 ]
}

# Start it as $recorder. It compiles its program against the kernel's headers, and sums in the kernel.
beside_offwaketime() {
	if [ ! -d headers ]; then
		mkdir headers
		mount -t overlay -o "lowerdir=$top/build/linux:$top/build/obj/patched" overlay headers
	fi
	BCC_KERNEL_SOURCE=/tmp/headers offwaketime-bpfcc -u >/dev/null 2>err &
	recorder=$!
	until_true has_probes $recorder
	sleep 2
}

# Start it as $redis. Debian's redis-server is a link to this program, in a package that would
# also start a server on the host.
start_redis() {
	ln -s "$(command -v redis-check-rdb || command -v redis-server)" redis-server
	redis-server --save '' --bind 127.0.0.1 >/dev/null &
	redis=$!
	until_true redis-cli ping >/dev/null 2>&1
}

# The ns for which the CPUs have been busy since boot.
busy() {
	awk '/^cpu/ { sum += $8 } END { printf "%.0f\n", sum }' /proc/schedstat
}

# cost_of COMMAND...: the ns for which it keeps the CPUs busy
cost_of() {
	local before

	before=$(busy)
	"$@" >/dev/null 2>err || { cat err >&2 && false; }
	echo $(($(busy) - before))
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
