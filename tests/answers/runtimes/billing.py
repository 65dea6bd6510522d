# SPDX-License-Identifier: GPL-2.0
"""Totals the usage of each shard in a pool. Arguments: the ports of the archive and of the replica."""
import multiprocessing
import multiprocessing.pool
import multiprocessing.popen_fork
import multiprocessing.queues
import multiprocessing.synchronize
import socket
import sys

ARCHIVED = {1}


def recall_pages(port, shard):
    total = 0
    with socket.create_connection(("127.0.0.1", port)) as archive:
        for page in range(10):
            archive.sendall(b"GET /%d/%d HTTP/1.1\r\n\r\n" % (shard, page))
            total += len(archive.recv(4096))
    return total


def query_replica(port, shard):
    with socket.create_connection(("127.0.0.1", port)) as replica:
        replica.sendall(b"GET /%d HTTP/1.1\r\n\r\n" % shard)
        return len(replica.recv(4096))


def total_shard(shard):
    archive, replica = map(int, sys.argv[1:])
    return recall_pages(archive, shard) if shard in ARCHIVED else query_replica(replica, shard)


def main():
    with multiprocessing.get_context("fork").Pool(4) as pool:
        print(sum(pool.map(total_shard, range(17), chunksize=1)))


if __name__ == "__main__":
    main()
