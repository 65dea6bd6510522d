#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# For a script with several cases. It defines test_NAME functions and ends with
# run_cases "$@", which runs those that are named, or all of them. Each runs as
# root in a subshell, has a fresh directory $dir, and fails at its first error.

# The command, if any, to run perf record under.
# shellcheck disable=SC2034
wrapper=()

fail() {
	echo "$*"
	exit 1
}

skip() {
	echo "$*"
	exit 2
}

# expect WHAT ACTUAL EXPECTED
expect() {
	[ "$2" = "$3" ] || fail "$1: got '$2', expected '$3'"
}

# expect_near WHAT ACTUAL EXPECTED: within 10%
expect_near() {
	echo "$1: $2, against $3"
	[ "$3" -gt 0 ] && [ $(($2 * 10)) -ge $(($3 * 9)) ] && [ $(($2 * 10)) -le $(($3 * 11)) ] ||
		fail "$1: more than 10% off"
}

# expect_at_least WHAT ACTUAL LEAST
expect_at_least() {
	[ "$2" -ge "$3" ] || fail "$1: got '$2', expected at least $3"
}

# expect_between WHAT ACTUAL LEAST MOST
expect_between() {
	echo "$1: $2, in $3..$4"
	[ "$2" -ge "$3" ] && [ "$2" -le "$4" ] || fail "$1: out of range"
}

# expect_message PATTERN: in what the last perf record said
expect_message() {
	grep -E -- "$1" "$dir/err" || fail "perf did not say '$1' but: $(cat "$dir/err")"
}

expect_no_message() {
	! grep -E -- "$1" "$dir/err" || fail "perf should not have said that"
}

need() {
	command -v "$1" >/dev/null || skip "needs $1"
}

need_dwarf() {
	perf check feature -q libdw-dwarf-unwind || perf check feature -q libunwind ||
		skip "needs a DWARF unwinder"
}

# One sample a line, as ;frame;frame;...; and what perf said in $dir/err.
# $reader and $input stand in for perf and $dir/data.
stacks() {
	"${reader:-perf}" script -i "${input:-$dir/data}" --no-inline -F event,ip,sym "$@" \
		2>"$dir/err" |
		awk -v RS= -F '\n' '{
			stack = ";"
			for (i = 2; i <= NF; i++) {
				split($i, frame, " ")
				sub(/@.*/, "", frame[2])
				stack = stack frame[2] ";"
			}
			print stack
		}'
}

# wait_until COMMAND...
wait_until() {
	for _ in $(seq 600); do
		"$@" && return
		sleep 0.1
	done
	fail "gave up waiting for: $*"
}

# A script may define its own. after_case also runs if the case has failed.
before_case() { :; }
after_case() { :; }

run_case() (
	set -E -o pipefail
	dir=$(mktemp -d /tmp/__perf_test.case.XXXXX)
	trap 'jobs -p | xargs -r kill 2>/dev/null || true; after_case; rm -rf "$dir"' EXIT
	[ "$(id -u)" = 0 ] || skip "needs root"
	# perf gives up on /proc/PID/maps after half a second, and a guest can stall for that long.
	export PERF_CONFIG=$dir/perfconfig
	printf '[core]\nproc-map-timeout = 600000\n' >"$PERF_CONFIG"
	before_case
	trap "exit 1" ERR
	"test_$1"
)

run_cases() {
	local name names=("$@") passed=0 failed=0

	[ $# -gt 0 ] || mapfile -t names < <(sed -n 's/^test_\([[:alnum:]_]*\)() {$/\1/p' "$0")
	for name in "${names[@]}"; do
		run_case "$name"
		case $? in
		0) echo "$name [Success]"; passed=1 ;;
		2) echo "$name [Skipped]" ;;
		*) echo "$name [Failed]"; failed=1 ;;
		esac
	done
	[ $failed = 0 ] || exit 1
	[ $passed = 1 ] || exit 2
}

# Print the compiler's flags for code that perf can leave only by its unwind tables. On x86, perf
# would otherwise follow the instructions up to a return.
opaque_code() {
	[ "$(uname -m)" != x86_64 ] || echo -fcf-protection=none -mfunction-return=thunk
}
