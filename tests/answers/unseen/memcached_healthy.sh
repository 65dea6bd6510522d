# SPDX-License-Identifier: GPL-2.0
# Nothing is slow: memcached answers a light load at once. The decoys are its idle workers, and its
# maintenance threads, which sleep and take the locks of the cache.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=()
experiment=no

# Debian's package is only unpacked, as installing it would start a service.
build() {
	compile_as load ../software/load.c
	type -P memcached >/dev/null && cp "$(type -P memcached)" memcached && return
	apt-get -qq download memcached || die "cannot get memcached. Install it, or run apt-get update."
	dpkg-deb --fsys-tarfile memcached_*.deb | tar -xO ./usr/bin/memcached >memcached
	chmod +x memcached
	rm memcached_*.deb
}

run() {
	local fd

	in_memory "$dir/memcached"
	start memcached -u root -l 127.0.0.1 -p "$port" -U 0 -t 4 -m 16
	exec {fd}<>"/dev/tcp/127.0.0.1/$port"
	printf 'set state 0 0 4\r\ndone\r\n' >&"$fd"
	read -r -u "$fd" _
	exec {fd}>&-
	warm_up 50 'get state'
	record_load 1500 10 'get state' 15 'get state' 25 'get state'
}
