# SPDX-License-Identifier: GPL-2.0

.PHONY: all demo install deb apply mail test test-quick test-debug test-builds test-regressions
.PHONY: test-slow test-stock test-arm64 test-machines test-programs test-answers test-runtimes test-viewers test-release lint bench refresh check-series clean help
.NOTPARALLEL:

all:		## build the patched kernel, perf and the kselftests
	@scripts/build patched perf selftests

demo:		## show what sets the time of a parallel build, on the patched kernel
	@scripts/demo

install:	## install perf alone under PREFIX= (~/.local)
	@scripts/install

deb:		## package the kernel and perf for Debian; KCONFIG= is the kernel's configuration
	@scripts/deb

apply:		## put the series on a new branch of the git tree KDIR=
	@scripts/apply-to

mail:		## write the postings, and send nothing; see docs/submitting.md
	@scripts/mail

test:		## lint, then run the tests in the guest; T=NAME[:CASE] runs one, T=list names them
	@scripts/test $(T)

test-quick:	## the main cases of each feature, and the lint of the patches that have changed
	@scripts/test quick

test-debug:	## the tests on a kernel with KASAN, lockdep and more, with longer stress and fuzzing
	@KERNEL=debug PERF_TEST_SECONDS=60 PERF_TEST_INPUTS=50000 PERF_TEST_KILLS=10 \
		PERF_TEST_THREADS=500 FUZZ_INPUTS=1000000 scripts/test $(T)

test-slow:	## the long repeats that "test" leaves out, and the mails of the whole series
	@scripts/test slow

test-stock:	## the main tests on unpatched Linux 7.3.8, which takes a second build of the kernel
	@KERNEL=stock scripts/test $(T)

test-machines:	## the main tests with 16 CPUs, nohz_full, PREEMPT_RT and no preemption; MACHINE= runs one
	@scripts/test $(if $(MACHINE),,machines) $(T)

test-arm64:	## cross-build for arm64, and run the kselftests and the main tests there, with a PMU
	@MACHINE=arm64 scripts/test $(T)

test-builds:	## build each patch on its prerequisites, and the series for other configurations; takes TOPIC=
	@scripts/build-series

test-regressions:	## the base's own tests, on the base and on each pair of kernel and perf
	@tests/regressions $(T)

test-programs:	## perf waits on make and on PostgreSQL; T=CASE runs one
	@tests/programs $(T)

test-answers:	## score perf waits on programs whose answer is known; T=NAME... runs some
	@tests/answers/run $(T)

test-runtimes:	## compare our stacks with those of each Python, Java and Go; T=NAME... runs some
	@tests/runtimes/run $(T)

test-viewers:	## read our files with hotspot, pprof, speedscope, Chrome and samply; T=CASE runs one
	@tests/viewers $(T)

test-release:	## try the packages, the installation, the manual's pages and a fresh clone
	@tests/release $(T)

lint:		## only the static checks of "test"
	@scripts/test lint

bench:		## measure ours beside the base and the peers; B=NAME runs one benchmark
	@scripts/bench $(B)

refresh:	## write edits and build/linux's commits to patches/; PATCH= names the patch to amend
	@scripts/refresh

check-series:	## fail if patches/, the top-level files and build/linux disagree
	@scripts/check-series

clean:		## remove what was compiled; keep build/linux and build/out
	rm -rf build/bin build/logs build/obj

help:		## this list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18
	@echo
	@echo "KERNEL_SRC=PATH builds on your own Linux 7.3 tarball or git tree."
	@echo "KERNEL_MIRROR=URL takes the place of https://cdn.kernel.org/pub/linux/kernel."
	@echo "CACHE=DIR moves the downloads and shared builds from ~/.cache/perf-waits."
