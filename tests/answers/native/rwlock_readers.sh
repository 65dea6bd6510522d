# SPDX-License-Identifier: GPL-2.0
# A writer waits for a reader's long scan.
# The decoy is what the last reader did before its short scan, while it held no lock.
kind=job
cause=(scan_table)
decoy=upload_previous_page
build() { compile migrate.c; }
run() { record_job migrate; }
