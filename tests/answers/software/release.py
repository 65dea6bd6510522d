# SPDX-License-Identifier: GPL-2.0
"""A job that runs a command with a time limit. Arguments: seconds for it, and for a lease."""
import subprocess
import sys
import threading


def renew_lease(finished, seconds):
    while not finished.wait(seconds):
        pass


def main():
    finished = threading.Event()
    lease = threading.Thread(target=renew_lease, args=(finished, float(sys.argv[2])))
    lease.start()
    # With a time limit, Python polls for the child's end.
    subprocess.run(["sign-packages", sys.argv[1]], check=True, timeout=60)
    finished.set()
    lease.join()


if __name__ == "__main__":
    main()
