# SPDX-License-Identifier: GPL-2.0
# The main thread waits for a mutex, whose holder is kept off the CPU by a thread of middle priority.
# The decoys are the holder's own work, and a watchdog.
kind=job
cause=(compress_images)
decoy=kick_watchdog
build() { compile rover.c; }
run() { record_job rover; }
