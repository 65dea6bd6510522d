#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: slow rounds, what has changed, and what a fix gains (exclusive)
#
# The server waits in query_db() for each request. Its client, which is not recorded, marks some
# requests, and for those it also stalls in rotate_log() for 200 ms.

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

programs=$(mktemp -d /tmp/__perf_test.programs.XXXXX)
trap 'rm -rf "$programs"' EXIT

cat >"$programs/source.c" <<'END'
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))

static struct sockaddr_un address = { AF_UNIX, "socket" };
static int query_us, parse_us, audit_us;

static long now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static NAMED void parse(void)
{
	for (long end = now_us() + parse_us; now_us() < end;)
		for (volatile int i = 0; i < 500; i = i + 1)
			;
}

static NAMED void query_db(void) { if (query_us) usleep(query_us); }
static NAMED void audit(void) { if (audit_us) usleep(audit_us); }
static NAMED void rotate_log(void) { usleep(200000); }
static NAMED void spin_for_ever(void) { parse_us = 1000000000; parse(); }

/* It calls itself. In C++, an exception passes through it. */
static NAMED void handle(char request, int depth)
{
	if (depth)
		handle(request, depth - 1);
	else if (request == 'r')
		rotate_log();
	else if (request == 's')
		spin_for_ever();
#ifdef __cplusplus
	else if (request == 'x')
		throw 1;
#endif
	if (depth) {
		parse();
		query_db();
		audit();
	}
}

static int serve(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0), events = epoll_create(1), fd;
	struct epoll_event event = { EPOLLIN };
	char request;

	bind(listener, (struct sockaddr *)&address, sizeof(address));
	listen(listener, 1);
	while ((fd = accept(listener, NULL, NULL)) >= 0) {
		epoll_ctl(events, EPOLL_CTL_ADD, fd, &event);
		while ((!getenv("EPOLL") || epoll_wait(events, &event, 1, -1)) &&
		       read(fd, &request, 1) == 1) {
#ifdef __cplusplus
			try { handle(request, 1); } catch (int) {}
#else
			handle(request, 1);
#endif
			write(fd, "", 1);
		}
		close(fd);
	}
	return 1;
}

static int by_length(const void *a, const void *b) { return *(long *)a - *(long *)b; }

/* Every so often it sends @rare, and @batch requests at once. It prints its median in us. */
static int ask(int nr, int think_us, int every, const char *rare, int batch)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	long *lengths = (long *)calloc(nr, sizeof(long));
	char requests[4096], reply;

	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return 1;

	for (int i = 0; i < nr; i++) {
		int len = sprintf(requests, "%s", every && i % every == every / 2 ? rare : "q");

		memset(requests + len, 'q', batch - 1);
		len += batch - 1;
		lengths[i] = -now_us();
		write(fd, requests, len);
		while (len--)
			if (read(fd, &reply, 1) != 1)
				return 1;
		lengths[i] += now_us();
		if (think_us)
			usleep(think_us);
	}
	qsort(lengths, nr, sizeof(long), by_length);
	return printf("%ld\n", lengths[nr / 2]) < 0;
}

static NAMED void *download(void *ms) { usleep((long)ms * 1000); return NULL; }
static NAMED void *unpack(void *ms) { usleep((long)ms * 1000); return NULL; }
static NAMED void install(long ms) { usleep(ms * 1000); }

/* The first two go on side by side. */
static int job(long download_ms, long unpack_ms, long install_ms)
{
	pthread_t threads[2];

	pthread_create(&threads[0], NULL, download, (void *)download_ms);
	pthread_create(&threads[1], NULL, unpack, (void *)unpack_ms);
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
	install(install_ms);
	return 0;
}

int main(int argc, char **argv)
{
	prctl(PR_SET_TIMERSLACK, 1);
	if (!strcmp(argv[1], "job"))
		return job(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]));
	if (!strcmp(argv[1], "ask"))
		return ask(atoi(argv[2]), atoi(argv[3]), atoi(argv[4]), argv[5], atoi(argv[6]));

	query_us = atoi(argv[2]);
	parse_us = atoi(argv[3]);
	audit_us = atoi(argv[4]);
	if (argc > 5)
		prctl(PR_SET_NAME, argv[5]);
	return serve();
}
END

# compile NAME [FLAG...]: as $program
compile() {
	need cc
	cd "$dir" || exit
	program=$programs/$1
	[ -e "$program" ] || "${compiler:-cc}" -O1 -g -w -pthread -Wl,--build-id "${@:2}" \
		-o "$program" "$programs/source.c" || skip "cannot compile with ${*:2}"
}

