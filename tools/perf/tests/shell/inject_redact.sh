#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf inject --redact (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# The last is the address 127.83.69.67, which is on the loopback.
in_memory=(STACK-SECRET REG-SECR)
in_records=(ARG-SECRET FIFO-SECRET $'\xff\xff\x7fSEC')

before_case() {
	need cc
	cc -O1 -g -fno-inline -x c -o "$dir/holder" - <<-'EOF'
	#include <arpa/inet.h>
	#include <fcntl.h>
	#include <string.h>
	#include <sys/socket.h>
	#include <sys/syscall.h>
	#include <unistd.h>

	void on_socket(void)
	{
		struct sockaddr_in addr = { AF_INET, 0, { inet_addr("127.83.69.67") } };
		struct timeval timeout = { 0, 50000 };
		int fd = socket(AF_INET, SOCK_DGRAM, 0);

		bind(fd, (void *)&addr, sizeof(addr));
		setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
		recv(fd, &addr, 1, 0);
	}

	void with_register(void)
	{
		struct timespec nap = { 0, 50000000 };
		long secret;

		memcpy(&secret, "REG-SECR", sizeof(secret));
		syscall(SYS_nanosleep, &nap, NULL, secret);
	}

	int main(int argc, char **argv)
	{
		volatile char secret[] = "STACK-SECRET";
		int fd = open(argv[1], O_RDWR);
		char byte = 0;

		if (!fork()) {
			on_socket();
			with_register();
			return write(fd, &byte, 1) != 1;
		}
		return read(fd, &byte, 1) != 1 || !secret[0];
	}
	EOF
	mkfifo "$dir/FIFO-SECRET"
}

# record_secrets OPTION...: the environment is small, so that it is within the dump. Randomization
# may leave an untouched page below it, where a dump ends.
record_secrets() {
	wrapper=(setarch -R env -i PATH="$PATH" TOKEN=ENV-SECRET)
	waits_record "$@" -- "$dir/holder" "$dir/FIFO-SECRET" ARG-SECRET
}

expect_secrets() {
	local secret

	for secret in "${@:2}"; do
		LC_ALL=C grep -qaF -- "$secret" "$1" || fail "$1 should have had $secret"
	done
}

expect_safe() {
	local secret

	for secret in ENV-SECRET "${in_memory[@]}" "${in_records[@]}"; do
		! LC_ALL=C grep -qaF -- "$secret" "$1" || fail "$1 has $secret"
	done
}

answers() {
	perf waits report --all --folded -i "$1"
	perf waits path --folded -i "$1"
}

expect_same_answers() {
	answers "$dir/data" >"$dir/before"
	answers "$1" >"$dir/after"
	grep -q '^holder;.*;main;on_socket;' "$dir/before" || fail "the wait is missing"
	diff "$dir/before" "$dir/after" || fail "the answers differ"
}

test_deferred_dumps() {
	record_secrets --no-unwind
	expect_secrets "$dir/data" "${in_memory[@]}" "${in_records[@]}"

	perf inject -i "$dir/data" -o "$dir/plain"
	expect_secrets "$dir/plain" "${in_memory[@]}" "${in_records[@]}"

	perf inject --redact -i "$dir/data" -o "$dir/safe"
	expect_safe "$dir/safe"
	expect_same_answers "$dir/safe"
	perf script -i "$dir/safe" -F comm,wait_object >"$dir/objects"
	grep -q 'udp \[2001:db8::1\]:' "$dir/objects" || fail "the socket has no alias"
	perf waits path -i "$dir/safe" >"$dir/answer"
	grep '^holder \[\.\.\.\] took' "$dir/answer" || fail "the program has no name"

	# In a pipe, the header is records too.
	perf inject -i "$dir/data" | perf inject --redact >"$dir/piped"
	expect_safe "$dir/piped"
	expect_same_answers "$dir/piped"
}

# Only a stack dump that is not deferred reaches the environment strings. Compressed records
# must be redacted too, not copied through.
test_compressed_dumps() {
	perf check feature -q zstd || skip "needs zstd"
	record_secrets -e dummy -z --call-graph dwarf,32768 --no-unwind
	perf inject -i "$dir/data" -o "$dir/plain"
	expect_secrets "$dir/plain" ENV-SECRET "${in_memory[@]}" "${in_records[@]}"

	perf inject --redact -i "$dir/data" -o "$dir/safe"
	expect_safe "$dir/safe"
	expect_same_answers "$dir/safe"
	perf report --header-only -i "$dir/safe" >"$dir/header"
	expect "the header" "$(grep -E '^# (compressed|hostname|cmdline) ' "$dir/header" | xargs)" \
		"# hostname : redacted # cmdline : perf"
}

# --unwind writes no stack bytes, but a tracepoint may have anything.
test_unwound_with_tracepoint() {
	local secret

	record_secrets -e cpu-clock -e sched:sched_process_exec
	expect_secrets "$dir/data" "${in_records[@]}"
	for secret in ENV-SECRET "${in_memory[@]}"; do
		! grep -qaF "$secret" "$dir/data" || fail "--unwind has written $secret"
	done

	perf inject --redact -i "$dir/data" -o "$dir/safe" 2>"$dir/err"
	expect_message "redact: left out 1 sample with raw data"
	expect_safe "$dir/safe"
	expect_same_answers "$dir/safe"

	! perf inject --redact --aslr -i "$dir/data" -o "$dir/none" 2>"$dir/err" ||
		fail "it has taken --aslr"
	expect_message "Run it last"
}

test_directory_with_a_space() {
	mkdir "$dir/DIR-SECRET x"
	mv "$dir/holder" "$dir/DIR-SECRET x"
	waits_record -- "$dir/DIR-SECRET x/holder" "$dir/FIFO-SECRET"
	perf inject --redact -i "$dir/data" -o "$dir/safe"
	perf waits path -i "$dir/safe" >"$dir/answer"
	grep '^holder \[\.\.\.\] took' "$dir/answer" || fail "it says: $(head -n 1 "$dir/answer")"
}

run_cases "$@"
