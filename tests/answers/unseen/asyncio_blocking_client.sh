# SPDX-License-Identifier: GPL-2.0
# Coroutines that should overlap run in turn, as fetch_price uses a blocking HTTP client. The decoy
# is fetch_reviews, whose calls take longer each and in sum, but are awaited and do overlap.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('fetch_price|pricing|\b7001\b')
decoy='fetch_reviews|reviewd|:7002'

build() {
	compile_as pricing ../software/upstream.c
	cp pricing reviewd
	mkdir sources
	cp "$src/pricelist.py" "$src/../software/copy_python.py" sources
	src=$PWD/sources build_python pricelist
}

run() {
	use_python
	in_memory "$dir"/python/lib/*/lib-dynload/binascii*
	# Once before, so that the guest knows the files of the host.
	PYTHONPATH=$dir python3 -B -c 'import pricelist'
	start_upstream pricing 7001 "$(scaled "$CAUSE" 200)"
	start_upstream reviewd 7002 "$(scaled "$DECOY" 700)"
	record_job python3 -X perf "$dir/pricelist.py" 7001 7002
}
