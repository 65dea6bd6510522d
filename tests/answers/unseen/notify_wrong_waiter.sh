# SPDX-License-Identifier: GPL-2.0
# Two kinds of waiter share a condition variable, so notify_one() misses the worker, which finds each
# task only when its timed wait ends. The decoy is the housekeeper that gets the wake-ups instead.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('next_task')
decoy='expire_results|compact_history'

build() { compile taskqueue.cc; }

run() {
	in_memory "$dir/taskqueue"
	record_job taskqueue
}
