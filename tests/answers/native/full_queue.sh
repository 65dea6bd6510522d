# SPDX-License-Identifier: GPL-2.0
# Handlers wait for room in a queue that one slow thread drains. The decoy is a larger pool, which is idle.
. "$src/lib.sh"
kind=server
cause=(store_event)
decoy=admin_worker
build() { compile collector.c client.c; }
run() { serve collector 4 30 0; }
