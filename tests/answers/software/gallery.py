# SPDX-License-Identifier: GPL-2.0
"""A pool of processes. Arguments: milliseconds for the one video, and for each thumbnail."""
import multiprocessing
import multiprocessing.pool
import multiprocessing.popen_fork
import multiprocessing.queues
import multiprocessing.synchronize
import sys
import time


def upload_video(seconds):
    time.sleep(seconds)


def upload_thumbnail(seconds):
    time.sleep(seconds)


def main():
    video, thumbnail = (int(word) / 1000 for word in sys.argv[1:])
    with multiprocessing.get_context("fork").Pool(4) as pool:
        results = [pool.apply_async(upload_video, (video,))]
        results += [pool.apply_async(upload_thumbnail, (thumbnail,)) for _ in range(18)]
        for result in results:
            result.get()


if __name__ == "__main__":
    main()
