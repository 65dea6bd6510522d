# SPDX-License-Identifier: GPL-2.0
# Five children take turns at a file lock, and sleep while they hold it.
# The decoy is a background thread that uses nearly all of the CPU time.
kind=job
cause=(restart_service)
decoy=scrub_cache
build() { compile deploy.c; }
run() { record_job deploy; }
