# SPDX-License-Identifier: GPL-2.0
# Under make -j8 the tests run one at a time, as a recipe calls plain make, which gets no job slots.
# The decoy is pull-image, the longest single step, which runs beside them and ends first.
# shellcheck shell=bash disable=SC2034,SC2154

# shellcheck source=lib.bash
. "$top/tests/answers/unseen/lib.bash"

kind=job
cause=('api-test|staging|\b7001\b|make( -[a-z]+)* -C tests')
decoy='pull-image|registry|\b7002\b'

build() {
	compile_as staging remote.c
	compile_as api-test call.c
	cp staging registry
	cp api-test pull-image
	mkdir -p project/tests
	cat >project/Makefile <<-'EOF'
	release: image check ; echo ready >$@
	image: ; pull-image 7002
	check: ; make -C tests
	EOF
	cat >project/tests/Makefile <<-'EOF'
	suites := login search cart checkout refund invoice export admin
	all: $(suites)
	$(suites): ; api-test 7001
	EOF
}

run() {
	tools_in_memory make
	cp -r "$dir/project/." .
	make -r -n >/dev/null
	start_remote staging 7001 "$(scaled "$CAUSE" 350000)"
	start_remote registry 7002 "$(scaled "$DECOY" 1100000)"
	PATH=$dir:$PATH record_job make -r -s -j8
}
