#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: libdw's unwinding of programs as they are built and run (exclusive)

# shellcheck source=lib/stacks.sh
. "$(dirname "$0")/lib/stacks.sh"

sample() {
	perf record --no-bpf-event -o "$dir/data" -e context-switches -c 1 -m 4M \
		--call-graph dwarf,65528 "$@" >"$dir/out" 2>"$dir/err" ||
		fail "perf record failed: $(cat "$dir/err")"
	read_stacks --unwind-style=libdw
}

test_lld() {
	compile_with_lld
	sample -- "$programs/lld"
	expect_sleeps ''
}

test_rebuilt() {
	compile plain
	compile other -DPAD=1000
	cp "$programs/plain" "$dir/program"
	sample -- "$dir/program"
	rm "$dir/program"
	cp "$programs/other" "$dir/program"
	read_stacks --unwind-style=libdw
	expect_sleeps ''

	# Without the cache, the stacks end in the program, and have no wrong frame.
	rm -r "$dir/.debug"
	read_stacks --unwind-style=libdw
	expect_stacks nanosleep ';usleep;\[unknown\];$' 10
}

test_library_at_a_reused_address() {
	compile_plugins
	sample -- "$programs/plain" plugins "$programs"/{first,second}.so
	expect_sleeps '(first|second);plugins;'
	expect_stacks ';second;' ';second;plugins;' 5
}

test_300_frames() {
	compile plain
	sample -- "$programs/plain" deep
	expect_sleeps '(descend;){300}deep;'

	perf inject --convert-callchain -i "$dir/data" -o "$dir/converted"
	input=$dir/converted read_stacks
	expect_sleeps '(descend;){300}deep;'
}

test_32_bit_vdso() {
	need_x86
	compile 32-bit -m32
	sample -- "$programs/32-bit"
	expect_stacks do_nanosleep ';__kernel_vsyscall;' 10

	# The same thread has been sampled in 64-bit code, as it waited for its child.
	sample -- sh -c 'sleep 0.05; exec "$0"' "$programs/32-bit"
	read_stacks --unwind-style=libdw --comms 32-bit
	expect_stacks do_nanosleep ';__kernel_vsyscall;' 10
}

test_vdso_after_aslr() {
	compile plain
	perf record -q --no-bpf-event -N -e dummy -o "$dir/data" -- "$programs/plain"
	perf inject --aslr -i "$dir/data" -o "$dir/moved"
	perf report -i "$dir/moved" --mmaps >"$dir/maps"
	expect "the vdso" "$(grep -o '\[vdso.*\]' "$dir/maps" | sort -u)" "[vdso]"
}

test_exec_while_disabled() {
	compile plain
	compile other -DPAD=1000
	mkfifo "$dir"/{ctl,ack}
	sample --control "fifo:$dir/ctl,$dir/ack" -- \
		"$programs/plain" disable "$dir"/{ctl,ack} "$programs/other"
	expect_sleeps ''
	expect_at_least "named samples" \
		"$(perf script -i "$dir/data" -G -F comm | grep -c other)" 10
}

# Fake another build id for the running kernel, by mounting a file over its notes.
test_other_kernel() {
	need unshare
	compile plain
	sample -- "$programs/plain"
	printf '\4\0\0\0\24\0\0\0\3\0\0\0GNU\0another kernel here!' >"$dir/notes"
	printf '#!/bin/bash\nexec unshare -m sh -c %q - "$@"\n' \
		"mount --bind $dir/notes /sys/kernel/notes && exec perf \"\$@\"" >"$dir/elsewhere"
	chmod +x "$dir/elsewhere"

	reader=$dir/elsewhere read_stacks
	expect_stacks ';do_nanosleep;' ';inner;' 10

	rm -r "$dir/.debug"
	reader=$dir/elsewhere read_stacks
	expect_message "recording is of another kernel.*perf archive"
	expect_stacks ';inner;' '^(;\[unknown\]){3}' 10
}

run_cases "$@"
