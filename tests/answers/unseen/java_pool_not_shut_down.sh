# SPDX-License-Identifier: GPL-2.0
# A Java program is done early, but exits only when the idle threads of a pool that it never shut
# down time out. The decoy is refreshLicense, a daemon thread that waits for a service all along.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('pool-[0-9]+-thread|ThreadPoolExecutor|getTask|SynchronousQueue|[Kk]eep.?[Aa]live')
decoy='[Ll]icense|:7002'

build() {
	compile_as licensed remote.c
	build_java Checksums
}

run() {
	use_java
	start_remote licensed 7002 "$(scaled "$DECOY" 500000)"
	record_job java "${java_options[@]}" '-XX:CompileCommand=compileonly,Checksums::*' \
		'-XX:CompileCommand=compileonly,java.util.concurrent.ThreadPoolExecutor::*' \
		-Djava.net.preferIPv4Stack=true -XX:+PreserveFramePointer \
		-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
		Checksums 7002 "$(scaled "$CAUSE" 4000)"
}
