# SPDX-License-Identifier: GPL-2.0
# For the native servers.

# start COMMAND...: run it in the background until it is ready, and set $pid.
start() {
	rm -f ready
	"$@" &
	pid=$!
	wait_until test -e ready
}

# serve COMMAND CONNECTIONS REQUESTS PAUSE_US: record a server on port 7000 under that load.
serve() {
	start "$1" 7000
	record_server "$pid" client 7000 "${@:2}"
}

cgroup=/sys/fs/cgroup/app

# limit_cpu QUOTA_US REST_US: the rest of each period is the cause.
limit_cpu() {
	mkdir $cgroup
	echo "$1 $(($1 + $2 * CAUSE / 100))" >$cgroup/cpu.max
}

remove_cgroup() {
	echo 1 >$cgroup/cgroup.kill
	wait_until rmdir $cgroup
}
