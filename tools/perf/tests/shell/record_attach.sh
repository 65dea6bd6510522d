#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf record: attaching to running tasks (exclusive)

# shellcheck source=lib/cases.sh
. "$(dirname "$0")/lib/cases.sh"

try_attach() {
	"${wrapper[@]}" perf record --no-bpf-event -N -o "${output:-$dir/data}" "$@" 2>"$dir/err"
}

attach() {
	rm -rf "$dir/data"
	try_attach "$@" >/dev/null || fail "perf record failed: $(cat "$dir/err")"
}

need_ioctl() {
	try_attach -e dummy --synth-source=kernel -p $$ true >/dev/null ||
		skip "needs PERF_EVENT_IOC_EMIT_SIDEBAND"
}

wait_for() {
	for _ in $(seq 1200); do
		! grep -qs "$1" "$2" || return 0
		sleep 0.1
	done
	fail "no '$1' in $2"
}

# start_target ARGS...: sets $pid
start_target() {
	rm -f "$dir/target"
	"${program:-perf}" test -w target "$@" >"$dir/target" &
	pid=$!
	wait_for ready "$dir/target"
}

# The synthesized events, which have no time.
synthesized() {
	perf script -i "${input:-$dir/data}" --show-task-events --show-mmap-events \
		--show-namespace-events -F time |
		awk '/PERF_RECORD/ { on = $1 == "0.000000:"; $1 = "" } on'
}

# Of the samples of $pid, how many there are and how many of those have the symbol SYMBOL.
samples_named() {
	perf script -i "$dir/data" -G -F pid,ip,sym |
		awk -v pid="$pid" -v name="^($1)" '
			$1 == pid { all++; named += $3 ~ name } END { print all + 0, named + 0 }'
}

expect_all_named() {
	local all named

	read -r all named < <(samples_named 'rand_r|target_spin')
	echo "$named of $all samples are named"
	expect_at_least "samples" "$all" 10
	expect "named samples" "$named" "$all"
}

spinning=(-e task-clock:u -F 200 -- sleep 0.5)
all_maps=(-e task-clock:u -d --proc-map-timeout 600000)

# Print the synthesized events of the tasks that outlive perf, without the documented
# differences between /proc and the ioctl.
lasting_tasks() {
	ps -e -o pid=,ppid=,comm= | awk '$2 != 2 && $3 !~ /^(ps|awk)$/ { print $1 }' >"$dir/pids"
	synthesized | awk '
		NR == FNR { lasting[$1]; next }
		/PERF_RECORD/ {
			match($0, /[0-9]+[\/:][0-9]+(\)|: | -|$)/)
			on = substr($0, RSTART) + 0 in lasting && $0 !~ /NAMESPACES 2\//
			sub(/ [0-9]+\]: /, "]: ")
			sub(/\[anon:.*/, "//anon")
		}
		on' "$dir/pids" - | sort
}

test_same_as_proc() {
	local options source tids self=$BASHPID

	need_ioctl
	start_target sleep 100 20 20
	tids=$(ps -L -o tid= -p $pid | tail -n 2 | xargs | tr ' ' ,)
	for options in "-a -d --namespaces" "-C 0 --synth=task" "-a --no-buildid-mmap" \
		       "-p $pid -d --namespaces" "-t $tids"; do
		for source in proc kernel; do
			# shellcheck disable=SC2086
			attach -e dummy $options --synth-source=$source \
				--proc-map-timeout 600000 true
			lasting_tasks | grep -v "[ (:]${self}[/:]" >"$dir/$source"
		done
		echo "$options: $(wc -l <"$dir/kernel") lines"
		expect_at_least "names" "$(grep -c "COMM: perf:$pid/" "$dir/kernel")" 3

		# With -t, /proc is read for the leader once for each thread.
		[ "${options#-t}" = "$options" ] || sort -u -o "$dir/proc" "$dir/proc"
		diff "$dir/proc" "$dir/kernel" | head || fail "the sources differ"
	done
}

# This includes kernel threads, for which /proc may give a longer name.
test_no_task_is_left_out() {
	need_ioctl
	ps -eL -o tid= | sort >"$dir/before"
	attach -e dummy -a --synth-source=kernel true
	ps -eL -o tid= | sort | comm -12 "$dir/before" - | tr -d ' ' | sort >"$dir/lasting"
	synthesized | sed -n 's,.*PERF_RECORD_COMM.*/,,p' | sort >"$dir/named"
	expect_at_least "tasks" "$(wc -l <"$dir/lasting")" 10
	expect "tasks without a name" "$(comm -23 "$dir/lasting" "$dir/named")" ""
}

