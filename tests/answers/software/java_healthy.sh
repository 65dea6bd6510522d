# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoys are a scheduled executor, idle workers and the JVM's own threads.
. "$src/lib.bash"
kind=server
decoy='pushMetrics|Scheduled|DelayedWorkQueue|LinkedBlockingQueue'
experiment=no
build() { compile load.c; build_java Shop; }
run() { record_shop 0 5 25 price 25 price 25 price; }
