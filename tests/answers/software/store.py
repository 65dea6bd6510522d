# SPDX-License-Identifier: GPL-2.0
"""A threaded server. Arguments: port, the backend's port, rows in a report, milliseconds for a flush."""
import socket
import socketserver
import sys
import threading
import time


def check_stock(port):
    with socket.create_connection(("127.0.0.1", port), timeout=10) as backend:
        backend.sendall(b"GET /stock HTTP/1.0\r\n\r\n")
        backend.recv(4096)


def render_report(rows):
    return sum(len(f"<td>{row}</td>") for row in range(rows))


def flush_metrics(seconds):
    while True:
        time.sleep(seconds)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            if line.startswith(b"stock"):
                check_stock(self.server.backend)
            elif line.startswith(b"report"):
                render_report(self.server.rows)
            self.wfile.write(b"done\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


def main():
    port, backend, rows, flush = map(int, sys.argv[1:])
    threading.Thread(target=flush_metrics, args=(flush / 1000,), daemon=True).start()
    with Server(("127.0.0.1", port), Handler) as server:
        server.backend, server.rows = backend, rows
        server.serve_forever()


if __name__ == "__main__":
    main()
