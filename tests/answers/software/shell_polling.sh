# SPDX-License-Identifier: GPL-2.0
# A script polls for the file that a background job leaves. The decoy is a second loop of sleeps.
. "$src/lib.bash"
kind=job
cause=(take-snapshot)
decoy=heartbeat

build() {
	script take-snapshot <<-'EOF'
	sleep "$SNAPSHOT_SECONDS"
	: >finished
	EOF
	script heartbeat <<-'EOF'
	until [ -e finished ]; do sleep "$BEAT_SECONDS"; done
	EOF
	script backup <<-'EOF'
	heartbeat &
	take-snapshot &
	until [ -e finished ]; do sleep 0.1; done
	wait
	EOF
}

run() { SNAPSHOT_SECONDS=$(seconds "$CAUSE" 4000) BEAT_SECONDS=$(seconds "$DECOY" 140) record_job backup; }
