# SPDX-License-Identifier: GPL-2.0
"""Keep much of Python's own library busy, until killed. SIGUSR1 writes the stack to dumps.txt."""

import ast
import asyncio
import difflib
import email.parser
import faulthandler
import fractions
import inspect
import io
import os
import pprint
import re
import signal
import tokenize


async def compare(text):
    lines = ast.unparse(ast.parse(text)).splitlines()
    await asyncio.sleep(0)
    return list(difflib.unified_diff(text.splitlines(), lines))


async def work(text):
    await asyncio.gather(compare(text), compare(text))
    pprint.pformat([token[:3] for token in tokenize.generate_tokens(io.StringIO(text).readline)])
    for line in text.splitlines()[:40]:
        re.compile(re.escape(line) + "(a|b)*")
    re.purge()
    email.parser.Parser().parsestr("Subject: x\n\n" + text).as_string()
    sum(fractions.Fraction(1, n) for n in range(1, 300))


def main():
    text = inspect.getsource(fractions)[:20000].rpartition("\n    def ")[0]
    faulthandler.register(signal.SIGUSR1, open("dumps.txt", "w"), all_threads=False)
    print(os.getpid(), flush=True)
    while True:
        asyncio.run(work(text))


main()
