#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: Python, Java, Go and musl, with no flag (exclusive)
#
# Each language has the same program. refresh() holds a lock while fetch() sleeps, and four
# threads queue for it in lookup(). The words in capitals mark the lines that perf has to name.

# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

write_python() {
	need python3
	need_open_stacks
	mkdir "$dir/private"
	source=$dir/private/shop.py
	cat >"$source" <<'END'
import os, sys, threading, time

lock = threading.Lock()

def fetch():
    time.sleep(0.05)  # FETCH

def refresh():
    with lock:
        fetch()

def lookup():
    with lock:  # LOOKUP
        pass

def compute():
    sum(range(1000000))  # COMPUTE

def stuck():
    with lock:
        lock.acquire()  # STUCK

def serve(work):
    while True:
        work()
        time.sleep(0.002)

def start(*works):
    for work in works:
        threading.Thread(target=serve, args=[work]).start()
    print("ready", os.getpid(), flush=True)

if sys.argv[1] == "lock":
    start(refresh, *[lookup] * 4)
elif sys.argv[1] == "gil":
    start(compute, *[int] * 4)
elif sys.argv[1] == "stuck":
    start(stuck)
elif sys.argv[1] == "jobs":
    time.sleep(0.5)
    for job in range(10, 30):
        exec(compile("time.sleep(0.02)", f"job_{job}.py", "exec"))
else:
    time.sleep(0.5)
    if os.fork():
        os.wait()
    else:
        for _ in range(20):
            fetch()
END
}

# at MARK: a pattern for that place in $source, as the answer has it
at() {
	echo "\\($(basename "$source"):$(grep -n "$1\$" "$source" | cut -d : -f 1)\\)"
}

# start COMMAND...: as $target
start() {
	"$@" >"$dir/ready" &
	target=$!
	wait_until grep -qs ready "$dir/ready"
}

# record_target OPTION...: it is gone by the time that the file is read.
record_target() {
	waits_record "$@" -p "$target" -- sleep "${seconds:-1}"
	kill -KILL "$target"
	wait "$target" 2>/dev/null || true
}

# expect_headline report|path PATTERN...
expect_headline() {
	local pattern

	answer "$1"
	for pattern in "${@:2}"; do
		sed '/^$/q' "$dir/answer" | grep -qE -- "$pattern" ||
			fail "the headline lacks $pattern"
	done
}

expect_lock() {
	expect_headline report "fetch $(at FETCH)" "lookup $(at LOOKUP)"
}

# A Python function is named as -X perf does it: py::NAME:FILE.
short_stacks() {
	stacks | sed -E 's/;py::([^:;]*):[^;]*/;\1/g'
}

# expect_stacks KIND PATTERN: some stacks match KIND, and all of those match PATTERN
expect_stacks() {
	short_stacks | grep -E -- "$1" >"$dir/stacks" || fail "no stack has $1"
	! grep -vE -m 1 -- "$2" "$dir/stacks" || fail "that stack lacks $2"
}

test_python_lock() {
	write_python
	start python3 "$source" lock
	record_target
	expect_lock
	expect_stacks ';fetch;' ';fetch;refresh;serve;(Thread\.)?run;.*_bootstrap;$'
	expect_stacks 'sleep;.*;refresh;' ';fetch;refresh;'
}

test_python_gil() {
	write_python
	start python3 "$source" gil
	record_target
	expect_headline report "compute $(at COMPUTE)" GIL
}

# The thread has no sample of its own, as it never runs again.
test_python_that_is_stuck() {
	write_python
	start python3 "$source" stuck
	wait_until threads_asleep "$target" 2
	record_target
	expect_headline report "stuck $(at STUCK)"
}

test_python_child_of_a_job() {
	write_python
	waits_record -- python3 "$source" fork
	fold_chains path
	expect_between "the sleeps" "$(blamed 'culprit ~ /<module>[^;]*;[^;]*fetch/')" \
		990000000 1100000000
}

# Each of those gets the memory of the one before.
test_python_code_that_is_replaced() {
	write_python
	waits_record -- python3 "$source" jobs
	expect jobs "$(stacks | grep sleep | grep -o 'job_[0-9]*' | sort -u | wc -l)" 20
}

test_libpython_in_a_container() {
	write_python
	need python3-config
	need unshare
	# shellcheck disable=SC2046
	cc -x c - -o "$dir/embeds" $(python3-config --includes --ldflags --embed) <<-'END'
	#include <Python.h>

	int main(int argc, char **argv)
	{
		return Py_BytesMain(argc, argv);
	}
	END
	mkdir "$dir/hidden"
	start unshare --pid --kill-child --mount sh -c \
		'mount -t tmpfs none "$0" && cp "$1" "$0" && exec "$0/embeds" "$2" lock' \
		"$dir/hidden" "$dir/embeds" "$source"
	record_target
	expect_lock
}

test_names_are_in_each_file() {
	local input

	write_python
	start python3 "$source" lock
	seconds=3 record_target --switch-output=1s
	for input in "$dir"/data.*; do
		stacks | grep -c sleep >/dev/null || continue
		expect_stacks 'sleep;.*;refresh;' ';fetch;refresh;serve;'
		echo "$input" >>"$dir/checked"
	done
	expect_at_least files "$(wc -l <"$dir/checked")" 2
}

