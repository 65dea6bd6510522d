# SPDX-License-Identifier: GPL-2.0
# A make in the background signs its modules one by one. The decoy is tail, which follows the log
# until make is gone, and is all that the script waits for.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('sign-module|signerd')
decoy='\<tail\>'

build() {
	compile_as signerd remote.c
	compile_as sign-module call.c
	printf '%s\n' 'all: net.sig disk.sig video.sig sound.sig' '%.sig:' \
		$'\tsign-module 7001' >modules.mk
	script ci-build <<-'EOF'
	: >build.log
	make -r -f "$1" >>build.log 2>&1 &
	tail -f -s "$2" --pid $! build.log
	EOF
}

run() {
	tools_in_memory make tail
	start_remote signerd 7001 "$(scaled "$CAUSE" 330000)"
	PATH=$dir:$PATH record_job ci-build "$dir/modules.mk" "$(seconds "$DECOY" 40)"
}
