#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: stacks on arm64 (exclusive)

# shellcheck source=lib/stacks.sh
. "$(dirname "$0")/lib/stacks.sh"

[ "$(uname -m)" = aarch64 ] || exit 2

sleeps=(-e dummy --off-cpu)

after_case() {
	grep -s '^/tmp/perf-[0-9]*\.map$' "$dir/out" | xargs -r rm -f || true
}

need_cpu_feature() {
	grep -qw "$1" /proc/cpuinfo || skip "needs $1"
}

sample() {
	perf record --no-bpf-event -o "$dir/data" "$@" >>"$dir/out" 2>"$dir/err" ||
		fail "perf record failed: $(cat "$dir/err")"
	read_stacks
}

compile_signed() {
	need_cpu_feature paca
	compile signed -fno-omit-frame-pointer -mbranch-protection=pac-ret
}

test_signed_return_addresses() {
	local how

	compile_signed
	for how in dwarf "dwarf,defer --unwind" "fp --user-data"; do
		# shellcheck disable=SC2086
		sample "${sleeps[@]}" --call-graph $how -- "$programs/signed"
		expect_stacks nanosleep ';inner;middle;outer;main;' 10
	done
}

test_signed_and_unfinished() {
	compile_signed
	"$programs/signed" pause &
	wait_until grep -q 'pause\|poll' /proc/$!/wchan
	sample "${sleeps[@]}" -g -p $! -- true
	expect_stacks . ';middle;outer;main;' 1
}

test_frame_with_vectors() {
	need_cpu_feature sve
	compile vectors -fno-omit-frame-pointer -march=armv8-a+sve
	sample "${sleeps[@]}" --call-graph dwarf,defer -- "$programs/vectors" vectors
	expect_sleeps 'vectors;'
}

# The leaf has no frame record, so the frame pointer leads past its caller.
test_leaf_with_vectors() {
	need_cpu_feature sve
	compile vectors -fno-omit-frame-pointer -march=armv8-a+sve
	sample -e task-clock:u -F 100 --call-graph dwarf,defer -- "$programs/vectors" leaf
	expect_stacks '^;vector_leaf;' '^;vector_leaf;middle;outer;main;' 5
}

# The generated code has its frame record at the bottom of its frame.
test_caller_of_generated_code() {
	compile with-records -fno-omit-frame-pointer
	sample "${sleeps[@]}" --call-graph dwarf,defer -- "$programs/with-records" generated
	expect_sleeps 'generated;call_generated;'

	# Without a record of its own, nothing tells where the caller's frame is.
	compile plain
	sample "${sleeps[@]}" --call-graph dwarf,defer -- "$programs/plain" generated
	expect_stacks nanosleep ';inner;generated;call_generated;$' 10
	expect_message ": 10 samples .* without unwind tables or frame pointers"
}

# expect_samples_in SYMBOL
expect_samples_in() {
	expect_at_least "samples in $1" "$(perf script -i "$dir/data" -G -F ip,sym |
		awk -v symbol="$1" '$2 == symbol' | wc -l)" 5
}

# With LD_BIND_NOT, each call goes through the first entry of the PLT and the dynamic linker.
test_lazy_binding() {
	compile lazy -Wl,-z,lazy
	sample -e task-clock:u -c 100003 -m 16M --call-graph dwarf,defer -- \
		env LD_BIND_NOT=1 "$programs/lazy" library
	expect_samples_in .plt
	expect_stacks '[^;];call_library;' ';call_library;middle;outer;main;' 100

	# From the first call to the last, any deeper stack has to go through call_library(), once.
	sed -n '/;call_library;/,$p' "$dir/stacks" | tac | sed -n '/;call_library;/,$p' >"$dir/loop"
	mv "$dir/loop" "$dir/stacks"
	expect_stacks . '^(((.*;call_library)?;middle)?;outer)?;main;' 100
	! grep ';call_library;.*call_library;' "$dir/stacks" || fail "a frame is repeated"
}

# In the PLT, the top of the stack holds the link register, as after a push for lazy binding.
test_recursion_through_the_plt() {
	cat >"$dir/recurse.c" <<-'END'
	/* Another name for recurse(), as gcc does not use the PLT if it sees the recursion. */
	int again(int depth);

	int recurse(int depth)
	{
		char pad[40];

		asm volatile("" : : "r" (pad) : "memory");
		return depth ? again(depth - 1) + depth : 0;
	}
	END
	cat >"$dir/main.c" <<-'END'
	int recurse(int depth);

	int main(void)
	{
		for (int i = 0; i < 300000; i++)
			recurse(3);
	}
	END
	cc -O1 -fomit-frame-pointer -shared -fPIC -Wl,-z,now,--defsym=again=recurse \
		-o "$dir/recurse.so" "$dir/recurse.c"
	cc -Wl,-z,now -o "$dir/main" "$dir/main.c" "$dir/recurse.so"
	sample -e task-clock:u -c 100003 -m 16M --call-graph dwarf,defer -- "$dir/main"
	expect_samples_in again@plt
	expect_stacks ';recurse;' '^;[^;]+(;recurse){0,3};main;.*_start;$' 100
}

# The leaf's return address is in the link register, and these stacks are larger than 8 KiB.
test_cycles() {
	local how

	perf stat -e cycles true 2>&1 | grep '[0-9] .*cycles' >/dev/null || skip "needs a PMU"
	for how in dwarf,32768 dwarf,32768,defer "dwarf,32768,defer --unwind"; do
		# shellcheck disable=SC2086
		sample -e cycles:u -F 100 --call-graph $how -- \
			perf test -w deep_stack spin 1000 50 200
		expect_stacks deep_stack_leaf \
			';deep_stack_leaf(;deep_stack_frame){50};deep_stack;.*;main;' 10
	done
}

run_cases "$@"
