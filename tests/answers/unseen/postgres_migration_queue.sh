# SPDX-License-Identifier: GPL-2.0
# Reads queue behind an ALTER TABLE, which waits for the long transaction of the client analytics.
# The decoy is standby schedulers, which wait longer for an advisory lock, as they are meant to.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('Lock|\block|relation_open|table_open|AlterTable' 'pg_sleep|analytics')
decoy='advisory|cronjobs|WalWriter|Checkpointer|BackgroundWriter|AutoVac|ApplyLauncher'

build() { build_postgres; }
stop() { stop_postgres; }

run() {
	start_postgres
	sessions cronjobs 3 'SELECT pg_advisory_lock(42);' "\\sleep $(scaled "$DECOY" 3000) ms" \
		'SELECT pg_advisory_unlock(42);'
	sessions analytics 1 'BEGIN;' 'SELECT sum(balance) FROM account;' \
		"SELECT pg_sleep($(seconds "$CAUSE" 400));" 'COMMIT;' '\sleep 10 ms'
	sessions migrate 1 'ALTER TABLE account ALTER balance SET DEFAULT 0;' '\sleep 110 ms'
	record_queries 3 24 'SELECT balance FROM account WHERE id = 7;' '\sleep 45 ms'
}
