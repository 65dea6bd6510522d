# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 source-path=SCRIPTDIR
# For programs that run as they are deployed, with no flag that helps a profiler.

# shellcheck source=../software/lib.bash
. "$src/../software/lib.bash"

build_load() { src=$src/../software compile load.c; }

# build_services NAME...
build_services() { src=$src/../software build_upstream "$@"; }

# build_debian_python MODULE
build_debian_python() {
	pyflakes3 "$src/$1.py"
	cp "$src/$1.py" .
	PYTHONPATH=. /usr/bin/python3 -B -S "$src/../software/copy_python.py" python "$1"
}

# start_python MODULE ARGUMENT...
start_python() {
	use_python
	start python3 "$dir/$1.py" "$port" "${@:2}"
}

# start_java CLASS ARGUMENT...
start_java() {
	use_java
	start java -Xmx64m -Djava.net.preferIPv4Stack=true "$1" "$port" "${@:2}"
}

# build_stripped_go NAME
build_stripped_go() {
	[ -z "$(gofmt -l "$src/$1.go")" ] || die "run gofmt -w $src/$1.go."
	CGO_ENABLED=0 go vet "$src/$1.go"
	CGO_ENABLED=0 go build -ldflags='-s -w' -o "$1" "$src/$1.go"
}
