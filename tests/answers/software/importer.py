# SPDX-License-Identifier: GPL-2.0
"""A job with a progress thread. Arguments: records, milliseconds between two updates."""
import os
import sys
import threading
import time


def show_progress(seconds):
    while True:
        time.sleep(seconds)
        print(".", end="", file=sys.stderr, flush=True)


def parse_records(count):
    total = 0
    for number in range(count):
        total += int(f"{number},widget,3".split(",")[0])
    return total


def main():
    threading.Thread(target=show_progress, args=(int(sys.argv[2]) / 1000,), daemon=True).start()
    parse_records(int(sys.argv[1]))
    # With -X perf, Python can crash if a daemon thread wakes while it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main()
