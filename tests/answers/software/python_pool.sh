# SPDX-License-Identifier: GPL-2.0
# One task of a multiprocessing pool outlasts the rest. The decoy is the rest, which take longer in sum.
. "$src/lib.bash"
kind=job
cause=(upload_video)
decoy='upload_thumbnail|_handle_(workers|tasks)'
build() { build_python gallery; }

run() {
	use_python
	record_job python3 -X perf "$dir/gallery.py" "$(scaled "$CAUSE" 4000)" "$(scaled "$DECOY" 300)"
}
