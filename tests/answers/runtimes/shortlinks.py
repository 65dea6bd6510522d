# SPDX-License-Identifier: GPL-2.0
"""Resolves short links in a pool of threads. Its argument is the port."""
import queue
import socket
import sys
import threading

connections, journal = queue.Queue(), queue.Queue()
stopping = threading.Event()
lock = threading.Lock()
cache = {}


def resolve_link(name):
    with lock:
        if name not in cache:
            cache[name] = b"/pages/" + name
            journal.put(name)
        return cache[name]


def take_connections():
    while True:
        with connections.get() as client:
            while name := client.recv(256):
                client.sendall(resolve_link(name.strip()) + b" done\n")


def drop_expired():
    while not stopping.wait(0.5):
        with lock:
            cache.clear()


def write_journal():
    with open("links.log", "ab", buffering=0) as log:
        while True:
            log.write(journal.get() + b"\n")


def main():
    for target in [take_connections] * 8 + [drop_expired, write_journal]:
        threading.Thread(target=target, daemon=True).start()
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
        while True:
            connections.put(listener.accept()[0])


if __name__ == "__main__":
    main()
