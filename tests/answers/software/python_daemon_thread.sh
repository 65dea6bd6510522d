# SPDX-License-Identifier: GPL-2.0
# The main thread computes. The decoy is a daemon thread that takes the GIL to show progress.
. "$src/lib.bash"
kind=job
cause=(parse_records)
decoy=show_progress
build() { build_python importer; }
run() { record_importer python3 -X perf; }
