# SPDX-License-Identifier: GPL-2.0
# Workers wait on a Unix socket for a database that is not recorded. The decoy is a periodic thread.
. "$src/lib.sh"
kind=server
cause=(query_orders)
decoy='reap_sessions|query_orders[^[%]*waiting for a CPU'
build() { compile shop.c store.c client.c; }
run() {
	start store store.sock
	serve shop 3 25 10000
}