# serve QUERY_US PARSE_US AUDIT_US [NAME]: as $target
serve() {
	# An emulator may stop one CPU for 100 ms while another is busy, and that is a real stall.
	taskset -pc 0 $BASHPID >/dev/null
	[ -n "${program:-}" ] || compile shop
	[ -z "${target:-}" ] || kill "$target"
	rm -f socket
	"$program" serve "$@" &
	target=$!
	wait_until "$program" ask 2 0 0 q 1 >/dev/null
}

# load NR THINK_US EVERY [RARE [BATCH]]: record that, with the options in $options
load() {
	# shellcheck disable=SC2086
	waits_record ${options:-} -p "$target" -- "$program" ask "$1" "$2" "$3" "${4:-r}" "${5:-1}"
}

headline() {
	sed '/^$/q' answer | tr '\n' ' '
}

# expect_headline PATTERN [PATTERN_THAT_IT_LACKS]
expect_headline() {
	headline | grep -qE -- "$1" || fail "the headline lacks $1"
	! headline | grep -qE -- "${2:-Not sure}" || fail "the headline has ${2:-Not sure}"
}

# us_after PATTERN: the first time in the answer that follows PATTERN
us_after() {
	sed -En "s/.*$1 *([0-9.]+) (s|ms|us)\b.*/\1 \2/p" answer |
		awk 'NR == 1 { printf "%.0f\n", $1 * ($2 == "s" ? 1e6 : $2 == "ms" ? 1e3 : 1) }'
}

nr_rounds() {
	awk '$1 == "Rounds" { getline; print $1 }' answer
}

test_rare_stall() {
	local span

	serve 3000 700 0
	load 600 2000 200
	answer slow
	expect_headline "slowest 3 took .* rotate_log .* waiting for a timer" "query_db|Not sure"
	expect_between "rounds" "$(nr_rounds)" 600 606
	expect_near "the median, in us" "$(us_after 'median of')" "$(cat out)"
	expect_near "the extra time, in us" "$(us_after 'That is')" 200000

	span=$(grep -oE -m 1 -- '--time [0-9.,]+' answer)
	perf waits timeline -i data --time "${span#* }" -o timeline.json
	expect "stalls in that span, on its thread and on the path" \
		"$(grep -c '"name":"rotate_log \[timer\]' timeline.json)" 2
}

test_lengths() {
	serve 2000 0 0
	load 500 2000 100
	answer report
	grep -qE 'query_db .*\(500 waits, median 2\.0. ms, longest 2\.' answer ||
		fail "not 500 short waits"
	grep -qE 'rotate_log .*\(5 waits, median 200 ms, longest 200 ms\)' answer ||
		fail "not 5 long ones"
	tail -n 1 answer | grep -q 'perf waits slow$' || fail "the last line does not point on"

	answer report --longer-than 0.1s
	expect_headline "spent 1.00 s in long waits. The largest part, 100%, is rotate_log"
	answer report --longer-than 1s
	expect_headline "no wait of 1.00 s or more"
	! perf waits report -i data --longer-than soon 2>err || fail "that is no time"
	expect_message "takes a time above zero"
}

# Most of these idle waits cover no tick, and so have no step.
test_short_idle_waits() {
	serve 0 200 0
	options="-F 99 --off-cpu-rate 20" load 6000 40 3000
	answer slow
	expect_headline "slowest [0-9]+ took .* rotate_log"
	expect_between "rounds" "$(nr_rounds)" 5940 6002
	expect_between "the median, in us" "$(us_after 'median of')" 200 "$(cat out)"
}

test_no_tail() {
	serve 3000 700 0
	load 400 2000 0
	answer slow
	expect_headline "There is no tail"
	answer report
	! grep -q 'perf waits slow' answer || fail "the report points to nothing"
}

# It starts a thread for each request, and runs nothing but the standard library.
test_thread_for_each_request() {
	local port

	need python3
	cd "$dir" || exit
	mkdir -p pages/large
	touch pages/small pages/large/{1..500}
	python3 -u -m http.server -b 127.0.0.1 -d pages 0 >said 2>&1 &
	target=$!
	wait_until grep -q ' port ' said
	port=$(sed -n 's/.* port \([0-9]*\).*/\1/p' said)
	cat >client.py <<-END
	import sys, time, urllib.request
	for i in range(int(sys.argv[1])):
	    page = "large/" if i % 100 == 1 else "small"
	    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
	        "http://127.0.0.1:$port/" + page).read()
	    time.sleep(0.005)
	END
	python3 client.py 2
	waits_record -p "$target" -- python3 client.py 200
	answer slow
	expect_headline "slowest 2 took .*list_directory"
	expect_between "rounds" "$(nr_rounds)" 190 210
}

