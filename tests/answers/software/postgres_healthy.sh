# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: two sessions read rows by their key. The decoys are idle sessions and background workers.
. "$src/lib.bash"
kind=server
decoy='pooler|WalWriter|Checkpointer|BackgroundWriter|AutoVac|ApplyLauncher'
experiment=no
build() { build_postgres; }
stop() { stop_postgres; }

run() {
	start_postgres
	sessions pooler 6 'SELECT 1;' '\sleep 2 s'
	record_queries 2 100 'SELECT balance FROM account WHERE id = 7;' '\sleep 40 ms'
}
