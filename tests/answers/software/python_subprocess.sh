# SPDX-License-Identifier: GPL-2.0
# subprocess.run() polls for a slow command. The decoy is a thread that renews a lease.
. "$src/lib.bash"
kind=job
cause=(sign-packages)
decoy=renew_lease

build() {
	build_python release
	script sign-packages <<<"sleep \$1"
}

run() {
	use_python
	record_job python3 -X perf "$dir/release.py" "$(seconds "$CAUSE" 3000)" "$(seconds "$DECOY" 200)"
}
