# SPDX-License-Identifier: GPL-2.0
"""A cache of feature flags. Arguments: its port, and that of the store."""
import logging
import queue
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import QueueHandler, QueueListener

log = logging.getLogger("flagcache")
lock = threading.Lock()
flags = {"checkout": b"x"}


def refresh_flags(port):
    with socket.create_connection(("127.0.0.1", port)) as store:
        while True:
            store.sendall(b"x")
            value = store.recv(1)
            with lock:
                flags["checkout"] = value
            log.info("refreshed")
            time.sleep(0.2)


def get_flag(name):
    with lock:
        return flags[name]


def handle_client(client):
    with client:
        while client.recv(1):
            client.sendall(get_flag("checkout"))
            log.info("served checkout")


def main(port, store):
    records = queue.Queue()
    log.setLevel(logging.INFO)
    log.addHandler(QueueHandler(records))
    QueueListener(records, logging.FileHandler("access.log")).start()
    threading.Thread(target=refresh_flags, args=(store,), daemon=True).start()
    with socket.create_server(("127.0.0.1", port)) as listener, ThreadPoolExecutor(8) as pool:
        while True:
            pool.submit(handle_client, listener.accept()[0])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
