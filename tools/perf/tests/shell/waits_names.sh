#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perf waits: the program's own function, in real recordings (exclusive)

# shellcheck source=lib/stacks.sh
. "$(dirname "$0")/lib/stacks.sh"
# shellcheck source=lib/waits.sh
. "$(dirname "$0")/lib/waits.sh"

after_case() {
	grep -s '^/tmp/perf-[0-9]*\.map$' "$dir/out" | xargs -r rm -f || true
}

# name_generated NAME: what the recorded program's perf map calls its code
name_generated() {
	sed -i -E "s|^([^ ]+ [^ ]+) .*|\1 $1|" "$(grep -m 1 '^/tmp/perf-' "$dir/out")"
}

# The generated code calls inner(), which sleeps.
test_perf_map() {
	compile plain
	waits_record -- "$programs/plain" generated

	name_generated py::fetch:/srv/shop/app.py
	answer report --all
	expect "the user's function" "$(named_first 'inner|fetch \(app.py\)')" "fetch (app.py)"
	fold_chains report --under fetch
	expect_at_least "its full name" "$(blamed 'waiter ~ /;py::fetch:.srv.shop.app.py;/')" 1

	name_generated py::fetch:/usr/lib/python3.12/queue.py
	answer report --all
	expect "beneath the standard library" "$(named_first 'inner|fetch')" inner
}

run_cases "$@"
