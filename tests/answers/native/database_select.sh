# SPDX-License-Identifier: GPL-2.0
# Processes wait in select() for a database that is not recorded, and for longer in select() for requests.
# The decoys are that wait, and a parent that polls.
. "$src/lib.sh"
kind=server
cause=(load_profile)
decoy='next_request|supervise_children|load_profile[^[%]*waiting for a CPU'
build() { compile profiles.c store.c client.c; }
run() {
	start store 5432
	serve profiles 2 15 40000
}
