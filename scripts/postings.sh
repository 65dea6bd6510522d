# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What mail and build-series share: choosing postings, and applying one with
# nothing but its prerequisites.
#
# A posting is a directory patches/<topic number><letter>-<name>. The last line
# of its cover.txt is "Prerequisites: none", or names the postings that it needs.

. "$(dirname "${BASH_SOURCE[0]}")/series.sh"

all_postings() { basename -a "$top"/patches/*/; }

# TOPIC is a topic's number, a posting's number and letter, or a part of a name.
chosen_postings() {
	local wanted=${TOPIC:-} name matches=()

	for name in $(all_postings); do
		if [[ $wanted =~ ^[0-9][a-z]{0,2}$ ]]; then
			[[ $name == "$wanted"* ]] || continue
		else
			[[ $name == *"$wanted"* || ${name:0:1}-${name#*-} == *"$wanted"* ]] || continue
		fi
		matches+=("$name")
	done
	[[ -z $wanted || (${#matches[@]} != 0 && ${matches[0]:0:1} == "${matches[-1]:0:1}") ]] ||
		die "TOPIC=$wanted must match one topic, or one of: $(all_postings | xargs)"
	printf '%s\n' "${matches[@]}"
}

# prerequisites POSTING: with their own prerequisites, in the order of the series
prerequisites() {
	local cover=patches/$1/cover.txt named name

	named=$(sed -n '$s/^Prerequisites: *//p' "$top/$cover")
	[ -n "$named" ] || die "$cover must end with \"Prerequisites: none\", or with those that it has."
	[ "$named" != none ] || return 0
	for name in ${named//,/ }; do
		[[ -d $top/patches/$name && $name < $1 ]] ||
			die "$cover needs $name, which is no earlier posting."
		prerequisites "$name"
		echo "$name"
	done | sort -u
}

# The commit for each run of postings that has been applied, as most begin alike.
declare -A applied

# apply_postings BASE POSTING...: in the clone. The caller defines patches_of POSTING.
apply_postings() {
	local run=$1 commit=$1 name patches

	for name in "${@:2}"; do
		run+=" $name"
		if [ -z "${applied[$run]:-}" ]; then
			cgit checkout -q --detach "$commit"
			mapfile -t patches < <(patches_of "$name")
			apply_in_clone "${patches[@]}"
			applied[$run]=$(cgit rev-parse HEAD)
		fi
		commit=${applied[$run]}
	done
	cgit checkout -q --detach "$commit"
}
