# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# For the programs that were written without sight of the rules of perf waits.

# shellcheck source=../software/lib.bash
. "$top/tests/answers/software/lib.bash"

# compile_as PROGRAM SOURCE [OPTION...]
compile_as() { gcc -O2 -g -Wall -Werror -D_GNU_SOURCE -pthread -o "$1" "$src/$2" "${@:3}"; }

build_client() { compile_as client ../native/client.c; }

# build_rust NAME
build_rust() { rustc --edition 2021 -O -g -D warnings -o "$1" "$src/$1.rs"; }

# start_remote NAME PORT MICROSECONDS: a copy of remote.c, outside the recording.
start_remote() {
	"$@" &
	wait_until listening "$2"
}
