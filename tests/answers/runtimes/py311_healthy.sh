# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoys are spare workers at a queue, a thread with a timer, and one that waits
# for records to log.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=()
decoy='take_connections|drop_expired|write_journal'
experiment=no
build() { build_load; build_debian_python shortlinks; }

run() {
	start_python shortlinks
	record_load 3000 40 docs 40 blog 40 shop
}
