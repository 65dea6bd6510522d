# SPDX-License-Identifier: GPL-2.0
# The main thread polls until a worker has finished, so nothing wakes it.
# The decoys are the interval of that poll, and a long sleeper.
kind=job
cause=('parse_rows|import_table')
decoy=refresh_token
build() { compile importer.c; }
run() { record_job importer; }
