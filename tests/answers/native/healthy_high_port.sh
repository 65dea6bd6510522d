# SPDX-License-Identifier: GPL-2.0
# Nothing is slow. The decoy is the wait for requests, on a port in the range that clients get.
. "$src/lib.sh"
kind=server
cause=()
decoy=read_call
experiment=no
build() { compile greeter.c client.c; }
run() {
	start greeter 50051
	record_server "$pid" client 50051 4 20 45000
}
