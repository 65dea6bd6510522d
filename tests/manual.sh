#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run each perf command of the README and of the guide, in order and as it is printed there.

# shellcheck source=../tools/perf/tests/shell/lib/offcpu.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/offcpu.sh"

top=$(cd "$(dirname "$0")/.." && pwd)
dir='' target='' server=''

# commands PAGE: those after a prompt or sudo, each on one line and without its comment
commands() {
	sed -En -e 's/^ +([#$] |sudo ~\/\.local\/bin\/)((mkdir .*)?perf .*)/\2/; T' \
		-e '/\|$/ { N; s/\n */ / }; s/ +# .*//; p' "$1"
}

# It stands in for the real one, and passes on only the lines which that one takes.
flamegraph.pl() {
	grep -E '^[^;]+(;[^;]+)+ [0-9]+$'
}

# answer_to COMMAND: a pattern for what it has to print or write, given the programs below
answer_to() {
	case $1 in
	"perf waits -- make "*) echo '(^| in )sleep 3, from make' ;;
	"perf waits -- COMMAND") echo '^sleep 1 took ' ;;
	"perf waits -p PID -- sleep 10" | "perf waits report --under "*) echo 'flock.*the.lock' ;;
	"perf waits report --folded "*) echo '^flock;.*;\[unfinished\] [0-9]{10,}$' ;;
	"perf waits report --html "*) echo '"names":\["flock",' ;;
	"perf waits record --keep-slow "*) echo 'A round of work took .* perf waits slow -i' ;;
	"perf waits record "*) echo 'Captured and wrote' ;;
	"perf waits slow"*) echo 'rounds of work.* The slowest [0-9]+ took' ;;
	"perf waits diff "*) echo '^A round of work in .* before, and' ;;
	"perf waits timeline "*) echo '"name": ?"flock' ;;
	"perf waits -p PID -- sleep 2") echo '^Deadlock: 2 threads' ;;
	"perf script -F "*) echo ' waits_lock_ab$' ;;
	"perf record "*) echo 'Captured and wrote' ;;
	"perf report "*" -s comm,wait "*) echo '^ +[0-9]{9,} +[0-9]+ +(sleep|flock) +sleep' ;;
	"perf report "*" -s site,wait" | "perf diff "*) echo '[0-9] *%? .*sleep' ;;
	"perf script report stackcollapse "*) echo '^sleep;.*nanosleep.* [0-9]{9,}$' ;;
	"perf inject --redact "*) echo '^ *flock .*offcpu-time' ;;
	"perf archive safe.data") echo 'perf archive --unpack' ;;
	*"perf archive --unpack "*) echo '/libc\.so\.6/.*/elf$' ;;
	*) fail "this test does not know what to expect of: $1" >&2 ;;
	esac
}

# As $server, with a client that is not its child. Every fiftieth request takes 0.2 s.
start_server() {
	cat >server.py <<-'END'
	import itertools, socket, time
	with socket.create_server("socket", family=socket.AF_UNIX) as listener:
	    connection = listener.accept()[0]
	for i in itertools.count():
	    connection.recv(1)
	    time.sleep(0.002 if i % 50 else 0.2)
	    connection.send(b"!")
	END
	cat >client.py <<-'END'
	import socket, time
	connection = socket.socket(socket.AF_UNIX)
	connection.connect("socket")
	while connection.send(b"?") and connection.recv(1):
	    time.sleep(0.02)
	END
	python3 server.py &
	server=$!
	wait_until test -S socket
	sleep 1
	python3 client.py &
}

# follow PAGE NUMBER: run the commands of PAGE, which has NUMBER of them
follow() {
	local command commands waiter pid pattern typed

	mapfile -t commands < <(commands "$top/$1")
	expect "the commands in $1" ${#commands[@]} "$2"

	cd "$dir" || exit
	export HOME=$dir
	printf 'all: 1 3\n1 3: ; sleep $@\n' >Makefile
	exec {held}>the.lock
	flock "$held"
	flock the.lock true {held}>&- &
	waiter=$!
	wait_until grep -q -- "-> FLOCK .* $waiter " /proc/locks

	for command in "${commands[@]}"; do
		pattern=$(answer_to "$command")
		pid=$waiter
		if [[ $pattern == ^Deadlock* ]]; then
			hang deadlock 3
			pid=$target
		fi
		[[ $command != *SERVER* || -n $server ]] || start_server
		typed=${command/COMMAND/sleep 1}
		typed=${typed/SERVER/$server}
		typed=${typed/FUNCTION/__libc_start_main}

		echo "# $command"
		eval "${typed/PID/$pid}" >said 2>&1 </dev/null || fail "it failed: $(cat said)"
		# What has gone into a file counts too.
		[[ ! $command =~ (\>|timeline\ -o|--html)\ ([a-z.]+)$ ]] || cat "${BASH_REMATCH[2]}" >>said
		[[ $command != *" -o safe.data" ]] || perf script -i safe.data >>said
		grep -aE -m 1 -- "$pattern" said || fail "no '$pattern' in: $(head -c 4000 said)"
	done
}

test_readme() {
	follow README.md 8
}

# The last column of the README's table of features, and what each command has to show.
test_five_features() {
	local commands i
	local shows=('PERF_RECORD_MMAP2 1/1: .*/bash' '^a stats:' 'PERF_RECORD_USER_DATA' 'DEFERRED CALLCHAIN'
		'%.* [0-9]+:sleep')

	# shellcheck disable=SC2016
	mapfile -t commands < <(sed -n 's/^|.*patches.*| `\(perf record [^`]*\)`[^|]*|$/\1/p' "$top/README.md")
	expect "the features" ${#commands[@]} 5

	cd "$dir" || exit
	export HOME=$dir
	for i in "${!commands[@]}"; do
		eval "{ ${commands[i]}; }" >"said.$i" 2>&1 </dev/null || fail "it failed: $(cat "said.$i")"
		grep -aE -m 1 -- "${shows[i]}" "said.$i" || fail "${commands[i]}: $(head -c 4000 "said.$i")"
	done
	expect "counts of the two events" \
		"$(sed -n '/^[ab] stats:/{n;p}' said.1 | uniq -c | awk '{ print $1 }')" 2
	expect "children" "$(grep -oE '[0-9]+:sleep' said.4 | sort -u | wc -l)" 2
}

test_guide() {
	follow Documentation/admin-guide/perf-off-cpu.rst 23
}

run_cases "$@"
