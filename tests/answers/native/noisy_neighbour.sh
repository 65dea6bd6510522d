# SPDX-License-Identifier: GPL-2.0
# A process that is not recorded takes the CPU from a job. The decoy is a periodic sleeper.
. "$src/lib.sh"
kind=job
cause=('(waiting|waited|waits?) for (a|the) CPU' 'backup|(another|other) process')
decoy='watch_config|throttl'
build() { compile digest.c backup.c; }
run() {
	mkfifo begun
	start nice -n -15 backup begun
	NOTIFY=begun record_job digest
}
