# SPDX-License-Identifier: GPL-2.0
# One download outlasts the rest of a parallel build. The decoy is unit tests, which take longer in sum.
. "$src/lib.bash"
kind=job
cause=("sdk\\.tar|mirror|\\b$upstream_port\\b")
decoy=unit-test

build() {
	build_upstream mirror
	script unit-test <<<"sleep \$1"
	cat >Makefile <<-EOF
	tests := \$(addprefix test-,1 2 3 4 5 6 7 8 9 10 11 12)
	all: sdk.tar \$(tests) ; cp sdk.tar image
	sdk.tar: ; curl -q -s --noproxy '*' -o \$@ http://127.0.0.1:$upstream_port/\$@
	\$(tests): ; unit-test \$(TEST_SECONDS) \$@
	EOF
}

run() {
	tools_in_memory make curl
	cp "$dir/Makefile" .
	start_upstream mirror "$upstream_port" "$(scaled "$CAUSE" 4000)"
	# So that neither program looks for its settings on the host.
	make -r -n >/dev/null
	export GNUTLS_SYSTEM_PRIORITY_FILE=/dev/null OPENSSL_CONF=/dev/null
	TEST_SECONDS=$(seconds "$DECOY" 400) record_job make -r -s -j4
}
