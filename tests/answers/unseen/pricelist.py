# SPDX-License-Identifier: GPL-2.0
"""Gather a list of products. Arguments: the ports of the services for prices and for reviews."""
import sys

# Both do without ssl, which would load libraries of the host.
sys.modules["ssl"] = None
import asyncio
import http.client

PRODUCTS = range(14)


async def fetch_reviews(connection, product):
    reader, writer = connection
    writer.write(b"GET /reviews/%d HTTP/1.1\r\nHost: reviews\r\n\r\n" % product)
    await reader.readuntil(b"\r\n\r\n")
    reviews = await reader.readline()
    writer.close()
    return reviews


async def fetch_price(port, product):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", f"/price/{product}")
    price = connection.getresponse().read()
    connection.close()
    return price


async def main(prices, reviews):
    pool = [await asyncio.open_connection("127.0.0.1", reviews) for _ in PRODUCTS]
    answers = await asyncio.gather(
        *(fetch_reviews(pool[product], product) for product in PRODUCTS),
        *(fetch_price(prices, product) for product in PRODUCTS),
    )
    print(len(answers), "answers")


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
