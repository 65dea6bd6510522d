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

# With an empty --symfs, each frame is named after its file. The chains are compared and not
# the screen, whose wording and choice of idle waits may improve.
show_waits() {
	local input=(-f -i "$1" --symfs "$empty")

	perf script "${input[@]}" -G -F tid,time,event,waker,wait_object 2>/dev/null
	perf report -D "${input[@]}" 2>/dev/null | grep -a '^\.\.\. command of'
	perf waits report "${input[@]}" 2>/dev/null | grep -E '^Deadlock|, waits for .*, held by'
	# Less the time that each thread ran itself, which the report did not always have.
	perf waits report "${input[@]}" --all --folded 2>/dev/null | awk '/;--;/ || !/;\[cpu\] /'
	echo path
	perf waits path "${input[@]}" --folded 2>/dev/null
}

show_all() {
	show "$1"
	case ${1##*/} in
	off-cpu-wakers-* | off-cpu-owners-*) show_waits "$1" ;;
	off-cpu-counts-*)
		show_waits "$1"
		perf report -D -f -i "$1" 2>/dev/null | grep -a '^\.\.\. skipped'
		;;
	off-cpu-runtimes-*)
		show_waits "$1"
		perf script -f -i "$1" --symfs "$empty" -F ip,sym,srcline 2>/dev/null | grep -A 1 ' py::\| main\.'
		perf report -D -f -i "$1" 2>/dev/null | grep -a '^\.\.\. [0-9]* goroutines'
		;;
	off-cpu-rounds-*)
		show_waits "$1"
		perf report -D -f -i "$1" 2>/dev/null | grep -aE '^\.\.\. (round|call) '
		perf waits slow -f -i "$1" --symfs "$empty" 2>/dev/null | grep -A 1 '^ *Rounds'
		;;
	off-cpu-unprivileged-*)
		show_waits "$1"
		perf script -f -i "$1" --symfs "$empty" -G -F comm,wait_hints 2>/dev/null
		;;
	off-cpu-hints-*)
		perf script -f -i "$1" --symfs "$empty" -G -F comm,waker,wait_object,wait_hints 2>/dev/null
		;;
	esac
}

# record NAME. Off the CPU, a sleep crosses each edge, and most others are over the budget.
record() {
	local record=(./perf record -N --no-bpf-event -o "$1.data") off_cpu=(--off-cpu -e dummy)
	local waits=(./perf waits record -N --no-bpf-event -o "$1.data" --user-callchains)
	local job='sleep 0.02 | cat'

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
	off-cpu-wakers-*)
		sh -c "$job"
		"${waits[@]}" -- sh -c "$job"
		;;
	off-cpu-unprivileged-*)
		sh -c "$job"
		setpriv --bounding-set=-bpf,-perfmon,-sys_admin "${waits[@]}" -- sh -c "$job"
		;;
	off-cpu-owners-*)
		./perf test -w offcpu_waits deadlock >/dev/null &
		sleep 5
		"${waits[@]}" -p $! -- sleep 0.1
		kill $!
		;;
	off-cpu-hints-*)
		./perf test -w offcpu_objects "$empty" hints >/dev/null < <(sleep 10) &
		sleep 3
		"${waits[@]}" -p $!
		;;
	off-cpu-counts-*)
		"${waits[@]}" -F 49 --off-cpu-rate 5 -- ./perf test -w offcpu paths 40 1000
		;;
	off-cpu-rounds-*)
		echo 'int usleep(); void nap(int ms) { usleep(ms * 1000); }
			int main(void) { for (int ms = 1; ms <= 20; ms++) nap(ms); }' >nap.c
		cc -o nap nap.c
		"${waits[@]}" -F 49 --request nap -- ./nap
		;;
	off-cpu-runtimes-*)
		echo 'package main; import "time"; func main() { time.Sleep(time.Second / 5) }' >nap.go
		CGO_ENABLED=0 GOCACHE=/tmp/cache go build -trimpath -ldflags='-s -w' nap.go
		job='import os, time; time.sleep(0.5); os.system("./nap")'
		python3 -c "$job"
		"${waits[@]}" -F 49 -- python3 -c "$job"
		;;
	*)
		echo "NAME has to be like one of those in formats/." >&2
		return 1
		;;
	esac
}

err=$(mktemp)
empty=$(mktemp -d)
trap 'rm -rf "$err" "$empty"' EXIT

if [ "${1:-}" = --make ]; then
	cp "${3:-$(command -v perf)}" /tmp/perf
	cd /tmp && record "$2" || exit
	show_all "$2.data" >"$2.txt"
	cp "$2".{data,txt} "$here/../build/out"
	exit
fi

for file in "$here"/formats/*.data; do
	verdict=Success
	show_all "$file" | diff "${file%.data}.txt" - || verdict=Failed
	echo "$(basename "$file" .data) [$verdict]"
done
