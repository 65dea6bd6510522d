# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoy is the wait for completions, which the kernel may count as a wait for I/O.
. "$src/lib.sh"
kind=server
cause=()
decoy=submit_and_wait
experiment=no
build() { compile relay.c client.c; }
run() { serve relay 2 20 45000; }
