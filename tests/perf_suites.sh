#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The C suites of "perf test" that the series adds or extends, a verdict for each case.

set -o pipefail

perf test --sequential --verbose "Join deferred user data" "Sample parsing" "Status-only fork" \
	"Lookup mmap thread" "Maps - per process" "Off-CPU sample parsing" \
	"Off-CPU sample budget" "Off-CPU record of misses" "Warnings about unwinding" \
	"Size of the rings" "Waits against exact answers" "Answers of perf waits" \
	"Names in perf waits" "Timeline of perf waits" "Idle waits" "Critical paths" \
	"Names as text" "C names are not demangled" 2>&1 |
	awk -F ' *: ' '
		NF == 3 && $1 ~ /^ *[0-9.]+$/ && $3 !~ /^Running/ {
			gsub(/ /, "_", $2)
			print tolower($2), $3 == "Ok" ? "[Success]" : "[Failed]"
			next
		}
		{ print }'
