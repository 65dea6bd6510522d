# SPDX-License-Identifier: GPL-2.0
"""Sum the costs in the output of hotspot's parser. Prints: event, function, nanoseconds."""
import collections
import struct
import sys

LOCATION, SYMBOL, STRING, ATTRIBUTES, SAMPLE = 3, 4, 5, 11, 13


def events(data):
    """After a magic and a version, each event has its size, and then its type."""
    assert data.startswith(b"QPERFSTREAM\0")
    at = 16
    while at < len(data):
        size, = struct.unpack_from("<I", data, at)
        yield data[at + 4], data[at + 5:at + 4 + size]
        at += 4 + size


def main():
    strings, parents, symbols, attributes = {}, {}, {}, {}
    costs = collections.Counter()

    for kind, body in events(sys.stdin.buffer.read()):
        key = int.from_bytes(body[:4], "big")
        if kind == STRING:
            strings[key] = body[8:].decode(errors="replace")
        elif kind == LOCATION:
            parents[key], = struct.unpack_from(">i", body, 28)
        elif kind == SYMBOL:
            symbols[key], = struct.unpack_from(">i", body, 4)
        elif kind == ATTRIBUTES:
            attributes[key], = struct.unpack_from(">i", body, 16)
        elif kind == SAMPLE:
            nr, = struct.unpack_from(">I", body, 20)
            functions = set()
            for frame in struct.unpack_from(f">{nr}i", body, 24):
                while frame >= 0:
                    functions.add(strings.get(symbols.get(frame)))
                    frame = parents[frame]
            for event, cost in struct.iter_unpack(">iQ", body[29 + 4 * nr:]):
                for function in functions:
                    costs[strings[attributes[event]], function] += cost

    for (event, function), cost in costs.items():
        print(event, function, cost)


main()
