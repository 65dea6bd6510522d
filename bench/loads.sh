# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The programs whose recording is measured. Source lib.sh first.

# Each load_* does a fixed amount of work, that many times, after the command line that it is given.
length=1

load_redis() { "$@" redis-benchmark -q -t "set,get,lpush" -n $((20000 * length)) -c 4; }
load_postgresql() { "$@" pgbench -n -c 4 -t $((500 * length)); }
load_build() { "$@" sh -c "$(repeated "make -s -B -j4 -C sources")"; }
load_python() { "$@" sh -c "$(repeated "python3 -m compileall -q -f -j4 modules")"; }
load_pipeline() { "$@" sh -c "$(repeated "tar -cf - texts | gzip | gunzip | sort | uniq -c | wc")"; }
load_java() { "$@" sh -c "$(repeated "javac -J-XX:+UseSerialGC -d classes Words.java")"; }
load_go() { "$@" sh -c "$(repeated "./gofmt -l packages")"; }

repeated() {
	for _ in $(seq "$length"); do echo "$1"; done
}

as_postgres() {
	setpriv --reuid postgres --regid postgres --clear-groups "$@"
}

set_up_redis() {
	start_redis
}

set_up_postgresql() {
	PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
	as_postgres initdb --no-sync -A trust -D db >/dev/null
	as_postgres pg_ctl -s -w -D db -l db/log start \
		-o "-k /tmp -c listen_addresses= -c fsync=off -c jit=off -c autovacuum=off"
	export PGHOST=/tmp PGUSER=postgres PGDATABASE=postgres
	cost_of pgbench -q -i >/dev/null
}

# libsubcmd, from the kernel's tools.
set_up_build() {
	mkdir sources
	cp "$top"/build/linux/tools/lib/subcmd/*.[ch] sources
	cat >sources/Makefile <<-EOF
	CFLAGS = -O2 -D_GNU_SOURCE -I$top/build/linux/tools/include
	all: \$(patsubst %.c,%.o,\$(wildcard *.c))
	EOF
}

# The top level of Python's own library.
set_up_python() {
	mkdir modules
	cp "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"/*.py modules
}

set_up_pipeline() {
	cp -r /usr/include/linux texts
}

set_up_java() {
	cp "$top/bench/runtimes/Words.java" .
}

set_up_go() {
	cp "$(command -v gofmt)" .
	cp -rL "$(go env GOROOT)/src/net" packages
}

# Each run starts from the same data.
reset_load() {
	case $load in
	redis) redis-cli flushall >/dev/null ;;
	postgresql) psql -X -q -c "TRUNCATE pgbench_history" -c "VACUUM" -c CHECKPOINT ;;
	esac
	# The scheduler's hooks for perf stay on for a second after the last event.
	sleep 2
}

# cost_of_load [RECORDER...]
cost_of_load() {
	rm -f data
	reset_load
	cost_of "load_$load" "$@"
}

tear_down_load() {
	case $load in
	redis) stop "$redis" ;;
	postgresql) as_postgres pg_ctl -s -D db -m immediate stop ;;
	esac
}
