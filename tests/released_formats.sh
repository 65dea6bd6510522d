#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each released version of the perf.data format still reads as it did. A file in
# formats/ and its .txt are made once, by "released_formats.sh --make NAME" in
# the guest, which leaves them in build/out.

set -o pipefail
here=$(cd "$(dirname "$0")" && pwd)

# Nothing that depends on the programs that were recorded being here.
show() {
	perf script -f -i "$1" -G -F tid,time,event 2>&1
	perf inject -f -i "$1" | perf report -D -i - |
		sed -En '/^\.{3,5} (FP chain|SP|IP| ?[0-9]+:)/p; s/^(\.\.\. ustack: size [0-9]+).*/\1/p'
}

if [ "${1:-}" = --make ]; then
	cp "$(command -v perf)" /tmp
	cd /tmp || exit
	./perf record -N --no-bpf-event -e cs/call-graph=fp/ -e cs -c 1 --call-graph dwarf,defer \
		-o "$2.data" -- sleep 0.01
	show "$2.data" >"$2.txt"
	cp "$2".{data,txt} "$here/../build/out"
	exit
fi

for file in "$here"/formats/*.data; do
	verdict=Success
	show "$file" | diff "${file%.data}.txt" - || verdict=Failed
	echo "$(basename "$file" .data) [$verdict]"
done
