# SPDX-License-Identifier: GPL-2.0
# The main thread computes. The decoy is a scheduled executor, which shares a lock and is awaited at the end.
. "$src/lib.bash"
kind=job
cause=('buildIndex|hashDocuments')
decoy='publishProgress|Scheduled|DelayedWorkQueue|pool-1'
build() { build_java Indexer; }
run() { record_indexer -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit; }