test_kinds_of_output() {
	local options file

	start_target spin
	for options in --overwrite --threads -z "--num-thread-synthesize 2"; do
		echo "with $options"
		# shellcheck disable=SC2086
		attach -a $options "${spinning[@]}"
		expect_all_named
	done

	attach -p $pid --tail-synthesize "${spinning[@]}"
	expect "code at the tail" "$(synthesized | grep -c " $pid/.* r-xp .*libc\.")" 1

	output=- try_attach -p $pid "${spinning[@]}" >"$dir/data"
	expect_all_named

	attach -p $pid --switch-output -e task-clock:u -F 200 -- \
		sh -c "until ls $dir/data.2*; do kill -USR2 \$PPID; sleep 0.5; done"
	expect_at_least "files" "$(find "$dir" -name 'data.2*' | wc -l)" 2
	for file in "$dir"/data.2*; do
		input=$file synthesized >"$dir/out"
		expect "names in $file" "$(grep -c "COMM: perf:$pid/" "$dir/out")" 1
		expect "code in $file" "$(grep -c " $pid/.* r-xp .*libc\." "$dir/out")" 1
	done

	attach -p $pid --synth=no -e dummy true
	expect "events without synthesis" "$(synthesized | grep -c "$pid/" || true)" 0
}

test_main_thread_has_exited() {
	need_ioctl
	start_target orphan
	wait_for "^State:.Z" /proc/$pid/status
	attach -p $pid "${spinning[@]}"
	expect_all_named
	attach -a "${spinning[@]}"
	expect_all_named
}

test_many_mappings() {
	need_ioctl
	start_target spin 60000
	attach -p $pid -d --proc-map-timeout 1 "${spinning[@]}"
	expect "mappings" "$(synthesized | grep -c "MMAP2 $pid/")" \
		"$(grep -vc ' ---p ' /proc/$pid/maps)"
	expect_all_named
}

test_deleted_binary() {
	local id

	need_ioctl
	cp "$(command -v perf)" "$dir/copy"
	id=$(perf buildid-list -i "$dir/copy")
	program=$dir/copy start_target spin
	rm "$dir/copy"
	perf --buildid-dir "$dir/cache" record -q --no-bpf-event -o "$dir/data" -p $pid \
		"${spinning[@]}"
	expect "mappings with the id" "$(synthesized | grep -c "<$id>.*copy (deleted)")" 1

	# A file that cannot be cached must not keep the other files out of the cache.
	expect "copies of libc" "$(find "$dir/cache" -path '*libc*' -name elf | wc -l)" 1
}

# The child has no mappings but those of its parent, which gets no sample.
test_child_of_an_idle_task_is_cached() {
	local option idle

	cp "$(command -v sleep)" "$dir/idle"
	"$dir/idle" 1000 &
	idle=$!
	mkfifo "$dir/go"
	# A reader that opens the fifo again may get the end of the last writer's input.
	bash -c "while read -r; do (while :; do :; done) & done <>$dir/go" &
	for option in --no-buildid-all --buildid-all; do
		perf --buildid-dir "$dir/$option" record -q --no-bpf-event -o "$dir/data" $option \
			-p $!,$idle -e task-clock:u -c 100000000 -- sh -c "echo >$dir/go; sleep 1"
		pkill -P $!
		find "$dir/$option" -name elf >"$dir/out"
		echo "$(grep -c /bash/ "$dir/out") $(grep -c /idle/ "$dir/out")" >>"$dir/copies"
	done
	expect "copies of bash and of the idle program" "$(xargs <"$dir/copies")" "1 0 1 1"
}

# The target must not be given the mappings of the bash that started it.
test_daemon_has_its_own_maps() {
	start_target spin
	attach -a -g "${spinning[@]}"
	expect_all_named
	perf report -i "$dir/data" --mmaps |
		awk -v pid=$pid '/\|/ { on = $1 == pid } on' >"$dir/maps"
	expect_at_least "its own code" "$(grep -c ' r-x.*/perf$' "$dir/maps")" 1
	expect "its parent's" "$(grep -c bash "$dir/maps" || true)" 0
}

test_threads_come_and_go() {
	local source

	start_target churn
	for source in auto proc auto proc auto proc; do
		attach -p $pid -e task-clock:u --synth-source=$source true
		expect "its name" "$(synthesized | grep -c "COMM: perf:$pid/$pid$")" 1
	done
}

# The threads exit after perf has opened its events, while a full pipe keeps it from describing
# them.
test_threads_exit_during_attach() {
	local source

	for source in auto proc; do
		start_target sleep 20000 2
		output=- try_attach -p $pid "${all_maps[@]}" --synth-source=$source | {
			dd bs=4K count=100 iflag=fullblock status=none
			kill -KILL $pid
			while grep -qs '^Threads:.[23]' /proc/$pid/status; do :; done
			cat
		} >"$dir/data" || fail "perf record failed: $(cat "$dir/err")"
		expect "names" "$(synthesized | grep -c "COMM: perf:$pid/")" 1
	done
}

expect_late_mapping() {
	expect "late mappings" \
		"$(perf script -i "$dir/data" --show-mmap-events | grep -c memfd:late)" 1
}

