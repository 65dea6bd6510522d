#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: whole stacks for each kind of program (exclusive)

# shellcheck source=lib/stacks.sh
. "$(dirname "$0")/lib/stacks.sh"

after_case() {
	grep -s '^/tmp/perf-[0-9]*\.map$' "$dir/out" | xargs -r rm -f || true
}

try_sleeps() {
	perf record --no-bpf-event -o "${output:-$dir/data}" -e dummy --off-cpu \
		--call-graph "${mode:-dwarf,defer}" "${how[@]}" "$@" 2>"$dir/said"
}

sleeps() {
	perf check feature -q bpf_skeletons || skip "needs BPF skeletons"
	try_sleeps "$@" >>"$dir/out" || fail "perf record failed: $(cat "$dir/said")"
	read_stacks
}

need_shaped_dumps() {
	perf record -q --no-bpf-event -o "$dir/probe" --call-graph dwarf,defer -e cs true
	perf evlist -v -i "$dir/probe" | grep -q signal_stack || skip "needs attr.signal_stack"
}

# Run a check with the stacks unwound by the reader, and then while recording.
both_ways() {
	local how=()

	"$@"
	rm -rf "$dir/.debug"
	how=(--unwind)
	"$@"
}

# whole FRAMES COMMAND...
whole() {
	sleeps -- "${@:2}"
	expect_sleeps "$1"
	expect_no_message "unwinding:"
}

test_lld() {
	compile_with_lld
	both_ways whole '' "$programs/lld"
}

test_32_bits() {
	need_x86
	compile 32-bit -m32
	compile 32-bit-static -m32 -static -w -Wl,--no-warn-mismatch 2>/dev/null
	both_ways whole '' "$programs/32-bit"
	both_ways whole '' "$programs/32-bit-static"
}

test_only_debug_frame() {
	compile debug-frame -g -fno-asynchronous-unwind-tables
	both_ways whole '' "$programs/debug-frame"
}

# split_off PROGRAM: move its unwind tables to a debug file, and keep its symbols
split_off() {
	objcopy --only-keep-debug "$1" "$1.debug"
	objcopy --strip-debug --add-gnu-debuglink "$1.debug" "$1"
}

stops_without_tables() {
	sleeps -- "$1"
	expect_message ": 10 samples .* without unwind tables"
}

test_separate_debug_file() {
	local program=$dir/split flags

	read -r -a flags <<<"-g -fno-asynchronous-unwind-tables $(opaque_code)"
	compile opaque "${flags[@]}"
	cp "$programs/opaque" "$program"
	split_off "$program"
	both_ways whole '' "$program"

	# The debug file of another build is not used, even if its tables would fit.
	compile other-id "${flags[@]}" -Wl,--build-id=0x0123456789abcdef
	objcopy --only-keep-debug "$programs/other-id" "$program.debug"
	rm -rf "$dir/.debug"
	both_ways stops_without_tables "$program"
}

test_300_frames() {
	compile plain
	both_ways whole '(descend;){300}deep;' "$programs/plain" deep
}

test_library_at_a_reused_address() {
	compile_plugins
	both_ways whole '(first|second);plugins;' "$programs/plain" plugins \
		"$programs"/{first,second}.so
}

test_generated_code() {
	need_x86
	compile plain
	both_ways whole 'generated;call_generated;' "$programs/plain" generated
}

through_named_memory() {
	sleeps --synth-source=proc -p "$1" -- sleep 0.5
	expect_sleeps 'generated;call_generated;generated;call_named;'
}

test_generated_code_in_named_memory() {
	need_x86
	compile plain
	"$programs/plain" named >>"$dir/out" &
	wait_until grep -qs nanosleep /proc/$!/wchan
	grep -qF '[anon_shmem:jit]' /proc/$!/maps ||
		skip "needs Linux 6.2 with CONFIG_ANON_VMA_NAME"
	both_ways through_named_memory $!
}

test_python_trampolines() {
	local kind

	need_x86
	compile exporting -rdynamic
	for kind in python new-python; do
		both_ways whole '_PyEval_EvalFrameDefault;generated;call_python;' \
			"$programs/exporting" $kind
	done
}

stops_at_data() {
	sleeps --data -- "$programs/plain" hidden
	expect_stacks nanosleep ';inner;hide_caller;$' 10
}

test_data_replaces_code() {
	compile plain
	both_ways stops_at_data
}

stops_in_generated_code() {
	sleeps -- "$programs/plain" generated-badly
	expect_stacks nanosleep ';inner;generated;$' 10
	expect_message ": 10 samples .* without unwind tables .*\(10 in /tmp/perf-[0-9]+\.map\)"
}

test_no_frame_is_invented() {
	compile plain
	both_ways stops_in_generated_code
}

waits_in_spawn() {
	sleeps -- "$programs/plain" spawn
	expect_stacks 'sys_clone3?;' ';spawn;middle;outer;main;' 5
}

test_posix_spawn() {
	compile plain
	both_ways waits_in_spawn
}

test_signal() {
	compile plain
	both_ways whole 'handler;.*;interrupted;' "$programs/plain" signal
}

test_signal_stack() {
	need_shaped_dumps
	compile plain
	both_ways whole 'handler;.*;interrupted;' "$programs/plain" signal-stack

	mode=dwarf,32768 sleeps -- "$programs/plain" signal-stack
	expect_stacks nanosleep ';handler;[^;]*;[^;]*;$' 10
	expect_message ": 10 samples .* its handler ran on another stack"
}

