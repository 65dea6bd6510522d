# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# How the host and the guest read a program. docs/testing.md says what one sets and defines.

answers=$top/build/out/answers
export CAUSE=${CAUSE:-100} DECOY=${DECOY:-100}

# load NAME: call this in a subshell.
load() {
	local file

	kind='' cause=() decoy='' experiment=yes guest=(--icount --cpus 1) dir=$answers/programs/$1
	build() { :; }
	stop() { :; }
	for src in "$top"/tests/answers/{native,runtimes,software,tail,unseen}; do
		file=$src/$1.sh
		[ ! -e "$file" ] || break
	done
	# shellcheck source=/dev/null
	. "$file"
	[[ $kind == @(job|server|tail) ]]
}
