# SPDX-License-Identifier: GPL-2.0
# A step waits in flock for a background step. The decoy is another one, which holds another lock.
. "$src/lib.bash"
kind=job
cause=(reindex)
decoy='warm-cache|cache\.lock'

build() {
	script reindex <<<"sleep \$REINDEX_SECONDS"
	script warm-cache <<<"sleep \$WARM_SECONDS"
	script migrate <<<'sleep 0.2'
	script deploy <<-'EOF'
	flock db.lock reindex &
	flock cache.lock warm-cache &
	sleep 0.1
	flock db.lock migrate
	EOF
}

run() {
	tools_in_memory flock
	REINDEX_SECONDS=$(seconds "$CAUSE" 2000) WARM_SECONDS=$(seconds "$DECOY" 2100) record_job deploy
}
