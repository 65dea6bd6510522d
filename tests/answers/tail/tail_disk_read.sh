# SPDX-License-Identifier: GPL-2.0
# One request in 64 misses the cache and reads the slow disk four times. Every request scales a photo.
. "$src/lib.bash"
kind='tail'
experiment=no
cause=(read_original)
decoy=scale_thumbnail
# The disk is slow by the host's clock.
guest=(--cpus 1)
build() { compile photod.c latency.c; }

run() {
	start photod "$port" /dev/vda
	record_requests 20 3 640 10000
}
