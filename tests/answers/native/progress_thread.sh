# SPDX-License-Identifier: GPL-2.0
# The main thread computes. The decoy is a progress meter, which it joins at the end.
kind=job
cause=(encode_frame)
decoy=show_progress
build() { compile encode.c; }
run() { record_job encode; }
