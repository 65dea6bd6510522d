#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: the job, the user's files and the terminal are left alone (exclusive)

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

# The cases share what has been compiled.
programs=$(mktemp -d /tmp/__perf_test.programs.XXXXX)
trap 'rm -rf "$programs"' EXIT
chmod 755 "$programs"

cat >"$programs/source.c" <<'END'
#include <stdlib.h>
#include <unistd.h>

char ballast[BALLAST] = { 1 };

__attribute__((noinline)) int NAME(int ms)
{
	return usleep(ms * 1000) + 1;
}

int main(int argc, char **argv)
{
#ifdef FRAME
	volatile char frame[FRAME];

	for (int i = 0; i < FRAME; i += 1024)
		frame[i] = 0;
#endif
	for (volatile int i = 0; argc == 1 && i < 300000; i++)
		;
	return argc > 1 && !NAME(atoi(argv[1]));
}
END

before_case() {
	need cc
	need_sample_per_sleep
	need_dwarf
	export HOME=$dir
	cd "$dir" || exit
}

after_case() {
	cd /
	! mountpoint -q "$dir/disk" || umount -l "$dir/disk"
	remove_cgroup
}

# compile NAME [FLAG...]: $programs/NAME sleeps in the function NAME, or else computes a little
compile() {
	[ -e "$programs/$1" ] ||
		cc -O1 -DNAME="$1" -DBALLAST="${ballast:-1}" -Wl,--build-id "${@:2}" \
			-o "$programs/$1" "$programs/source.c" || skip "cannot compile with ${*:2}"
}

# waits ARGS...: its answer is in $dir/answer
waits() {
	"${wrapper[@]}" perf waits --no-bpf-event -o "$dir/data" "$@" >"$dir/answer" 2>"$dir/err" ||
		fail "perf waits failed: $(cat "$dir/err" "$dir/answer")"
	cat "$dir/answer"
}

# slept_in FUNCTION: in ms, beneath a whole stack
slept_in() {
	echo $(($(blamed 'culprit ~ /;_start;.*;main;'"$1"';/ && cause == "timer"') / 1000000))
}

