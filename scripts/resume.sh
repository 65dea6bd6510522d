# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# Keep a record of what has passed, so that RESUME=1 can leave it out. Source this after lib.sh.

# Call this after scripts/apply. A record holds only for the same sources and PERF_TEST_* settings.
# No test reads docs/, so the results can be written there.
open_record() {
	record=$build/out/passed/$({
		cd "$top" || exit
		find . \( -name .git -o -name __pycache__ -o -path ./build -o -path ./docs \) -prune \
			-o -type f -print0 |
			sort -z | xargs -0 sha256sum
		plain_git -C "$linux" rev-parse 'HEAD^{tree}'
		plain_git -C "$linux" diff HEAD
		env | grep -E '^(PERF_TEST|FUZZ)_' | sort || true
	} | sha256sum | cut -c 1-12)
	[[ -z ${RESUME:-} || -d $record ]] || say "Nothing has passed with these sources yet, so all of it will run."
	mkdir -p "$record"
}

entry() { echo "$record/$(sha256sum <<<"$1" | cut -c 1-16)"; }

# passed_before NAME: if NAME has to run, an earlier pass no longer counts.
passed_before() {
	[[ -n ${RESUME:-} && -e $(entry "$1") ]] && return
	rm -rf "$(entry "$1")"
	return 1
}
