# SPDX-License-Identifier: GPL-2.0
# The main thread computes, in a JVM without the flags for names. The decoy is a scheduled executor.
. "$src/lib.bash"
kind=job
cause=('buildIndex|hashDocuments')
decoy='publishProgress|Scheduled|DelayedWorkQueue|pool-1'
build() { build_java Indexer; }
run() { record_indexer -XX:-PreserveFramePointer; }
