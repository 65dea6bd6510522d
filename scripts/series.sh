# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What apply, refresh and check-series share.
#
# The series exists three times: as patches/, as commits in build/linux and, for
# the files it creates, at the top level. $synced remembers them as they last
# agreed, which is how we tell new work from a stale copy.

. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

synced=$linux/.git/synced
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

lgit() { plain_git -C "$linux" "$@"; }

# The files at the top level that belong in the kernel tree.
top_files() {
	find "$top"/{arch,include,kernel,lib,tools,Documentation}/ -type f \
		! -name '*~' ! -name '.*.sw?' ! -name '*.pyc' 2>/dev/null | cut -c "$((${#top} + 2))-" | sort || true
}

# A header's copy under tools/include is in its patch only.
created_files() {
	cat /dev/null "$top"/patches/*/*.patch |
		awk '/^diff --git / { file = substr($4, 3) }
		     /^new file mode / && file !~ "^tools/include/" { print file }' | sort -u
}

patches_sum() { (cd "$top" && sha256sum /dev/null patches/*/*.patch | sha256sum); }
patches_changed() { [ "$(patches_sum)" != "$(cat "$synced/patches")" ]; }
commits_changed() { [ "$(lgit rev-parse HEAD)" != "$(cat "$synced/head")" ]; }
uncommitted_files() { lgit status --porcelain --no-renames --untracked-files=all | cut -c 4- | sort; }

same_file() {
	[ ! -e "$1" ] && [ ! -e "$2" ] && return
	cmp -s "$1" "$2" && [[ (-x $1 && -x $2) || (! -x $1 && ! -x $2) ]]
}

copy_file() {
	same_file "$1" "$2" && return
	mkdir -p "$(dirname "$2")"
	cp --preserve=mode "$1" "$2"
}

# Record that build/linux's commits are what patches/ holds.
mark_synced() {
	local file

	rm -rf "$synced/files"
	mkdir -p "$synced/files"
	for file in $(created_files); do
		copy_file "$linux/$file" "$synced/files/$file"
	done
	lgit rev-parse HEAD >"$synced/head"
	patches_sum >"$synced/patches"
}

# A second work tree at COMMIT with next to nothing checked out. History is
# rewritten there, so that a conflict leaves build/linux alone and a success
# does not touch the times of its files.
scratch_tree() {
	lgit worktree prune
	lgit worktree add -q --detach --no-checkout "$tmp/scratch" "$1"
	sgit sparse-checkout set --cone
	sgit reset -q --hard
}
sgit() { plain_git -C "$tmp/scratch" "$@"; }

# export_patches COMMIT DIR: a commit's Topic: trailer names its directory, and
# one without a trailer stays in the directory of the commit before it.
export_patches() {
	local commit trailer topic='' nr=0 file

	mkdir -p "$2"
	while read -r commit trailer; do
		if [ -n "$trailer" ] && [ "$trailer" != "$topic" ]; then
			[[ $trailer =~ ^[0-9][a-z]{0,2}-[a-z0-9-]+$ && $trailer > $topic ]] ||
				die "commit $commit: \"Topic: $trailer\" is not like 2b-name or 5-name, or is out of order."
			topic=$trailer nr=0
		fi
		[ -n "$topic" ] || die "commit $commit in build/linux needs a trailer like \"Topic: 2b-name\"."
		nr=$((nr + 1))
		file=$(lgit format-patch -1 "$commit" -o "$2/$topic" --start-number "$nr" --no-numbered \
			--zero-commit --no-signature --no-renames --abbrev=12 --diff-algorithm=histogram)
		sed -i '1,/^---$/{/^Topic: /d}' "$file"
	done < <(lgit log --reverse --format='%h %(trailers:key=Topic,valueonly,separator=%x2c)' "base..$1")
}

# export_tree ROOT COMMIT: its files in ROOT/linux, without git. Those that are right already keep their times.
export_tree() {
	mkdir -p "$1/linux"
	GIT_INDEX_FILE=$1/index lgit --work-tree="$1/linux" read-tree --reset -u "$2"
}

# What is installed is built apart from what is tested, and from patches/ exactly.
release=$build/obj/release
export_release() {
	"$top/scripts/apply"
	"$top/scripts/check-series"
	lock "$release"
	step export "Checking out the series" "It takes 2 GB of disk." export_tree "$release" HEAD
}

check_tree() {
	[[ -e $1/.git && -e $1/Kbuild ]] || die "KDIR=$1 is not the top of a git tree of the kernel."
}

# take_identity TREE: commit as the user would there
take_identity() {
	local ident

	ident=$(git -C "$1" -c user.useConfigOnly=true var GIT_COMMITTER_IDENT 2>/dev/null) ||
		die "git does not know who you are. Set user.name and user.email with git config."
	GIT_COMMITTER_NAME=${ident%% <*} GIT_COMMITTER_EMAIL=${ident#*<}
	export GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL=${GIT_COMMITTER_EMAIL%%>*}
	export GIT_AUTHOR_NAME=$GIT_COMMITTER_NAME GIT_AUTHOR_EMAIL=$GIT_COMMITTER_EMAIL
}

# scratch_clone TREE COMMIT: unlike a work tree, it writes nothing to TREE
scratch_clone() {
	git clone -q --shared --no-checkout "$1" "$tmp/clone" 2>/dev/null
	cgit sparse-checkout set --cone
	cgit checkout -q --detach "$(git -C "$1" rev-parse "$2")"
}
cgit() { GIT_CONFIG_GLOBAL=/dev/null git -C "$tmp/clone" "$@"; }

apply_in_clone() {
	local patch

	for patch; do
		cgit am -q --3way "$patch" >"$tmp/log" 2>&1 && continue
		grep -E '^(CONFLICT|error)' "$tmp/log" >&2 || true
		die "${patch#"$top"/} does not apply, so nothing was changed." \
			"See \"A new base\" in docs/hacking.md, or add the prerequisite that it lacks."
	done
}
