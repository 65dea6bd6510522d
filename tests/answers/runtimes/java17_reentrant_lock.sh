# SPDX-License-Identifier: GPL-2.0
# Transfers queue for a ReentrantLock that a rarer request holds while it sleeps. The decoy is a
# thread that is parked at a Condition of another lock.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(creditAccount closePeriod)
decoy=remindDebtors
build() { build_load; build_java Wallets; }

run() {
	start_java Wallets "$(scaled "$CAUSE" 150)" "$(scaled "$DECOY" 700)"
	warm_up 250 close 25 alice
	record_load 3000 250 close 25 alice 25 bob 25 carol 25 dave
}
