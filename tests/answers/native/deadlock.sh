# SPDX-License-Identifier: GPL-2.0
# Two threads take two mutexes in opposite orders. The decoy is the main thread, which still ticks.
. "$src/lib.sh"
kind=server
cause=(Deadlock 'post_transfer|audit_journal|accounts_lock|journal_lock')
decoy=send_keepalive
experiment=no
build() { compile ledger.c; }
run() {
	start ledger
	record_server "$pid" sleep 1
}
