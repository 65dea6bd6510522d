# SPDX-License-Identifier: GPL-2.0
# Handlers write their log to a pipe that a slow child reads. The decoy is a long sleeper.
. "$src/lib.sh"
kind=server
cause=(compress_entry)
decoy=renew_certificates
build() { compile gateway.c client.c; }
run() { serve gateway 4 30 0; }
