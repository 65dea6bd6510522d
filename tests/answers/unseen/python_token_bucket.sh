# SPDX-License-Identifier: GPL-2.0
# A pool's requests are paced by a token bucket, and their futures are awaited in order. The decoy is
# the requests themselves, which overlap, so that one is always under way.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('refill|acquire_token|TokenBucket')
decoy='geocode_address|geocoderd'

build() {
	compile_as geocoderd remote.c
	# build_python takes the module and its own helper from one directory.
	mkdir sources
	cp "$src"/{geocode,../software/copy_python}.py sources
	src=$PWD/sources build_python geocode
}

run() {
	use_python
	start_remote geocoderd 7001 "$(scaled "$DECOY" 70000)"
	record_job python3 -X perf "$dir/geocode.py" "$(seconds "$CAUSE" 60)"
}
