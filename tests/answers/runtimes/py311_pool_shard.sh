# SPDX-License-Identifier: GPL-2.0
# One shard of a pool is archived, and comes back page by page. The decoy is the other shards, which
# take longer in sum.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=job
cause=(recall_pages)
decoy='query_replica|_handle_(workers|tasks)'
build() { build_services coldstore replica; build_debian_python billing; }

run() {
	use_python
	start_upstream coldstore "$upstream_port" "$(scaled "$CAUSE" 400)"
	start_upstream replica 7002 "$(scaled "$DECOY" 300)"
	record_job python3 "$dir/billing.py" "$upstream_port" 7002
}
