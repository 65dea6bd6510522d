# SPDX-License-Identifier: GPL-2.0
# The main thread computes. The decoy is a heartbeat, at whose mutex it waits once, near the end.
kind=job
cause=(relax_grid)
decoy=send_heartbeats
build() { compile solver.c; }
run() { record_job solver; }
