# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: clients get a file. The decoys are the master, which only sleeps, and a spare worker.
. "$src/lib.bash"
kind=server
decoy=sigsuspend
experiment=no
build() { build_nginx; }

run() {
	start_nginx 0 0
	record_load 3000 20 /index.html 20 /index.html 20 /index.html
}
