# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
# Paths and helpers for every script that runs on the host.

set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C
# Our own make's flags and variables must not reach kbuild.
unset MAKEFLAGS MFLAGS MAKELEVEL

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$top/build
linux=$build/linux
logs=$build/logs
# Laid out like $build, for what is cross-built.
arm64=$build/obj/arm64
cache=$(realpath -m "${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/perf-waits}")
PATH=$cache/bin:$PATH:/usr/sbin:/sbin

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }

# In the kernel's log, these lines begin a warning, an oops or a report of lockdep or a sanitizer.
kernel_report='^\[[ 0-9.]+\] +(WARNING:|BUG:|Oops|kernel BUG|Kernel panic|UBSAN:|INFO:.*(stall|blocked|lock))'

kernels=(patched stock debug server debian-6.1 debian-6.12 debian-6.12-rt)

# check_kernel OPTION NAME
check_kernel() { [[ " ${kernels[*]} " == *" $2 "* ]] || die "$1 takes one of: ${kernels[*]}."; }

# /dev/kvm can exist where no KVM guest boots.
has_kvm() { [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; }

# lock DIR: one writer at a time, until this shell exits.
lock() {
	local fd

	mkdir -p "$1"
	exec {fd}<"$1"
	flock -n "$fd" && return
	say "Waiting for another build in $1"
	flock "$fd"
}

# step LOG TITLE REMEDY COMMAND...: run COMMAND into a log, with signs of life.
step() {
	local log=$logs/$1.log title=$2 remedy=$3 start=$SECONDS ticker status

	shift 3
	mkdir -p "$logs"
	say "==> $title"
	(
		while { sleep 30 && kill -0 $$; } 2>/dev/null; do
			say "    $((SECONDS - start))s: $(tail -n 1 "$log" | cut -c 1-70)"
		done
	) >/dev/null &
	ticker=$!
	# Not under "if" or "||", which would turn errexit off inside COMMAND.
	set +e
	(set -e; "$@") >"$log" 2>&1 </dev/null
	status=$?
	set -e
	pkill -PIPE -P "$ticker" 2>/dev/null || true
	kill "$ticker" 2>/dev/null || true
	wait "$ticker" 2>/dev/null || true
	[ "$status" = 0 ] && return
	tail -n 25 "$log" >&2
	die "$title failed. The log is $log. $remedy"
}

# Copy standard input, and end with the totals of its lines "PASS name" and "FAIL name".
count_results() {
	awk '{ print; fflush() } /^PASS / { passed++ } /^FAIL / { failed++ }
		END { print passed + 0 " passed, " failed + 0 " failed"; exit failed || !passed }'
}

# debian_mirror OPTION...: the first of apt's sources whose signed Release says that it is Debian's
# main archive. A suite's name proves nothing, and the security archive has another label.
debian_mirror() {
	# shellcheck disable=SC2016
	apt-get "$@" indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Trusted: yes' |
		awk '!/^cdrom:/ && !seen++'
}

# private_apt STATE TYPE SUITES TOOL ARGS...: run apt-get or apt-cache on the "deb" or "deb-src"
# packages of some Debian suites. It uses the machine's mirror and none of its state.
private_apt() {
	local state=$1 type=$2 suites=$3 tool=$4 mirror suite
	local own_lists=(-o Dir::State::Lists="$state/host" -o Dir::Cache="$state/host")

	shift 4
	mkdir -p "$state"/{lists,host}/partial
	mirror=$(debian_mirror)
	# The machine may have no lists yet, and only root can fetch those.
	[ -n "$mirror" ] || mirror=$(debian_mirror "${own_lists[@]}")
	if [ -z "$mirror" ]; then
		apt-get "${own_lists[@]}" update >&2 || true
		mirror=$(debian_mirror "${own_lists[@]}")
	fi
	[ -n "$mirror" ] || die "none of apt's sources is Debian's archive, or it cannot be reached. Add a mirror of it."
	for suite in $suites; do
		echo "$type [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >"$state/sources.list"
	"$tool" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" \
		-o Acquire::Retries=3 "$@"
}

# debian_apt TOOL ARGS...: for the source packages of newer suites.
debian_apt() { private_apt "$cache/apt" deb-src "trixie-backports sid" "$@"; }

# Git without personal settings, so that everyone gets the same bytes. Patches
# record their author only, and the committer is never seen.
plain_git() {
	GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 \
	GIT_COMMITTER_NAME=perf-waits GIT_COMMITTER_EMAIL='' git -c gc.auto=0 "$@"
}

toolchain=(CC="ccache gcc")

# cached_make ROOT ARGS...: ROOT holds linux/ and obj/. ccache sees only paths
# relative to it, so the stock build and every checkout share their objects.
cached_make() {
	CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$1 CCACHE_MAXSIZE=10G CCACHE_IGNOREOPTIONS='-Wp,-MT,*' \
		make -j"$(nproc)" "${toolchain[@]}" "${@:2}"
}

# kbuild ROOT FLAVOUR ARGS...
kbuild() {
	local obj=$1/obj/$2

	CCACHE_DEPEND=1 cached_make "$1" -C "$1/linux" O="$obj" LOCALVERSION="-$2" \
		KCPPFLAGS="-fdebug-prefix-map=$obj=." "${@:3}"
}

perf_options=(BUILD_BPF_SKEL=1 NO_JEVENTS=1 NO_LIBLLVM=1 NO_RUST=1 NO_JVMTI=1 NO_SHELLCHECK=1)

find_clang() { command -v clang-19 || command -v clang; }

# make_perf ROOT ARGS...
make_perf() {
	mkdir -p "$1/obj/perf"
	cached_make "$1" -C "$1/linux/tools/perf" O="$1/obj/perf" CLANG="$(find_clang)" \
		PYTHON="$(PATH=/usr/bin:$PATH command -v python3)" EXTRA_CFLAGS="-fdebug-prefix-map=$1=." "${@:2}"
}

# perf's build drops a feature with no more than a warning.
check_perf() {
	local feature

	for feature in bpf_skeletons libdw-dwarf-unwind libtraceevent zstd; do
		"$1" check feature "$feature" || die "perf was built without $feature: a library is missing."
	done
}

# from_conda NAME PACKAGE: install it into the cache, and print the directory of its programs.
from_conda() {
	local prefix=$cache/runtimes/$1

	if [ ! -e "$prefix/bin" ]; then
		type -P micromamba >/dev/null || die "install micromamba, which fetches $1 from conda-forge."
		micromamba create -q -y -p "$prefix" -c conda-forge "$2" >&2
	fi
	echo "$prefix/bin"
}