test_coroutine() {
	need_shaped_dumps
	compile plain
	sleeps -- "$programs/plain" coroutine
	expect_stacks nanosleep ';inner;coroutine;[^;]*;$' 10
	expect_no_message "cut|unwinding:"
	expect "dumps of more than 8 KiB" \
		"$(perf report -i "$dir/data" -D |
			awk '/ustack/ { n += $4 + $8 > 8192 } END { print n }')" 0

	sleeps -- "$programs/plain" deep-coroutine
	expect_message ": 10 samples .* cut at 8 KiB because it is a coroutine's. Give a SIZE"

	mode=dwarf,262144,defer sleeps -- "$programs/plain" deep-coroutine
	expect_stacks nanosleep ';inner;(descend;){300}deep;coroutine;[^;]*;$' 10
	expect_no_message "cut|unwinding:"
}

# attached COMMAND...: attach to a program that runs for ever, and kill it before reading the file
attached() {
	local pid

	"$@" &
	pid=$!
	wait_until grep -qs nanosleep /proc/$pid/wchan
	${meanwhile:-true}
	try_sleeps -p $pid -- sh -c "sleep 0.5; kill $pid" || true
	wait $pid || true
	read_stacks
	expect_sleeps ''
}

# The container's root is not visible on the host, and its C library has another build id.
in_container() {
	exec unshare --mount sh -c '
		mount -t tmpfs none "$0" && cd "$0" && cp "$1" program &&
		cp --parents -L $(ldd program | grep -o "/[^ ]*") . &&
		for libc in $(find . -name "libc.so*"); do
			note=$(LC_ALL=C grep -obUaP "\x03\0\0\0GNU\0" "$libc" | cut -d : -f 1)
			printf other |
				dd of="$libc" bs=1 conv=notrunc status=none seek=$((note + 8))
		done &&
		exec chroot . /program forever' "$dir/root" "$programs/plain"
}

test_container() {
	need unshare
	compile plain
	mkdir "$dir/root"
	both_ways attached in_container
}

deleted_program() {
	cp "$programs/plain" "$dir/program"
	meanwhile="rm $dir/program" attached "$dir/program" forever
}

test_deleted() {
	compile plain
	both_ways deleted_program
}

test_memfd() {
	compile plain
	both_ways attached "$programs/plain" memfd
	expect "copies outside the cache" "$(find "$dir" -maxdepth 1 -name 'program*')" ""
}

# The program starts after perf, and another is at its path when the recording ends.
replaced_program() {
	cp "$programs/plain" "$dir/program"
	sleeps -- sh -c '"$0" forever & sleep 3; kill $!; rm "$0"; cp "$1" "$0"' \
		"$dir/program" "$programs/other"
	expect_stacks ';usleep;' ';inner;middle;outer;main;' 10
	rm "$dir/program"
}

test_replaced_while_recording() {
	compile plain
	compile other -DPAD=1000
	both_ways replaced_program
}

test_gone_file_is_named() {
	compile plain
	cp "$programs/plain" "$dir/"$'a\033b'
	sleeps -N -- "$dir/"$'a\033b'
	rm "$dir/"$'a\033b'
	read_stacks
	expect_stacks nanosleep ';usleep;\[unknown\];$' 10
	expect_message "samples have a stack that stops in a file that is gone.* in $dir/a\?b\)"
}

# has_unwind_table FILE OFFSET
has_unwind_table() {
	local start address size pc=''

	while read -r _ start address _ size _; do
		(($2 < start || $2 >= start + size)) || pc=$(printf %016x $(($2 - start + address)))
	done < <(readelf -lW "$1" | grep -w LOAD)
	[ -n "$pc" ] || fail "$1 has no code at $2"
	readelf -wN -wf "$1" | awk -F 'pc=|[.][.]' -v pc="x$pc" '
		/ FDE / && "x" $2 <= pc && pc < "x" $3	{ found = 1 }
		END					{ exit !found }'
}

# Each run of perf has a copy of the vDSO, with a name of its own.
unwound_by() {
	perf script -i "$dir/data" --no-inline -F tid,ip,sym,dso,dsoff --unwind-style="$1" |
		sed 's|/proc/[0-9]*/fd/[^+]*|[vdso]|'
}

# Wherever libdw gets to the end by itself, the cached rules have to give the same frames.
test_same_as_libdw() {
	local file offset

	need readelf
	# On arm64, glibc's wrong table for lazy binding makes libdw repeat a frame.
	[ "$(uname -m)" != aarch64 ] || export LD_BIND_NOW=1
	perf record -q --no-bpf-event -o "$dir/data" -e task-clock:u -F 200 -m 16M \
		--call-graph dwarf,32768 -- cc -O2 -c -o /dev/null "$programs/source.c"
	awk -v RS= '
		NR == FNR		{ ours[FNR] = $0; next }
		!/__libc_start_main/	{ next }
		$0 == ours[FNR]		{ print "same"; next }
		{
			print "cached:\n" ours[FNR] "\nlibdw:\n" $0 >"/dev/stderr"
			if (ours[FNR] !~ /__libc_start_main/)
				print "cut"
			match($0, /[^ (]*\+0x[0-9a-f]+/)
			print substr($0, RSTART, RLENGTH)
		}' <(unwound_by cached) <(unwound_by libdw) >"$dir/verdicts"
	expect_at_least "equal stacks" "$(grep -cx same "$dir/verdicts")" 5
	expect "stacks that only libdw finishes" "$(grep -cx cut "$dir/verdicts" || true)" 0

	# Without a table, as in _fini(), libdw trusts the frame pointer and skips a caller.
	while read -r file offset; do
		! has_unwind_table "$file" "$offset" || fail "they differ at $file+$offset"
	done < <(sed '/^same$/d; s/+0x/ 0x/' "$dir/verdicts")
}

run_cases "$@"
