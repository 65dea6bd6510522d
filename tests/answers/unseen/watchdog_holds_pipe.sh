# SPDX-License-Identifier: GPL-2.0
# A shell's hand-made timeout leaves its sleep behind, which holds the pipe of a command substitution
# open until the time is up. The decoy is query-version, the command that it guards.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('\<sleep\>')
decoy='query-version|registryd'

build() {
	compile_as registryd remote.c
	compile_as query-version call.c
	script check-updates <<-'EOF'
	limit=$1
	with_timeout() {
		"$@" &
		command=$!
		(sleep "$limit" && kill $command) &
		watchdog=$!
		wait $command && echo current
		kill $watchdog
	}
	for package in api cli web; do
		state=$(with_timeout query-version 7001)
		echo "$package: $state"
	done
	EOF
}

run() {
	start_remote registryd 7001 "$(scaled "$DECOY" 220000)"
	record_job check-updates "$(seconds "$CAUSE" 500)"
}
