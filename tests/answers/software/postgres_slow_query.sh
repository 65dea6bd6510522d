# SPDX-License-Identifier: GPL-2.0
# A query scans a table that has no index. The decoy is a session that is always in pg_sleep().
. "$src/lib.bash"
kind=server
cause=('ExecScan|Seq(Scan|Next)|heap_?get|ExecInterpExpr|textlike|MatchText')
decoy='pg_sleep|poller'
build() { build_postgres; }
stop() { stop_postgres; }

run() {
	start_postgres
	psql -X -q -c "CREATE UNLOGGED TABLE recent AS SELECT * FROM orders LIMIT $(scaled "$CAUSE" 60000)" \
		-c 'VACUUM FREEZE ANALYZE recent'
	sessions poller 1 "SELECT pg_sleep($(seconds "$DECOY" 1000));"
	record_queries 1 20 "SELECT id FROM recent WHERE customer LIKE '%abcde%';" '\sleep 20 ms'
}
