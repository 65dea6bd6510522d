# SPDX-License-Identifier: GPL-2.0
# A backup is slow because gzip -9 computes, on text that has many short matches. tar and cksum only
# wait for it, and longer than it runs. The decoy is renew-lease, which waits beside the pipeline.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=(gzip)
decoy='renew-lease|leased'

build() {
	compile_as leased remote.c
	compile_as renew-lease call.c
	perl -e 'srand 1; print map({ (qw(A C G T))[rand 4] } 1 .. 63), "\n" for 1 .. 4096' >reads.txt
	script backup <<-'EOF'
	while renew-lease 7001; do :; done &
	tar --numeric-owner -b 1 -cf - samples | gzip -9 | cksum >backup.sum
	kill $!
	EOF
}

run() {
	tools_in_memory tar gzip cksum
	mkdir samples
	head -c "$(scaled "$CAUSE" 140000)" "$dir/reads.txt" >samples/reads.txt
	start_remote leased 7001 "$(scaled "$DECOY" 120000)"
	record_job backup
}
