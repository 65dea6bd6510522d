# SPDX-License-Identifier: GPL-2.0
# Updates queue for a row whose holder waits for its client, idle in a transaction.
# The decoy is two sessions that are always in pg_sleep().
. "$src/lib.bash"
kind=server
cause=('XactLockTableWait|heap_(update|lock_tuple|acquire_tuplock)|LockTuple|ExecUpdate|row lock'
	'billing|secure_read|pq_getbyte|pq_recvbuf|idle in transaction')
decoy='pg_sleep|poller'
build() { build_postgres; }
stop() { stop_postgres; }

run() {
	start_postgres
	sessions poller 2 "SELECT pg_sleep($(seconds "$DECOY" 1000));"
	sessions billing 1 'BEGIN;' 'UPDATE account SET balance = 0 WHERE id = 1;' \
		"\\sleep $(scaled "$CAUSE" 300) ms" 'COMMIT;' '\sleep 20 ms'
	record_queries 3 25 'UPDATE account SET balance = balance + 1 WHERE id = 1;' '\sleep 50 ms'
}