# expect_touched PATTERN LEAST MOST: the ms of the path that a message is about, to its last digit
expect_touched() {
	local tenths whole

	tenths=$(expect_message "% of the time has $1" | cut -d % -f 1 | tr -d .)
	fold_chains path
	whole=$(($(blamed 1) / 1000000))
	expect_between "$1" $((10#$tenths * whole / 1000)) \
		$(($2 - whole / 1000 - 1)) $(($3 + whole / 1000))
}

# The job says what it has inherited. It then makes, runs and deletes programs that together are
# three times the size of their file system, and unmounts that.
test_job_runs_as_it_does_alone() {
	local note

	ballast=1000000 compile big
	note=$(LC_ALL=C grep -obUaP '\x03\0\0\0GNU\0' "$programs/big" | cut -d : -f 1)
	cat >job <<-EOF
	set -e
	env | grep -v '^_=' | sort >\$1
	grep -E '^Sig(Blk|Ign)' /proc/self/status >>\$1
	cat /proc/self/limits >>\$1
	ls /proc/self/fd >>\$1
	mount -t tmpfs -o size=3m none disk
	for i in 1 2 3 4 5 6 7 8 9; do
		cp $programs/big disk/\$i
		printf \$i | dd of=disk/\$i bs=1 seek=$((note + 8)) conv=notrunc status=none
		disk/\$i 200
		rm disk/\$i
	done
	umount disk
	EOF
	mkdir disk
	wrapper=(env -u PREFIX DEBUGINFOD_URLS=file:///nowhere
		bash -c 'ulimit -Sn 40 -l 4096; exec "$@"' -)

	"${wrapper[@]}" sh job alone
	waits -- sh job profiled
	diff alone profiled || fail "the job has inherited something of perf's"
	expect "all that is not the answer" "$(cat err)" ""

	fold_chains path
	expect_between "the sleeps of the deleted programs" "$(slept_in big)" 1790 1850
}

# That file system is perf's own, so perf keeps the program open until it is deleted.
test_deleted_program_gives_its_space_back() {
	ballast=1000000 compile big
	mkdir disk
	mount -t tmpfs -o size=3m none disk
	cp "$programs/big" disk
	cd disk || exit
	# shellcheck disable=SC2016
	waits -- sh -c './big 300; rm big; sleep 3; [ $(stat -f -c %f .) = $(stat -f -c %b .) ]'

	fold_chains path
	expect_between "its sleep" "$(slept_in big)" 295 320
}

# perf has the program open while the container runs, and only a copy once it has stopped.
test_stopped_container_is_let_go() {
	need pivot_root
	compile contained -static
	mkdir disk
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount -t tmpfs none disk && cd disk && cp "$0" . && mkdir old &&
		pivot_root . old && exec /contained 4000000' "$programs/contained" &
	wait_until grep -qs nanosleep /proc/$!/wchan
	# shellcheck disable=SC2016
	waits -a -- sh -c 'has_it() { ls -l /proc/$PPID/fd | grep -q " /contained$"; }
		sleep 1; has_it && kill $0 && sleep 3 && ! has_it' $!

	fold_chains report --all
	expect_at_least "its sleep" "$(blamed 'waiter ~ /;_start;.*;main;contained;/')" 1000000000
}

test_copies_leave_room() {
	ballast=1000000 compile big
	mkdir disk
	mount -t tmpfs -o size=3m none disk
	# shellcheck disable=SC2016
	TMPDIR=$dir/disk waits -N -- sh -c 'cp "$0" big; ./big 300; sleep 1
		! grep "$PWD/big" /proc/$PPID/maps && head -c 2700K /dev/zero >disk/full' \
		"$programs/big"

	fold_chains path
	expect_between "its sleep" "$(slept_in big)" 295 320
}

test_too_few_descriptors() {
	! setpriv --bounding-set -sys_resource bash -c 'ulimit -n 40; exec "$@"' - \
		perf waits -o data -- touch ran 2>err || fail "perf waits succeeded"
	expect_message 'Raise "ulimit -Hn"'
	[ ! -e ran ] || fail "the job has run"
}

test_set_uid() {
	local job=(setpriv --reuid 1000 --regid 1000 --clear-groups ./privileged 500)

	compile plain
	chmod 755 .
	install -m 4755 "$programs/plain" privileged
	[[ $(findmnt -no OPTIONS -T .) != *nosuid* ]] || skip "needs set-uid programs in /tmp"

	perf record --no-bpf-event -N -e task-clock -o data -- "${job[@]}" 2>err ||
		fail "the job has failed"
	expect_message "stopped sampling the workload"

	waits -N -- "${job[@]}"
	expect "the job's end" "$(named_first ' took | had not ended ')" " took "
	expect_touched "no functions .such as in privileged 500" 500 550
}

test_stopped_job() {
	compile plain
	# shellcheck disable=SC2016
	perf record -q --no-bpf-event -N -e dummy -o data -- \
		sh -c '(sleep 1; kill -CONT $$) & kill -STOP $$; "$0"' "$programs/plain"
	expect "its last command" \
		"$(perf script -i data --show-task-events | grep -c 'COMM exec: plain')" 1
}

test_job_that_never_waits() {
	[ "$(nproc)" -gt 1 ] || skip "needs two CPUs"
	compile spinning -static
	wrapper=(chrt -f 1)
	waits -N -- "$programs/spinning"
	expect "the answer" "$(named_first '^spinning took')" "spinning took"

	fold_chains path
	expect_percent "its running" "$(blamed 'cause == "cpu"')" "$(blamed 1)" 99 100
}

# a is removed, b is written over, and d is followed by one with a build id. c stays as it is.
test_replaced_programs() {
	compile first -Wl,--build-id=none
	compile second -Wl,--build-id=none
	compile plain
	# shellcheck disable=SC2016
	waits -- sh -c 'cp "$0" a; ./a 300; rm a; cp "$1" a; ./a 100
		cp "$0" b; ./b 300; cp "$1" b; cp "$0" c; ./c 200
		cp "$0" d; ./d 300; rm d; cp "$2" d; ./d 100' "$programs"/{first,second,plain}
	expect_touched "functions without names, as $dir/[abd] has changed" 900 930
	expect_between "the successor" "$(slept_in second)" 95 110
	expect_between "the one with a build id" "$(slept_in plain)" 95 110
	expect_between "the one that is still there" "$(slept_in first)" 195 210

	perf script -i data -F comm,ip,sym --comms b 2>err >frames
	expect_message "$dir/b has changed since it ran"
	expect "wrong names" "$(grep -cwE 'first|second' frames || true)" 0
}

# Only the first sleep is in a function without unwind tables.
test_small_omissions_are_summed_up() {
	local flags

	read -r -a flags <<<"-fomit-frame-pointer -fno-asynchronous-unwind-tables $(opaque_code)"
	compile plain
	compile bare "${flags[@]}"
	waits -N -- sh -c "$programs/bare 5; $programs/plain 2000"
	expect "messages" "$(cat err)" ""
	tail -n 1 answer | grep -E 'Up to 0\.[1-9]% is incomplete' || fail "the last line is silent"

	answer path -v
	expect_between "lines of -v" "$(grep -c . err)" 1 5
	expect_touched ".* without unwind tables .*$programs/bare" 5 7
	answer report --all --comm bare
	expect_message "^[0-9]{2,3}\.[0-9]% of the time has .* without unwind tables"
}

test_advice_suits_the_kernel() {
	compile deep -DFRAME=300000
	waits -N -- "$programs/deep" 5000
	expect_message "cut at the dump size"
	expect "messages" "$(grep -c . err)" 1

	perf record -q --no-bpf-event -N -o probe --call-graph dwarf,defer -e cs true
	if perf evlist -v -i probe | grep -q 'user_data: 1'; then
		expect_message "dwarf,SIZE,defer"
	else
		expect_no_message "defer"
	fi
}

test_full_path_of_a_cgroup() {
	make_cgroup
	in_cgroup inner sleep 100 &
	wait_until grep -qs nanosleep /proc/$!/wchan
	# shellcheck disable=SC2154
	waits -N --all -G "$cgroup/inner" -- sleep 0.2
	expect "the answer" "$(named_first '1 thread ran or waited')" "1 thread ran or waited"
}

test_signal_leaves_no_file() {
	local before

	before=$(find /tmp /var/tmp -maxdepth 1 -name 'perf-*')
	# shellcheck disable=SC2016
	! setsid -w perf record -q --no-bpf-event -N -o data -e cs --unwind --call-graph dwarf -- \
		sh -c 'for i in 1 2 3 4 5; do sleep 0.2; done; kill -HUP 0' || fail "perf survived"
	expect "temporary files" "$(find /tmp /var/tmp -maxdepth 1 -name 'perf-*')" "$before"

	perf record -q --no-bpf-event --no-buildid-mmap --buildid-all -o data -e cs -- true
	expect "the mode of the cached vDSO" "$(stat -c %a .debug/*vdso*/*/vdso)" 600
}

test_closed_streams() {
	perf record --no-bpf-event -N -o data -e task-clock -- \
		sh -c '[ ! -e /proc/$$/fd/2 ] && perf test -w noploop 1' 2>&-
	! grep -qa 'perf record: ' data || fail "a message has gone into the recording"

	! perf report --stdio -i data 2>err >&- || fail "perf report succeeded"
	expect_message "standard output"
}

# serve: count the connections to $DEBUGINFOD_URLS in $dir/asked
serve() {
	python3 -S -uc '
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
while True:
    client = server.accept()[0]
    open("asked", "ab").write(client.recv(4096))
    client.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
    client.close()' >port &
	wait_until test -s port
	DEBUGINFOD_URLS=http://127.0.0.1:$(cat port)
	export DEBUGINFOD_URLS no_proxy=127.0.0.1
}

test_nothing_leaves_the_machine() {
	need python3
	ldconfig -p | grep libdebuginfod || skip "needs libdebuginfod"
	compile plain
	serve
	waits -N -- "$programs/plain" 50
	answer report --all
	perf waits timeline -i data -o timeline
	[ ! -e asked ] || fail "perf has asked: $(cat asked)"

	answer path --debuginfod
	grep -a "GET /buildid/" asked || fail "--debuginfod has asked nothing"
}

test_files_are_private_and_stay() {
	local file

	umask 022
	waits -- sh -c 'sleep 0.1; true'
	cp data copy
	install -m 644 /dev/null timeline
	for _ in 1 2; do perf waits timeline -i data -o timeline; done
	perf data convert -i data --to-json json
	perf data convert -i data --to-pprof pprof
	perf inject -i data -o injected
	perf archive data
	for file in timeline json pprof injected data.tar.bz2; do
		expect "the mode of $file" "$(stat -c %a $file)" 600
	done

	refused() {
		! perf "${@:2}" 2>err || fail "exit status 0 for ${*:2}"
		expect_message "$1"
		expect "lines" "$(grep -c . err)" 1
		cmp copy data && cmp copy data.old && cmp copy perf.data
	}
	cp copy data.old
	cp copy perf.data
	refused "is not a timeline" waits timeline -i data -o copy
	refused "is a recording" data convert -f -i data --to-json copy
	refused "would replace the input" inject -i data -o ./data
	refused "would replace the input" inject -i data.old -o data
	refused '"compare" is not one of' waits compare data copy
	refused '"sleep" is not one of' waits -a sleep 1
}

run_cases "$@"