test_exports() {
	write_python
	start python3 "$source" lock
	record_target
	rm "$source"

	perf report -i "$dir/data" --stdio -g none -s sym >"$dir/report"
	grep -q 'py::refresh:' "$dir/report" || fail "perf report lacks the name"
	perf waits timeline -i "$dir/data" -o "$dir/json"
	grep -q '"py::fetch:[^"]* \[timer\]' "$dir/json" || fail "the timeline lacks the name"
	perf data convert -i "$dir/data" --to-pprof "$dir/pprof"
	grep -qa refresh <(gzip -dcf "$dir/pprof") || fail "the pprof file lacks the name"

	perf inject --redact -i "$dir/data" -o "$dir/safe"
	perf report -D -i "$dir/data" | grep -c 'fetch in /.*/private/shop.py'
	mv "$dir/safe" "$dir/data"
	perf report -D -i "$dir/data" | grep -c 'fetch in shop.py'
	expect_headline report 'fetch \(shop.py:[0-9]+\)'
}

test_python_of_unknown_version() {
	need cc
	cc -rdynamic -x c - -o "$dir/python" <<-'END'
	#include <unistd.h>

	const unsigned long Py_Version = 0x03630000;
	char _PyRuntime[4096], PyCode_Type[512];

	void _PyEval_EvalFrameDefault(void)
	{
		usleep(500000);
	}

	int main(void)
	{
		_PyEval_EvalFrameDefault();
	}
	END
	waits_record -- "$dir/python"
	expect_message "python has only native frames, as perf reads no Python but CPython 3.9 to"
	expect_stacks ';usleep;' ';_PyEval_EvalFrameDefault;main;'
}

need_x86() {
	[ "$(uname -m)" = x86_64 ] || skip "needs x86-64"
}

# java_lock OPTION...
java_lock() {
	need javac
	need_x86
	source=$dir/Shop.java
	cat >"$source" <<'END'
public class Shop {
	static int found;

	static void fetch() throws Exception {
		Thread.sleep(50); // FETCH
	}

	static void refresh() throws Exception {
		synchronized (Shop.class) {
			fetch();
		}
	}

	static void lookup() {
		synchronized (Shop.class) { found++; } // LOOKUP
	}

	static void serve(boolean refreshes) throws Exception {
		while (true) {
			if (refreshes)
				refresh();
			else
				lookup();
			Thread.sleep(2);
		}
	}

	public static void main(String[] args) throws Exception {
		for (int i = 0; i < 4; i++) {
			new Thread("server") {
				public void run() {
					try { serve(false); } catch (Exception e) { }
				}
			}.start();
		}
		refresh();
		System.out.println("ready");
		serve(true);
	}
}
END
	javac -J-XX:TieredStopAtLevel=1 "$source"
	start java -XX:+UseSerialGC "$@" -cp "$dir" Shop
	record_target
	expect_lock
	expect_stacks ';Shop.fetch;' ';Shop.fetch;Shop.refresh;Shop.serve;Shop.main;.*;JavaMain;'
}

test_java_interpreted() {
	java_lock -Xint
}

test_java_compiled_and_inlined() {
	java_lock -Xcomp -XX:TieredStopAtLevel=1 -XX:CompileCommand=compileonly,Shop::*
}

test_stripped_go() {
	need go
	need_x86
	source=$dir/shop.go
	cat >"$source" <<'END'
package main

import (
	"sync"
	"syscall"
	"time"
)

var lock sync.Mutex

func fetch() {
	time.Sleep(50 * time.Millisecond) // FETCH
}

func refresh() {
	lock.Lock()
	fetch()
	lock.Unlock()
}

func lookup() {
	lock.Lock() // LOOKUP
	lock.Unlock()
}

func decoy() {
	syscall.Nanosleep(&syscall.Timespec{Nsec: 1000000}, nil)
	time.Sleep(20 * time.Millisecond)
}

func serve(work func()) {
	for {
		work()
		time.Sleep(2 * time.Millisecond)
	}
}

func main() {
	for _, work := range []func(){refresh, lookup, lookup, lookup, lookup} {
		go serve(work)
	}
	syscall.Write(1, []byte("ready"))
	serve(decoy)
}
END
	CGO_ENABLED=0 GOCACHE=$dir/cache go build -ldflags='-s -w' -o "$dir/shop" "$source"
	start "$dir/shop"
	record_target
	expect_lock
	expect_stacks ';syscall.Nanosleep;' ';main.decoy;main.serve;main.main;runtime.main;'
}

test_musl() {
	need musl-gcc
	need_x86
	source=$dir/shop.c
	cat >"$source" <<'END'
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void fetch(void)
{
	usleep(50000); // FETCH
}

void refresh(void)
{
	pthread_mutex_lock(&lock);
	fetch();
	pthread_mutex_unlock(&lock);
}

void lookup(void)
{
	pthread_mutex_lock(&lock); // LOOKUP
	pthread_mutex_unlock(&lock);
}

void *serve(void *work)
{
	for (;;) {
		((void (*)(void))work)();
		usleep(2000);
	}
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < 4; i++)
		pthread_create(&thread, NULL, serve, lookup);
	write(1, "ready", 5);
	serve(refresh);
}
END
	musl-gcc -g -fomit-frame-pointer -o "$dir/shop" "$source"
	start "$dir/shop"
	record_target
	expect_headline report "fetch $(at FETCH)" "lookup $(at LOOKUP).* on mutex lock "
	expect_stacks 'sleep.*;refresh;' ';fetch;refresh;serve;main;'
}

run_cases "$@"
