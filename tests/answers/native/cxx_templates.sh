# SPDX-License-Identifier: GPL-2.0
# A member of a class template computes beneath std::async().
# The decoys are a periodic thread, and the template's arguments, which bury its name.
kind=job
cause=('Index.*::merge_runs')
decoy='autosave|basic_string|allocator'
build() { compile indexer.cc; }
run() {
	in_memory /lib/x86_64-linux-gnu/libstdc++.so.6 /lib/x86_64-linux-gnu/lib{m.so.6,gcc_s.so.1}
	record_job indexer
}
