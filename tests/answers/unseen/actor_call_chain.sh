# SPDX-License-Identifier: GPL-2.0
# A cart actor calls the pricing actor, which compiles its rules anew for each quote.
# Calls and idle actors wait in the same receive. The decoy is an actor that ships usage to a slow service.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('compile_rules|Pricing')
decoy='Usage|billingd'

build() {
	build_client
	compile_as billingd remote.c
	compile checkout.cc
}

run() {
	in_memory "$dir/checkout"
	start_remote billingd 7001 "$(scaled "$DECOY" 170000)"
	start checkout "$port" 7001
	record_server "$pid" client "$port" 3 14 80000
}
