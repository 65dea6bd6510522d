# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoy is the threads of a scheduled executor, which wake each other in turn.
. "$src/lib.sh"
kind=server
cause=()
decoy=take_due_task
experiment=no
build() { compile scheduler.c; }
run() {
	start scheduler
	record_server "$pid" sleep 1
}
