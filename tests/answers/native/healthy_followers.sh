# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoy is the mutex at which followers queue while their leader waits for a request.
. "$src/lib.sh"
kind=server
cause=()
decoy='take_next_event|leader_lock'
experiment=no
build() { compile broker.c client.c; }
run() { serve broker 3 20 45000; }
