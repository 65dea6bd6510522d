# SPDX-License-Identifier: GPL-2.0
# Buffered writes to a slow disk are held back, as too many pages are dirty. The decoy is a periodic thread.
kind=job
cause=('[Dd]irty')
decoy=report_rate
# The disk is slow by the host's clock.
guest=(--cpus 1)
build() { compile imager.c; }

knobs=(/proc/sys/vm/dirty_ratio /sys/block/vda/queue/{max_sectors_kb,nr_requests})

run() {
	mapfile -t before < <(cat "${knobs[@]}")
	echo $((1 << 20)) >/proc/sys/vm/dirty_bytes
	echo 16 >"${knobs[1]}"
	echo 4 >"${knobs[2]}"
	# The last close writes everything out, and that is not to be the job's.
	exec 3>/dev/vda
	record_job imager /dev/vda
}

stop() {
	exec 3>&-
	for i in 0 1 2; do echo "${before[i]}" >"${knobs[i]}"; done
}
