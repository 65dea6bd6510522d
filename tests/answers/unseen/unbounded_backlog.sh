# SPDX-License-Identifier: GPL-2.0
# One worker inserts samples one by one, and its unbounded queue grows, so nobody ever blocks on it.
# The samples come from inside. The decoy is a thread that waits all the time for a slower service.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('insert_sample|store_samples|tsdb')
decoy='watch_targets|discoveryd'

build() {
	compile_as tsdb remote.c
	cp tsdb discoveryd
	compile sampler.c
	script sample-age <<-'EOF'
	sleep 1.5
	cat status
	EOF
}

run() {
	start_remote tsdb 7001 "$(scaled "$CAUSE" 12000)"
	start_remote discoveryd 7002 "$(scaled "$DECOY" 250000)"
	sampler 7001 7002 &
	pid=$!
	wait_until test -e status
	sleep 0.5
	record_server "$pid" sample-age
}
