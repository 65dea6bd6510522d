#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each released version of the perf.data format still reads as it did. A file in
# formats/ and its .txt are made once, by "released_formats.sh --make NAME [PERF]"
# in the guest, which leaves them in build/out. PERF is the perf that records.
# The number in a name is the version of that format.

set -o pipefail
here=$(cd "$(dirname "$0")" && pwd)

# Nothing that depends on the kernel or the programs that were recorded being here.
show() {
	local fields=tid,time,event

	[[ ${1##*/} != off-cpu-* ]] || fields+=,period,wait,runnable,wait_length,wait_flags
	perf script -f -i "$1" -G -F $fields 2>"$err"
	sed '/as the recording is of another kernel/d' "$err"
	perf inject -f -i "$1" 2>/dev/null | perf report -D -i - 2>/dev/null |
		sed -En '/^\.{3,5} (FP chain|SP|IP| ?[0-9]+:)/p; s/^(\.\.\. ustack: size [0-9]+).*/\1/p'
}

# record NAME. Off the CPU, a sleep crosses each edge, and most others are over the budget.
record() {
	local record=(./perf record -N --no-bpf-event -o "$1.data") off_cpu=(--off-cpu -e dummy)

	case $1 in
	user-data-*)
		"${record[@]}" -e cs/call-graph=fp/ -e cs -c 1 --call-graph dwarf,defer -- sleep 0.01
		;;
	off-cpu-sums-*)
		"${record[@]}" "${off_cpu[@]}" --off-cpu-thresh 20 -- ./perf test -w offcpu paths 3 10000
		;;
	off-cpu-sleeps-*)
		./perf test -w offcpu paths 1000000 2000 &
		sleep 2
		"${record[@]}" "${off_cpu[@]}" --off-cpu-rate 10 --call-graph fp,5 -p $! -- sleep 1
		kill $!
		;;
	*)
		echo "NAME has to begin with user-data-, off-cpu-sums- or off-cpu-sleeps-." >&2
		return 1
		;;
	esac
}

err=$(mktemp)
trap 'rm -f "$err"' EXIT

if [ "${1:-}" = --make ]; then
	cp "${3:-$(command -v perf)}" /tmp/perf
	cd /tmp && record "$2" || exit
	show "$2.data" >"$2.txt"
	cp "$2".{data,txt} "$here/../build/out"
	exit
fi

for file in "$here"/formats/*.data; do
	verdict=Success
	show "$file" | diff "${file%.data}.txt" - || verdict=Failed
	echo "$(basename "$file" .data) [$verdict]"
done
