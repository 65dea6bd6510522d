# SPDX-License-Identifier: GPL-2.0
# All requests stop for a full collection, as each export ends with System.gc(). The decoy is
# shipAuditLog, which waits for a slow service nearly all the time, in a scheduled executor.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('releaseBuffers|GC|\bgc\b|[Gg]arbage|[Cc]ollect(ion|or\b)|MarkSweep|[Ss]afepoint')
decoy='shipAuditLog|auditd|\b7002\b|DelayedWorkQueue'

build() {
	compile_as load ../software/load.c
	compile_as auditd remote.c
	build_java Directory
}

run() {
	use_java
	start_remote auditd 7002 "$(scaled "$DECOY" 700000)"
	start java "${java_options[@]}" '-XX:CompileCommand=compileonly,Directory::*' \
		-Djava.net.preferIPv4Stack=true -XX:+PreserveFramePointer \
		Directory "$port" 7002 "$(scaled "$CAUSE" 50000)"
	warm_up 300 export 20 find
	jcmd "$pid" Compiler.perfmap
	record_load 2500 500 export 20 find 20 find
}
