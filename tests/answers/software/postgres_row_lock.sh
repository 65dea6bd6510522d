# SPDX-License-Identifier: GPL-2.0
# Updates queue for a row that a slow transaction holds. The decoy is a pool of idle sessions.
. "$src/lib.bash"
kind=server
cause=('XactLockTableWait|heap_(update|lock_tuple|acquire_tuplock)|LockTuple|ExecUpdate|row lock' pg_sleep)
decoy='pooler|WalWriter|Checkpointer|BackgroundWriter|AutoVac|ApplyLauncher'
build() { build_postgres; }
stop() { stop_postgres; }

run() {
	start_postgres
	sessions pooler 6 'SELECT 1;' "\\sleep $(scaled "$DECOY" 2000) ms"
	sessions billing 1 'BEGIN;' 'UPDATE account SET balance = 0 WHERE id = 1;' \
		"SELECT pg_sleep($(seconds "$CAUSE" 300));" 'COMMIT;' '\sleep 20 ms'
	record_queries 3 25 'UPDATE account SET balance = balance + 1 WHERE id = 1;' '\sleep 50 ms'
}
