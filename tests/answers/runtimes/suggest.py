# SPDX-License-Identifier: GPL-2.0
"""Completes titles. Arguments: port, titles to rank, milliseconds between renewals of a lease."""
import socket
import sys
import threading
import time

WORDS = "harbour", "river", "winter", "garden", "lantern"
best = {}


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left, 1):
        above, row = row, [i]
        for j, b in enumerate(right):
            row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def rank_titles(count):
    while True:
        scores = []
        for number in range(count):
            title = f"{WORDS[number % len(WORDS)]} volume {number}"
            scores.append((edit_distance(title, "the winter garden"), title))
        best.update((title[:3].encode(), title.encode()) for _, title in sorted(scores, reverse=True))
        time.sleep(0.17)


def renew_lease(seconds):
    while True:
        time.sleep(seconds)


def answer_queries(client):
    with client:
        while prefix := client.recv(256):
            client.sendall(best.get(prefix.strip(), b"") + b" done\n")


def main():
    port, titles, renewal = map(int, sys.argv[1:])
    threading.Thread(target=rank_titles, args=(titles,), daemon=True).start()
    threading.Thread(target=renew_lease, args=(renewal / 1000,), daemon=True).start()
    with socket.create_server(("127.0.0.1", port)) as listener:
        while True:
            threading.Thread(target=answer_queries, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    main()
