# SPDX-License-Identifier: GPL-2.0
# Sessions queue for a mutex whose holder sleeps. The decoy is a thread that sleeps far longer.
. "$src/lib.sh"
kind=server
cause=(fetch_from_origin)
decoy=rotate_logs
build() { compile catalog.c client.c; }
run() { serve catalog 6 20 2000; }
