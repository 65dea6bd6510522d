# SPDX-License-Identifier: GPL-2.0
# Requests queue for a threading.Lock that a background thread holds across a call to a service.
# The decoy is a thread that waits longer for another service, and holds no lock.
# shellcheck shell=bash disable=SC2034,SC2154 source-path=SCRIPTDIR

# shellcheck source=lib.bash
. "$src/lib.bash"

kind=server
cause=(check_token rotate_keys)
decoy='ship_audit_log|auditd|\b7002\b'
build() { build_load; build_services keyvault auditd; build_debian_python tokens; }

run() {
	start_upstream keyvault "$upstream_port" "$(scaled "$CAUSE" 150)"
	start_upstream auditd 7002 "$(scaled "$DECOY" 600)"
	start_python tokens "$upstream_port" 7002
	record_load 3000 25 alice 25 bob 25 carol
}
