#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf inject --redact (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# The last is the address 127.83.69.67, which is on the loopback.
in_memory=(STACK-SECRET REG-SECR)
in_records=(ARG-SECRET FIFO-SECRET $'\xff\xff\x7fSEC')
known_wait='^holder;.*;main;on_socket;'
follow=()

after_case() {
	remove_cgroup
	rm -f "${perf_map:-}"
}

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
	wrapper+=(setarch -R env -i PATH="$PATH" TOKEN=ENV-SECRET)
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
	perf waits path --folded "${follow[@]}" -i "$1"
}

expect_same_answers() {
	answers "$dir/data" >"$dir/before"
	answers "$1" >"$dir/after"
	grep -q "$known_wait" "$dir/before" || fail "the wait is missing"
	diff "$dir/before" "$dir/after" || fail "the answers differ"
}

# The header takes another way through perf inject for each kind of input and output.
expect_safe_through_pipes() {
	local file

	perf inject -i "$dir/data" -o - >"$dir/stream"
	perf inject --redact -i "$dir/data" -o - >"$dir/to_pipe"
	perf inject --redact -i - -o "$dir/from_pipe" <"$dir/stream"
	perf inject --redact -i - -o - <"$dir/stream" >"$dir/both"
	for file in to_pipe from_pipe both; do
		expect_safe "$dir/$file"
		expect_same_answers "$dir/$file"
	done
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

	# Stand in for the names that ftrace has saved, without touching ftrace.
	need unshare
	echo "1234 FTRACE-SECRET" >"$dir/saved"
	wrapper=(unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null
		mount --bind "$0" /sys/kernel/tracing/saved_cmdlines && exec "$@"' "$dir/saved")
	in_records+=(FTRACE-SECRET)

	record_secrets -e cpu-clock -e sched:sched_process_exec
	expect_secrets "$dir/data" "${in_records[@]}"
	for secret in ENV-SECRET "${in_memory[@]}"; do
		! grep -qaF "$secret" "$dir/data" || fail "--unwind has written $secret"
	done

	perf inject --redact -i "$dir/data" -o "$dir/safe" 2>"$dir/err"
	expect_message "redact: left out 1 sample with raw data"
	expect_safe "$dir/safe"
	expect_same_answers "$dir/safe"

	expect_safe_through_pipes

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

# It has no build id, so only its contents show that it is a program.
build_mapper() {
	cc -O1 -g -fno-inline -Wl,--build-id=none -x c -o "$dir/mapper" - <<-'EOF'
	#define _GNU_SOURCE
	#include <fcntl.h>
	#include <stdio.h>
	#include <string.h>
	#include <sys/mman.h>
	#include <sys/prctl.h>
	#include <unistd.h>

	#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

	char *map_named(int prot, int flags, const char *name)
	{
		char *start = mmap(NULL, 4096, prot, flags | MAP_ANONYMOUS, -1, 0);

		/* PR_SET_VMA, which a kernel may lack. */
		prctl(0x53564d41, 0, start, 4096, name);
		return start;
	}

	void map_file(const char *path, int prot)
	{
		mmap(NULL, 4096, prot, MAP_PRIVATE, open(path, O_RDONLY), 0);
	}

	__attribute__((section("spin"))) void count(void)
	{
		for (volatile int i = 0; i < 300000; i++)
			;
	}

	int main(int argc, char **argv)
	{
		extern char __start_spin[], __stop_spin[];
		char *code = mmap(NULL, 4096, RWX, MAP_SHARED | MAP_ANONYMOUS, -1, 0), path[64];
		char *title = strdup(argv[1]);
		FILE *symbols;

		memcpy(code, __start_spin, __stop_spin - __start_spin);
		__builtin___clear_cache(code, code + 4096);
		sprintf(path, "/tmp/perf-%d.map", getpid());
		symbols = fopen(path, "w");
		fprintf(symbols, "%lx 1000 generated\n", (unsigned long)code);
		fclose(symbols);

		map_file("DATA-SECRET", PROT_READ);
		map_file("EXEC-SECRET", PROT_READ | PROT_EXEC);
		map_file("OBJECT-SECRET.o", PROT_READ);
		map_file("x", PROT_READ);
		write(creat("jit-1.dump", 0600), &(int){ 0x4a695444 }, sizeof(int));
		map_file("jit-1.dump", PROT_READ | PROT_EXEC);
		mmap(NULL, 4096, RWX, MAP_SHARED, memfd_create("MEMFD-SECRET", 0), 0);
		map_named(PROT_READ, MAP_PRIVATE, "ANON-SECRET");
		map_named(PROT_READ, MAP_SHARED, "SHMEM-SECRET");

		memset(argv[0], 0, argv[1] + strlen(title) - argv[0]);
		strcpy(argv[0], title);
		printf("code %p\n", map_named(RWX, MAP_PRIVATE, "CODE-SECRET"));
		fflush(stdout);

		for (;;) {
			((void (*)(void))code)();
			usleep(20000);
			/* The kernel describes this one, and perf the earlier ones. */
			map_file("LATE-SECRET", PROT_READ);
		}
	}
	EOF
}

# start NAME COMMAND...: run it in the background, in a cgroup, and note its pid under NAME
start() {
	in_cgroup CGROUP-SECRET "${@:2}" &
	pids[$1]=$!
}

# expect_command NAME TEXT: in the dump of the redacted file
expect_command() {
	expect "the command line of $1" \
		"$(sed -n "s/.*command of ${pids[$1]} since [0-9]*: //p" "$dir/dump")" "$2"
}

# mappings FILE: the address and the name of each mapping of the mapper
mappings() {
	perf script -i "$1" --show-mmap-events -F pid 2>/dev/null |
		sed -En "s/.*MMAP2 ${pids[url]}\/[0-9]+: \[(0x[0-9a-f]+).*\]: [-rwxsp]{4} /\1 /p"
}

test_titles_and_mappings() {
	local long=a-name-of-more-than-15-bytes name
	local -A pids

	build_mapper
	make_cgroup
	cd "$dir" || exit
	echo "a customer's data" | tee DATA-SECRET EXEC-SECRET LATE-SECRET >x
	cc -c -x c -o OBJECT-SECRET.o /dev/null
	cp "$(command -v bash)" $long-1.0
	ln -s $long-1.0 $long
	printf '#!%s\nread -r _ <>"$1"\n' "$dir/$long" >script
	chmod +x script

	start url ./mapper postgres://user:URL-SECRET@host/PATH-SECRET >mapper.out
	perf_map=/tmp/perf-${pids[url]}.map
	start word bash -c 'exec -a WORD-SECRET sleep 1000'
	start colon bash -c 'exec -a "sleep: COLON-SECRET" sleep 1000'
	start link ./$long -c 'read -r _ <>FIFO-SECRET'
	start script ./script FIFO-SECRET
	wait_until grep -qs code mapper.out
	for name in word colon; do
		wait_until grep -qx sleep "/proc/${pids[$name]}/comm"
	done
	wait_until grep -q '^a-name' "/proc/${pids[link]}/comm"
	wait_until grep -qx script "/proc/${pids[script]}/comm"

	in_records=({URL,PATH,WORD,COLON,DATA,EXEC,LATE,OBJECT,MEMFD,CGROUP}-SECRET)
	! grep -q ANON-SECRET "/proc/${pids[url]}/maps" || in_records+=({ANON,SHMEM,CODE}-SECRET)

	# Only /proc has the names of anonymous mappings.
	waits_record -d --all-cgroups --synth-source=proc -p "$(IFS=,; echo "${pids[*]}")" \
		-- sleep 0.3
	expect_secrets data "${in_records[@]}"

	perf inject --redact -i data -o safe 2>err
	expect_safe safe
	expect_message "replaced the name of [0-9]+ mapped files not known to be a program"
	expect_message "left out 2 command lines without the name of the program"

	perf report -D -i safe >dump 2>/dev/null
	expect_command url ""
	expect_command word ""
	expect_command colon "sleep [...]"
	expect_command link "$long [...]"
	expect_command script "$long [...]"
	perf waits report --all -i safe >answer
	grep "mapper, tid ${pids[url]}" answer || fail "the program has no name: $(cat answer)"
	perf waits timeline -i safe -o timeline.json
	grep -qF "$long [...]" timeline.json || fail "the timeline has no command lines"

	mappings data >old
	mappings safe >new
	expect "the addresses" "$(cut -d ' ' -f 1 new | sort)" "$(cut -d ' ' -f 1 old | sort)"
	grep -x "$(cut -d ' ' -f 2 mapper.out) //anon" new || fail "the named code is not anonymous"
	grep " $dir/jit-1.dump$" new || fail "perf inject --jit would not find the jitdump"
	expect "the program's mappings" "$(grep -c "$dir/mapper" new)" \
		"$(grep -c "$dir/mapper" old)"
	expect "the files" "$(cut -d ' ' -f 2 new | grep -v "^\[\|//anon" | sort -u | wc -l)" \
		"$(cut -d ' ' -f 2 old | grep -v "^\[\|//anon\|/dev/zero" | sort -u | wc -l)"

	known_wait='^mapper;.*;main;usleep'
	follow=(--tid "${pids[url]}")
	expect_same_answers safe
	perf script -i safe -F ip,sym >symbols
	grep -m 1 ' generated$' symbols || fail "the generated code has lost its name"
	expect_safe_through_pipes

	# These options write mappings and build ids of their own.
	for name in --buildid-all --mmap2-buildids; do
		perf inject --redact $name -i data -o with_ids
		expect_safe with_ids
		expect_secrets with_ids "$dir/mapper"
	done
}

run_cases "$@"