test_batches() {
	EPOLL=1 serve 0 1000 0
	load 500 5000 100 qqqqqqqqqqqqqqqqqqqqqqqqqqqqqq
	answer slow
	expect_headline "Not sure: .* look like batches" "no tail"
}

test_saturated() {
	compile other -O0 -no-pie
	serve 2000 0 0
	load 30 0 15 r 20
	answer slow
	expect_headline "Not sure: the server is saturated" "no tail\. [^N]*$"

	load 1 0 0 q 300
	! perf waits slow -i data 2>err || fail "there are no rounds"
	expect_message "never sleeps, use perf waits record --request"

	options="--request handle" load 30 0 15 r 20
	answer slow --request handle
	expect_headline "made 600 calls.* slowest 2 took .* rotate_log" "query_db|Not sure"
	expect_near "the median, in us" "$(us_after 'median of')" 2000
	fold_chains slow
	expect_percent "whole stacks" \
		"$(blamed 'waiter ~ /;_start;.*;handle;handle;rotate_log;/')" "$(blamed 1)" 95 100
}

# A return probe would make this program abort.
test_request_with_exceptions() {
	need c++
	compiler=c++ compile shop++ -O2
	serve 1000 0 0
	options="--request handle@$program" load 200 1000 10 x
	answer slow
	expect_headline "made 180 calls.* There is no tail"
}

# The function is in a library, and jumps through a table to others without making a frame.
test_request_by_a_switch() {
	need cc
	cd "$dir" || exit
	cat >library.c <<-'END'
	int usleep(int);
	#define NAP(n) static __attribute__((noipa)) int nap_##n(void) { return usleep(2000) + n; }
	NAP(1) NAP(2) NAP(3) NAP(4) NAP(5) NAP(6)
	int get_blob(int kind) {
		switch (kind) {
		case 0: return nap_1(); case 1: return nap_2(); case 2: return nap_3();
		case 3: return nap_4(); case 4: return nap_5(); case 5: return nap_6();
		}
		return 0;
	}
	END
	echo 'int get_blob(int); int main(void) { for (int i = 0;; i++) get_blob(i % 6); }' >main.c
	cc -O2 -shared -fPIC -o library.so library.c
	cc -o caller main.c "$dir/library.so"
	./caller &
	target=$!
	wait_until grep -q library.so "/proc/$target/maps"
	waits_record --request get_blob -p "$target" -- sleep 0.3
	answer slow
	expect_near "the median, in us" "$(us_after 'median of')" 2050
}

test_request_is_refused() {
	compile shop
	! perf waits record -o data --request absent -- "$program" job 1 1 1 2>err ||
		fail "it is absent"
	expect_message "found no function absent"

	need go
	echo 'package main; func main() {}' >empty.go
	CGO_ENABLED=0 GOCACHE=$dir/cache go build -ldflags='-s -w' empty.go
	! perf waits record -o data --request main.main -- ./empty 2>err || fail "it is in Go"
	expect_message "does not work for Go"
}

# compare BEFORE AFTER [OPTION...]
compare() {
	perf waits diff "$@" 2>err | tee answer || fail "perf waits diff failed: $(cat err)"
}

test_diff_of_a_server() {
	serve 2000 1000 1000
	load 300 4000 0
	mv data before

	# Another build and process, twice as long and busier.
	compile other -O0 -no-pie
	serve 2000 1000 1000
	load 600 1000 0
	compare before data
	expect_headline "no difference beyond the noise"
	! grep -qE '^(Grew|Shrank)' answer || fail "nothing has changed"

	serve 2000 2500 500
	load 200 2000 0
	compare before data
	expect_headline "What grew .* parse .* running" "query_db|Not sure"
	expect_near "what grew, in us" "$(us_after 'Grew by')" 1500
	expect_near "what shrank, in us" "$(us_after 'Shrank by')" 500
	sed -n '/^Shrank/{n;p}' answer | grep -q ' audit ' || fail "audit has shrunk"
}

test_diff_of_a_job() {
	compile shop
	waits_record -- "$program" job 300 200 100
	mv data perf.data.old
	waits_record -o perf.data -- "$program" job 300 200 100
	cp perf.data same
	compare perf.data.old same
	expect_headline "no difference beyond the noise"

	rm perf.data
	waits_record -- "$program" job 300 200 250
	mv data perf.data
	compare
	expect_headline "What grew .* install .* waiting for a timer" "download|Not sure"
	expect_near "what grew, in us" "$(us_after 'Grew by')" 150000
	compare perf.data perf.data.old
	expect_headline "What shrank .* install"
}

