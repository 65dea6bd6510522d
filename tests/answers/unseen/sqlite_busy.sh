# SPDX-License-Identifier: GPL-2.0
# Imports under xargs -P sleep in SQLite's busy handler, as another sqlite3 runs fetch-rates inside
# a write transaction. The decoy is wait-for-alerts, which is blocked for the whole job.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('sqlite3|fetch-rates' 'fetch-rates|[Bb]usy|[Ss]leep|slept|poll|retr|lock')
decoy='wait-for-alerts|alertd'

build() {
	compile_as ratesd remote.c
	compile_as fetch-rates call.c
	cp ratesd alertd
	cp fetch-rates wait-for-alerts
	sqlite3 shop.db 'CREATE TABLE rate(value); CREATE TABLE sale(region, amount)'
	script nightly <<-'EOF'
	set -e
	wait-for-alerts 7002 &
	alerts=$!
	mkfifo begun
	sqlite3 -init /dev/null shop.db '.timeout 9000' 'BEGIN IMMEDIATE' \
		'.shell echo >begun; fetch-rates 7001' 'INSERT INTO rate VALUES (1.1)' COMMIT &
	read -r _ <begun
	printf '%s\n' north south east | xargs -P 3 -I @ \
		sqlite3 -init /dev/null shop.db '.timeout 9000' "INSERT INTO sale VALUES ('@', 10)"
	kill $alerts
	EOF
}

run() {
	tools_in_memory sqlite3 xargs mkfifo
	in_memory /etc/passwd /etc/nsswitch.conf
	cp "$dir/shop.db" .
	start_remote ratesd 7001 "$(scaled "$CAUSE" 1200000)"
	start_remote alertd 7002 "$(scaled "$DECOY" 20000000)"
	record_job nightly
}
