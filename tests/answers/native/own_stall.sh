# SPDX-License-Identifier: GPL-2.0
# An event loop stalls once, for 300 ms, in its own code. The decoy is a periodic thread.
. "$src/lib.sh"
kind=server
cause=(rehash_table)
decoy='sync_replica|rehash_table[^[%]*waiting for a CPU'
build() { compile kvd.c client.c; }
run() { serve kvd 4 50 12000; }