wall_us() {
	local start=${EPOCHREALTIME/./}

	"$@"
	echo $((${EPOCHREALTIME/./} - start))
}

# expect_gain JOB_ARGS JOB_ARGS_AFTER_THE_FIX
# shellcheck disable=SC2086
expect_gain() {
	waits_record -- "$program" job $1
	answer path
	expect_near "the gain, in us" "$(us_after 'can save[a-z ]*')" \
		$(($(wall_us "$program" job $1) - $(wall_us "$program" job $2)))
}

test_gain() {
	compile shop
	# The thread that is joined second has ended by then, and wakes nobody.
	expect_gain "600 400 100" "0 400 100"
	grep -A 1 'the long pole is$' answer | grep -q '^unpack ' || fail "unpack is next"
	expect_gain "400 600 100" "400 0 100"
	grep -A 1 'the long pole is$' answer | grep -q '^download ' || fail "download is next"
	expect_gain "200 100 600" "200 100 0"
	grep -q 'which is all of it' answer || fail "nothing else is in the way"
}

test_gain_behind_a_cpu() {
	need taskset
	cd "$dir" || exit
	# shellcheck disable=SC2016
	waits_record -- taskset -c 0 sh -c 'spin() { while [ $((i += 1)) -lt $1 ]; do :; done; }
		spin 20000 & spin 60000; wait'
	answer path
	grep -qE 'bound does not hold|gives no bound' answer || fail "the path waits for a CPU"
}

# keep_slow ASK_ARGS... &: files of one second, in ./kept
keep_slow() {
	mkdir -p kept
	exec perf waits record --no-bpf-event -N -o kept/data --keep-slow 100ms --switch-output=1s \
		"${limit[@]}" -p "$target" -- "$program" ask "$@" >out 2>err
}

nr_kept() {
	find kept -type f | wc -l
}

# With the command that perf has printed.
answer_first_find() {
	perf waits slow -i "$(awk '/ perf waits slow -i / { print $(NF - 1); exit }' err)" |
		tee answer
}

expect_kept_stall() {
	expect_message "A round of work took 20. ms"
	answer_first_find
	expect_headline "rotate_log" query_db
}

test_keep_slow() {
	local limit=()

	# The server is idle for longer than that between the requests of the second load.
	serve 3000 0 0
	(keep_slow 2000 7000 2030 r 1)
	expect_message "Kept [1-3] of 2[0-9] files"
	expect_between "files" "$(nr_kept)" 1 3
	expect_kept_stall

	rm -r kept
	(keep_slow 20 300000 0 r 1)
	expect "files" "$(nr_kept)" 0

	limit=(--switch-max-files 2)
	(keep_slow 500 7000 50 r 1)
	expect "files" "$(nr_kept)" 2
}

# Its round has no step, as it never ends. perf has learnt the sites from the files before.
test_keep_slow_of_a_spin() {
	local limit=() first

	serve 3000 0 0
	keep_slow 1000 7000 700 s 1 &
	first=$!
	wait_until grep -qs 'A round of work' err
	kill $first
	wait $first || true
	answer_first_find
	grep -q '(not over)' answer || fail "no round is still open"
}

test_keep_slow_is_killed() {
	local limit=() first recorder

	serve 3000 0 0
	keep_slow 100000 7000 2030 r 1 &
	first=$!
	until grep -qs 'A round of work' err; do
		kill -0 $first
		sleep 1
	done
	sleep 5

	recorder=$(pgrep -P $first)
	kill -KILL $first
	wait_until test ! -s "/proc/$recorder/exe"
	expect_between "files" "$(nr_kept)" 1 6
	expect_kept_stall
}

test_page() {
	local view

	serve 3000 700 0 '</script><b>&'
	load 300 2000 100
	for view in "report -i data" "slow -i data" "path -i data" "diff data data"; do
		# shellcheck disable=SC2086
		perf waits $view --html page.html >answer
		# shellcheck disable=SC2086
		perf waits $view | cmp - answer
		expect "the mode" "$(stat -c %a page.html)" 600
		expect "ends of scripts" "$(grep -o '</script' page.html | wc -l)" 2
		grep -qF "$(sed -n '1{s/&/\&amp;/g; s/</\&lt;/g; p}' answer)" page.html ||
			fail "no answer"
		! grep -E '<b>|https?:|(src|href)=' page.html ||
			fail "that does not belong in the page"
	done

	echo notes >notes.html
	! perf waits slow -i data --html notes.html 2>err || fail "that file is not a page"
	expect_message "notes.html exists"
	expect "the other file" "$(cat notes.html)" notes
}

run_cases "$@"
