# SPDX-License-Identifier: GPL-2.0
# Each git commit waits for its pre-commit hook, where scan-secrets asks a service about every file
# in turn. The decoy is notify-ci, which the post-commit hook leaves behind, and which waits longer.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('scan-secrets|pre-commit|scand')
decoy='notify-ci|post-commit|buildbot'

build() {
	compile_as scand remote.c
	compile_as scan-secrets call.c
	cp scand buildbot
	cp scan-secrets notify-ci
	mkdir -p template/hooks
	script template/hooks/pre-commit <<-'EOF'
	git diff --cached --name-only | while read -r _; do
		scan-secrets 7001 || exit
	done
	EOF
	script template/hooks/post-commit <<-'EOF'
	notify-ci 7002 >/dev/null 2>&1 &
	EOF
	script bump-versions <<-'EOF'
	set -e
	for version in 1 2 3; do
		for package in api cli core web; do
			echo $version >$package.version
		done
		git add .
		git commit -q -m "Release $version"
	done
	EOF
}

run() {
	tools_in_memory git
	# The hooks would find git among its helpers, which are not in memory.
	export HOME=$PWD GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 GIT_EXEC_PATH=$dir
	git init -q -b main --template "$dir/template" project
	cd project || return
	git config user.name Release
	git config user.email release@example.org
	git config maintenance.auto false
	start_remote scand 7001 "$(scaled "$CAUSE" 90000)"
	start_remote buildbot 7002 "$(scaled "$DECOY" 1500000)"
	record_job bump-versions
}
