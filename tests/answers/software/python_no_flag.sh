# SPDX-License-Identifier: GPL-2.0
# The main thread computes, in a Python without -X perf. The decoy is a daemon thread that shows progress.
. "$src/lib.bash"
kind=job
cause=(parse_records)
decoy='show_progress|time_sleep'
build() { build_python importer; }
run() { record_importer python3; }
