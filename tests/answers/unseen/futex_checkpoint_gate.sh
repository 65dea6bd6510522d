# SPDX-License-Identifier: GPL-2.0
# A checkpoint stops new transactions at a hand-made futex gate until the open ones end, and a report
# keeps one open while it sleeps between pages. The decoy is scrub_pages, which sleeps outside any.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=server
cause=('export_report|report_thread')
decoy='scrub_pages'

build() {
	build_client
	compile txstore.c
}

run() {
	start txstore "$port"
	record_server "$pid" client "$port" 4 60 12000
}
