# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoy is a large pool that has little to do.
. "$src/lib.sh"
kind=server
cause=()
decoy=wait_for_work
experiment=no
build() { compile quotes.c client.c; }
run() { serve quotes 2 20 45000; }
