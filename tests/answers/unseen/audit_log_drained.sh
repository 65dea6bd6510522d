# SPDX-License-Identifier: GPL-2.0
# A sync job looks up its users one by one. The decoy is the audit log's thread, which is nearly
# always busy, but keeps up, and is drained and joined at the end.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('lookup_user|directoryd')
decoy='ship_record|audit_writer|auditd'

build() {
	compile usersync.c
	compile_as directoryd remote.c
	cp directoryd auditd
}

run() {
	start_remote directoryd 7001 "$(scaled "$CAUSE" 40000)"
	start_remote auditd 7002 "$(scaled "$DECOY" 28000)"
	record_job usersync
}
