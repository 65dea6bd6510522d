# SPDX-License-Identifier: GPL-2.0
# The middle stage of a pipeline computes. The decoy is the first stage, which sleeps but keeps ahead.
kind=job
cause=(denoise_clip)
decoy=download_clips
build() { compile transcode.c; }
run() { record_job transcode; }
