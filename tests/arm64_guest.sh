#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The arm64 guest is the machine that its tests are meant for.

# shellcheck source=../tools/perf/tests/shell/lib/cases.sh
. "$(dirname "$0")/../tools/perf/tests/shell/lib/cases.sh"

# Without that, user_data_nmi would pass on ordinary interrupts.
test_pmu_interrupts_are_nmis() {
	dmesg | grep 'PMU driver.*using NMIs' || fail "the PMU's driver does not use NMIs"
}

run_cases "$@"
