# SPDX-License-Identifier: GPL-2.0
# One goroutine computes while main waits for it. The decoys are a ticker, and the runtime's monitor.
. "$src/lib.bash"
kind=job
cause=(checksumBlocks)
decoy='reportProgress|listBlocks|sysmon'
build() { build_go archiver; }
run() { GOMAXPROCS=4 record_job archiver "$(scaled "$CAUSE" 80)" "$(scaled "$DECOY" 50)"; }
