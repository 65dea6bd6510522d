# SPDX-License-Identifier: GPL-2.0
"""usage: feedreader.py PORT FEED_PORT TRACE_PORT"""
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

# asyncio does without ssl, which would load libraries of the host.
sys.modules["ssl"] = None
asyncio = import_module("asyncio")


def dial(port):
    peer = socket.socket()
    peer.connect(("127.0.0.1", port))
    return peer


def download_feed(peer):
    peer.sendall(b"x")
    return peer.recv(1)


def load_session():
    return sum(range(500))


def send_traces(peer):
    while True:
        peer.sendall(b"x")
        if not peer.recv(1):
            return


async def refresh(peer):
    while await asyncio.to_thread(download_feed, peer):
        pass


async def handle_client(reader, writer):
    while await reader.read(1):
        await asyncio.to_thread(load_session)
        writer.write(b"x")
    writer.close()


async def main(port, feed_port, trace_port):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    threading.Thread(target=send_traces, args=(dial(trace_port),), daemon=True).start()
    listener = socket.create_server(("127.0.0.1", port))
    async with await asyncio.start_server(handle_client, sock=listener):
        await asyncio.gather(*(refresh(dial(feed_port)) for _ in range(2)))


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
