#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record offcpu: the objects of a program that uses musl (exclusive)

# shellcheck source=lib/offcpu.sh
. "$(dirname "$0")/lib/offcpu.sh"

# objects NAME FLAGS: what that thread has waited on, in its samples with just those flags
objects() {
	script -F comm,wait_flags,wait_object | sed -nE "s/^ *$1 +$2 +object: (.*[^ ]) *\$/\\1/p"
}

# "last" joins the main thread, which joins "first", which waits for a line of input.
test_joins() {
	local first target

	need musl-gcc
	need_open_stacks
	musl-gcc -x c -o "$dir/main" - <<-'EOF'
	#include <pthread.h>
	#include <stdio.h>
	#include <sys/prctl.h>

	static void *first(void *unused)
	{
		prctl(PR_SET_NAME, "first");
		getchar();
		return NULL;
	}

	static void *last(void *thread)
	{
		prctl(PR_SET_NAME, "last");
		pthread_join(thread, NULL);
		return NULL;
	}

	int main(void)
	{
		pthread_t thread;

		pthread_create(&thread, NULL, last, pthread_self());
		pthread_create(&thread, NULL, first, NULL);
		pthread_join(thread, NULL);
		pthread_exit(NULL);
	}
	EOF
	mkfifo "$dir/input"
	"$dir/main" <>"$dir/input" &
	target=$!
	wait_until threads_asleep $target 3
	first=$(grep -lx first /proc/$target/task/*/comm | cut -d/ -f5)

	attach --off-cpu-wakers -p $target
	enable_for 0.1
	control enable
	echo >"$dir/input"
	wait $recorder || fail "perf record failed: $(cat "$dir/err")"

	expect "the main thread" "$(objects main unfinished,began_before)" \
		"exit of thread $first, owner $first"

	# The main thread's descriptor has zeros where a glibc mutex would have them.
	expect "its joiner" "$(objects last unfinished,began_before)" \
		"exit of thread $target, owner $target"
	expect "its joiner, when woken" "$(objects last began_before | cut -d ' ' -f 1)" futex
}

run_cases "$@"
