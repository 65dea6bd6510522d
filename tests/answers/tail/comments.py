# SPDX-License-Identifier: GPL-2.0
"""usage: comments.py PORT

Takes comments, with a thread for each connection.
"""
import itertools
import socket
import sys
import threading

RETRAIN_EVERY = 330
posted = itertools.count(1)


def render_markup():
    digest = 0
    for position in range(6000):
        digest = (digest * 31 + position) % 1000003
    return digest


def retrain_filter():
    weight = 0
    for sample in range(200000):
        weight = (weight * 17 + sample) % 999983
    return weight


def check_spam():
    if next(posted) % RETRAIN_EVERY == 0:
        retrain_filter()


def post_comment(connection):
    check_spam()
    render_markup()
    connection.sendall(b"x")


def serve_reader(connection):
    with connection:
        while connection.recv(1):
            post_comment(connection)


def main():
    with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=serve_reader, args=(connection,)).start()


if __name__ == "__main__":
    main()
