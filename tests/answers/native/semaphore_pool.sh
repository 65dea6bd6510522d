# SPDX-License-Identifier: GPL-2.0
# Ten threads share two connections through a semaphore. The decoy is a periodic thread.
. "$src/lib.sh"
kind=server
cause=('execute_statement|with_connection')
decoy=evict_unused
build() { compile invoices.c client.c; }
run() { serve invoices 10 16 2000; }
