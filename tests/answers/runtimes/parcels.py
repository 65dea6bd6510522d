# SPDX-License-Identifier: GPL-2.0
"""An asyncio server. Arguments: port, and the ports of the services for postcodes and for tariffs."""
import asyncio
import socket
import sys

booked = []


def verify_address(port):
    with socket.create_connection(("127.0.0.1", port), timeout=10) as service:
        service.sendall(b"GET /postcode HTTP/1.1\r\n\r\n")
        return b"200" in service.recv(4096)


async def book_parcel(port):
    if verify_address(port):
        booked.append(len(booked))


async def follow_tariffs(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while True:
        writer.write(b"GET /tariffs HTTP/1.1\r\n\r\n")
        await reader.readuntil(b"done\n")


async def main():
    port, postcodes, tariffs = map(int, sys.argv[1:])

    async def converse(reader, writer):
        async for line in reader:
            if line.startswith(b"book"):
                await book_parcel(postcodes)
            writer.write(b"%d done\n" % len(booked))
            await writer.drain()
        writer.close()

    async with await asyncio.start_server(converse, "127.0.0.1", port) as server:
        await asyncio.gather(server.serve_forever(), follow_tariffs(tariffs))


if __name__ == "__main__":
    asyncio.run(main())
