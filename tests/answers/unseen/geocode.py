# SPDX-License-Identifier: GPL-2.0
"""usage: geocode.py SECONDS

Look up addresses in a pool, and start no more than one in that time.
"""
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


class TokenBucket:
    def __init__(self, interval):
        self.tokens = threading.Semaphore(1)
        threading.Thread(target=self.refill, args=(interval,), daemon=True).start()

    def refill(self, interval):
        while True:
            time.sleep(interval)
            self.tokens.release()

    def acquire_token(self):
        self.tokens.acquire()


def geocode_address():
    with socket.socket() as service:
        service.connect(("127.0.0.1", 7001))
        service.sendall(b"x")
        return service.recv(1)


def process_row(bucket):
    bucket.acquire_token()
    return geocode_address()


def main():
    bucket = TokenBucket(float(sys.argv[1]))
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(process_row, bucket) for _ in range(24)]:
            assert future.result()


if __name__ == "__main__":
    main()
