#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: what it takes from /proc/kallsyms, or finds without it (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

record() {
	"${wrapper[@]}" perf record -q -N -e task-clock -o "$dir/data" true
	perf script -i "$dir/data" --show-mmap-events --show-bpf-events >"$dir/events"
}

# with_edited NAME COMMAND...: have perf see what COMMAND makes of /proc/NAME
with_edited() {
	need unshare
	"${@:2}" <"/proc/$1" >"$dir/$1"
	wrapper=(unshare --mount sh -c "mount --bind $dir/$1 /proc/$1"' && exec "$@"' sh)
}

address() {
	awk -v name="$1" '$3 == name { print "0x" $1; exit }' /proc/kallsyms
}

expect_kernel_map() {
	local text edata

	text=$(address _text) edata=$(address _edata)
	[[ $text == *[1-9a-f]* && -n $edata ]] || skip "needs the addresses of _text and _edata"
	record
	expect "the kernel's map" \
		"$(sed -n 's/.*\[\(0x[^ ]*\) @.*kernel.kallsyms\]_text$/\1/p' "$dir/events")" \
		"$(printf '%#x(%#x)' "$text" $((edata - text)))"
}

test_kernel_map_without_edata() {
	[ "$(uname -m)" = x86_64 ] || skip "needs x86-64"
	with_edited kallsyms grep -vw _edata
	expect_kernel_map
}

test_kernel_map_without_iomem() {
	# That is what a user without CAP_SYS_ADMIN sees.
	with_edited iomem sed 's/[0-9a-f]*-[0-9a-f]*/00000000-00000000/'
	expect_kernel_map
}

# perf stat shares its counters through an fexit program.
test_trampoline() {
	need unshare
	wrapper=(unshare --mount sh -c 'mount -t bpf none /sys/fs/bpf && exec "$@"' sh
		perf stat -a -e task-clock --bpf-counters -o "$dir/counts" --)
	"${wrapper[@]}" grep -q 'bpf_trampoline_[0-9]' /proc/kallsyms || skip "needs a trampoline"
	record
	grep -q 'KSYMBOL.* bpf_trampoline_[0-9]' "$dir/events" || fail "no trampoline is named"
}

has_no_image() {
	! grep -q 'bpf_\(trampoline\|dispatcher\)_.*\[bpf\]' /proc/kallsyms
}

# Only a reading of the whole file would find the last line.
test_no_trampoline() {
	# That of the last case is freed after a grace period.
	for _ in $(seq 50); do has_no_image || sleep 0.1; done
	has_no_image || skip "needs a machine without trampolines"
	with_edited kallsyms sed '$a ffffffffc0000000 t bpf_trampoline_1\t[bpf]'
	record
	! grep bpf_trampoline_1 "$dir/events" || fail "perf has read all of kallsyms"
}

run_cases "$@"
