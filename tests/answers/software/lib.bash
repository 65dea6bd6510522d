# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# For the programs that are real software. The functions named build_* run on the host.

port=7000 upstream_port=7001
# To search the host's other directories, or to read its time zone, would be recorded as waits.
[ ! -e /dev/vm/orders ] || export PATH=/usr/bin:/bin:/usr/sbin TZ=:/dev/null

# scaled PERCENT NUMBER
scaled() { echo $(($2 * $1 / 100)); }

# seconds PERCENT MILLISECONDS
seconds() { printf '%d.%03d\n' $(($2 * $1 / 100000)) $(($2 * $1 / 100 % 1000)); }

# script NAME: make a shell script of standard input.
script() {
	{ echo '#!/bin/sh' && cat; } >"$1"
	chmod +x "$1"
}

# tools_in_memory COMMAND...
tools_in_memory() {
	local paths

	mapfile -t paths < <(type -P "$@")
	in_memory "${paths[@]}"
}

# listening PORT. To connect would leave the server a session to clean up.
listening() { grep -q ":$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp; }

# start COMMAND...: run a server until it listens on $port, and set $pid.
start() {
	"$@" &
	pid=$!
	wait_until listening "$port"
}

# build_upstream NAME...: services outside the recording, known by these names.
build_upstream() {
	local name

	compile upstream.c
	for name; do cp upstream "$name"; done
}

# start_upstream NAME PORT MILLISECONDS
start_upstream() {
	"$@" &
	wait_until listening "$2"
}

# warm_up PERIOD REQUEST...: a runtime loads and compiles code during its first requests.
warm_up() { load_server 500 "$@" >/dev/null; }

# load_server MILLISECONDS PERIOD REQUEST...
load_server() { "$dir/load" "$port" "$@"; }

# record_load MILLISECONDS PERIOD REQUEST...
record_load() { record_server "$pid" "$dir/load" "$port" "$@"; }

# PostgreSQL

postgres_bin() { printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1; }

# The database is the same for every program. Root may not make it, and its owner may not reach $dir.
build_postgres() {
	local bin scratch as=()

	bin=$(postgres_bin) scratch=$(mktemp -d)
	if [ "$(id -u)" = 0 ]; then
		chown postgres "$scratch"
		as=(setpriv --reuid postgres --regid postgres --clear-groups)
	fi
	"${as[@]}" env -C / "$bin/initdb" --no-sync --wal-segsize 1 -A trust -U postgres -D "$scratch" >/dev/null
	"${as[@]}" env -C / "$bin/postgres" --single -F -D "$scratch" -c exit_on_error=on \
		-c log_checkpoints=off postgres >/dev/null <<-'EOF'
	CREATE TABLE account AS SELECT id, 0 AS balance FROM generate_series(1, 100) id
	ALTER TABLE account ADD PRIMARY KEY (id)
	CREATE TABLE orders AS SELECT id, md5(id::text) AS customer FROM generate_series(1, 60000) id
	VACUUM FREEZE ANALYZE
	EOF
	tar -C "$scratch" -cf database.tar .
	rm -rf "$scratch"

	script latency <<-'EOF'
	# The mean latency of the first statement, without the pauses of the script.
	pgbench -n -r "$@" >pgbench.out &&
		gawk 'found { printf "figure_us=%d\n", $1 * 1000; exit } /^statement latencies/ { found = 1 }' pgbench.out
	EOF
}

start_postgres() {
	local bin

	bin=$(postgres_bin)
	in_memory "$bin"/{postgres,psql,pgbench}
	tools_in_memory gawk
	PATH=$bin:$PATH
	export PGHOST=127.0.0.1 PGPORT=$port PGUSER=postgres PGSSLMODE=disable PGGSSENCMODE=disable
	mkdir -m 700 db
	tar -C db -xf "$dir/database.tar"
	chown -R postgres db
	start setpriv --reuid postgres --regid postgres --clear-groups postgres -D db -k '' -h 127.0.0.1 \
		-c fsync=off -c jit=off -c shared_buffers=16MB -c max_parallel_workers_per_gather=0
	wait_until psql -X -q -c 'SELECT count(*) FROM orders' -o /dev/null
}

# sessions NAME NUMBER STATEMENT...: a client of that name repeats the statements in that many sessions.
sessions() {
	printf '%s\n' "${@:3}" >"$1.sql"
	ln -s "$(type -P pgbench)" "$1"
	"./$1" -n -c "$2" -T 100000 -f "$1.sql" &
	sleep 1
}

# record_queries SESSIONS TIMES STATEMENT...
record_queries() {
	printf '%s\n' "${@:3}" >load.sql
	record_server "$pid" latency -c "$1" -t "$2" -f load.sql
}

# Its shared memory would outlive a kill.
stop_postgres() { kill -QUIT "$pid" && wait "$pid"; }

# redis

# The server is this program under another name. Its own package would start a service.
build_redis() {
	compile load.c
	cp "$(type -P redis-check-rdb)" redis-server
}

start_redis() {
	in_memory "$dir/redis-server"
	start redis-server --port "$port" --bind 127.0.0.1 --save '' --enable-debug-command yes
	redis-cli -p "$port" SET state 'done'
}

# redis_consumers NUMBER: clients that wait for a queue that stays empty.
redis_consumers() {
	for _ in $(seq "$1"); do
		redis-cli -p "$port" -r -1 BLPOP jobs 1 >/dev/null &
	done
	sleep 0.5
}

# nginx

# Debian's package is only unpacked, as installing it would start a web server.
build_nginx() {
	compile load.c
	build_upstream inventory notifier
	type -P nginx >/dev/null && cp "$(type -P nginx)" nginx && return
	apt-get -qq download nginx || die "cannot get nginx. Install it, or run apt-get update."
	dpkg-deb --fsys-tarfile nginx_*.deb | tar -xO ./usr/sbin/nginx >nginx
	chmod +x nginx
	rm nginx_*.deb
}

# start_nginx MILLISECONDS MILLISECONDS: how long /stock and /events take.
start_nginx() {
	start_upstream inventory "$upstream_port" "$1"
	start_upstream notifier 7002 "$2"
	echo 'done' >index.html
	cat >nginx.conf <<-EOF
	daemon off;
	user root;
	pid nginx.pid;
	worker_processes 2;
	events {}
	http {
		access_log access.log;
		$(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
		server {
			listen 127.0.0.1:$port;
			root .;
			location /stock { proxy_pass http://127.0.0.1:$upstream_port; }
			location /events { proxy_pass http://127.0.0.1:7002; }
		}
	}
	EOF
	in_memory "$dir/nginx"
	start nginx -p "$PWD" -c nginx.conf -e stderr
	warm_up 100 /index.html
}

# Java

jre=$answers/jre
# An interpreted method has no name, and a short run would leave most of them interpreted.
java_options=(-Xmx64m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xcomp -XX:-Inline -XX:CompileCommand=quiet
	'-XX:CompileCommand=compileonly,Indexer::*' '-XX:CompileCommand=compileonly,Shop::*')

# build_java CLASS: the guest takes too long to copy a whole JDK, so the programs share a small one.
build_java() {
	if [ ! -e "$jre/lib/server/classes.jsa" ]; then
		rm -rf "$jre"
		jlink --add-modules java.base,jdk.jcmd --output "$jre"
		# in_memory takes the libraries only of what is executable.
		chmod +x "$jre/lib/server/libjvm.so"
		"$jre/bin/java" -Xshare:dump >/dev/null
	fi
	javac -Xlint -Werror -d . "$src/$1.java"
}

use_java() {
	in_memory "$jre" /etc/passwd /etc/nsswitch.conf
	in_memory "$jre/bin/java" "$jre/lib/server/libjvm.so"
	PATH=$jre/bin:$PATH
	export CLASSPATH=$dir
	# Once before, so that the guest knows the host's directories.
	java -Xmx64m -XX:+UseSerialGC --version >/dev/null
}

# record_shop MILLISECONDS MILLISECONDS PERIOD REQUEST...
record_shop() {
	use_java
	start java "${java_options[@]}" -Djava.net.preferIPv4Stack=true -XX:+PreserveFramePointer Shop "$port" "$1" "$2"
	warm_up "${@:3}"
	jcmd "$pid" Compiler.perfmap
	record_load 4000 "${@:3}"
}

# record_indexer OPTION...
record_indexer() {
	use_java
	export JAVA_TOOL_OPTIONS="${java_options[*]} $*"
	record_job java Indexer "$(scaled "$CAUSE" 200)" "$(scaled "$DECOY" 30)"
}

# Python

# build_python MODULE: -X perf needs 3.12, which Debian 12 lacks.
build_python() {
	local python

	for python in "${PYTHON:-/usr/bin/python3}" ''; do
		! "$python" -c 'import sys; sys.activate_stack_trampoline' 2>/dev/null || break
	done
	if [ -z "$python" ]; then
		[ -z "${PYTHON:-}" ] || die "give PYTHON= a Python of 3.12 or later, or leave it out."
		python=$(from_conda python-3.12 python=3.12)/python3
	fi
	pyflakes3 "$src"/{"$1",copy_python}.py
	cp "$src/$1.py" .
	PYTHONPATH=. "$python" -B "$src/copy_python.py" python "$1"
}

use_python() {
	in_memory "$dir/python/bin/python3"
	export PATH=$dir/python/bin:$PATH PYTHONHOME=$dir/python
}

# start_store ROWS MILLISECONDS
start_store() {
	use_python
	start python3 -X perf "$dir/store.py" "$port" "$upstream_port" "$@"
}

# record_importer PYTHON...
record_importer() {
	use_python
	record_job "$@" "$dir/importer.py" "$(scaled "$CAUSE" 300000)" "$(scaled "$DECOY" 50)"
}

# Node

build_node() {
	compile load.c
	node --check "$src/gateway.js"
	cp "$src/gateway.js" .
}

# start_gateway ROUNDS MILLISECONDS
start_gateway() {
	tools_in_memory node
	# Or V8 collects all garbage some seconds after the start, which would be a second cause.
	start node --no-memory-reducer --perf-basic-prof --interpreted-frames-native-stack \
		"$dir/gateway.js" "$port" "$upstream_port" "$@"
}

# Go

# build_go NAME
build_go() {
	[ -z "$(gofmt -l "$src/$1.go")" ] || die "run gofmt -w $src/$1.go."
	CGO_ENABLED=0 go vet "$src/$1.go"
	CGO_ENABLED=0 go build -o "$1" "$src/$1.go"
}