# perf is stuck on a full pipe, past the address at which the library then appears.
test_library_loaded_during_attach() {
	start_target sleep 20000
	output=- try_attach -p $pid "${all_maps[@]}" true | {
		dd bs=4K count=100 iflag=fullblock status=none
		kill -USR1 $pid
		wait_for mapped "$dir/target"
		cat
	} >"$dir/data"
	expect_late_mapping
}

# There is one descriptor for each thread and CPU, but not a second.
test_few_descriptors() {
	local limit=$((400 * $(getconf _NPROCESSORS_ONLN) + 224))

	need setpriv
	start_target sleep 20000 400
	wrapper=(prlimit "--nofile=$limit" setpriv "--bounding-set=-sys_resource")
	output=- try_attach -p $pid "${all_maps[@]}" true | {
		dd bs=4K count=100 iflag=fullblock status=none
		kill -USR1 $pid
		wait_for mapped "$dir/target"
		cat
	} >"$dir/data" || fail "perf record failed: $(cat "$dir/err")"
	expect_late_mapping
	expect "names" "$(synthesized | grep -c "COMM: perf:$pid/")" 401
	expect "events" "$(perf evlist -i "$dir/data")" task-clock:u
}

# At one of these limits the events fit, and nothing else does.
test_soft_limit_on_descriptors() {
	local spare events=$((2 * 20 * $(getconf _NPROCESSORS_ONLN)))

	need prlimit
	start_target sleep 0 19
	for spare in $(seq 4 12); do
		wrapper=(prlimit "--nofile=$((events + spare)):")
		try_attach -p $pid -e task-clock:u true || fail "with $spare: $(cat "$dir/err")"
		expect "names" "$(synthesized | grep -c "COMM: perf:$pid/")" 20
	done
}

test_library_loaded_during_delay() {
	start_target sleep
	try_attach -p $pid -D -1 -e task-clock:u -- \
		sh -c "kill -USR1 $pid; until grep -q mapped $dir/target; do :; done" >/dev/null
	expect_late_mapping
}

test_denied_tasks_come_from_proc() {
	local paranoid=/proc/sys/kernel/perf_event_paranoid old source

	need_ioctl
	need setpriv
	start_target sleep
	old=$(cat $paranoid)
	wrapper=(setpriv "--bounding-set=-all")
	echo 0 >$paranoid
	for source in auto kernel; do
		output=$dir/$source try_attach -a -e dummy --synth-source=$source true || true
	done
	echo "$old" >$paranoid

	expect_message "would not describe [0-9]+ tasks.*--synth-source=auto"
	expect "names from the kernel" "$(input=$dir/kernel synthesized | grep -c "COMM.*:$pid/")" 0
	input=$dir/auto synthesized >"$dir/out"
	expect "names from /proc" "$(grep -c "COMM.*:$pid/" "$dir/out")" 1
	expect "maps" "$(grep -c "MMAP2 $pid/" "$dir/out")" 0
	expect "tasks that are there twice" "$(grep FORK "$dir/out" | sort | uniq -d)" ""
}

test_top_and_trace() {
	start_target orphan
	! perf trace --synth-source=elsewhere true 2>"$dir/err" || fail "perf trace succeeded"
	expect_message "Use auto, kernel or proc"

	need_ioctl
	wait_for "^State:.Z" /proc/$pid/status
	perf trace -p $pid --no-syscalls -e task-clock/period=10000000/u --call-graph fp \
		--max-events 5 2>"$dir/err"
	expect_message "rand_r|target_spin"

	mkfifo "$dir/keys"
	exec 3<>"$dir/keys"
	perf top --stdio -e task-clock:u -F 100 -d 1 -E 5 -p $pid <"$dir/keys" >"$dir/out" 2>&1 &
	wait_for rand_r "$dir/out"
}

test_script_shows_the_mark() {
	local offset

	start_target sleep
	attach -p $pid -e dummy true
	perf script -i "$dir/data" --show-task-events -F pid,misc >"$dir/err"
	expect_message "^ *0 +PERF_RECORD_COMM"

	# As another program would have left it: set bit 11 in both byte orders.
	offset=$(perf report -D -i "$dir/data" | awk '/RECORD_COMM/ && !n++ { print $(NF - 3) }')
	printf '\10\10' | dd of="$dir/data" bs=1 seek=$((offset + 4)) conv=notrunc status=none
	perf script -i "$dir/data" --show-task-events -F pid,misc >"$dir/err"
	expect_message "^ *0 s +PERF_RECORD_COMM"
}

# A missing source is an error only if --synth-source asks for it.
test_any_kernel() {
	start_target spin
	try_attach -p $pid -e dummy --synth-source=kernel true >/dev/null ||
		expect_message "does not describe running tasks.*--synth-source=proc"
	attach -p $pid "${spinning[@]}"
	expect_all_named
}

run_cases "$@"
