# SPDX-License-Identifier: GPL-2.0
"""Checks tokens against a key ring. Arguments: port, and the ports of the vault and of the audit log."""
import socket
import socketserver
import sys
import threading
import time

ring_lock = threading.Lock()
ring = []


def call(port, path):
    with socket.create_connection(("127.0.0.1", port)) as service:
        service.sendall(b"GET %s HTTP/1.1\r\n\r\n" % path)
        return service.recv(4096)


def rotate_keys(port):
    while True:
        with ring_lock:
            ring[:] = call(port, b"/keys").split()
        time.sleep(0.11)


def ship_audit_log(port):
    while True:
        call(port, b"/audit")


def check_token(token):
    with ring_lock:
        return token in ring


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(b"%d done\n" % check_token(line.strip()))


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


def main():
    port, vault, audit = map(int, sys.argv[1:])
    threading.Thread(target=rotate_keys, args=(vault,), daemon=True).start()
    threading.Thread(target=ship_audit_log, args=(audit,), daemon=True).start()
    with Server(("127.0.0.1", port), Handler) as server:
        server.serve_forever()


if __name__ == "__main__":
    main()
