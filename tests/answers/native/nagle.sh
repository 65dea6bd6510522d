# SPDX-License-Identifier: GPL-2.0
# A header and its body are written apart, so the body waits for a delayed ACK.
# The decoy is a thread whose period is as long as that delay.
kind=job
cause=('Nagle|TCP_NODELAY')
decoy=renew_lease
build() { compile uploader.c; }
run() { record_job uploader; }
