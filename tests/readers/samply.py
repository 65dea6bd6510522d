# SPDX-License-Identifier: GPL-2.0
"""usage: samply.py PROFILE PROGRAM

Sum the weights in a profile that samply has written, which has addresses and no names.
Prints: function of PROGRAM, nanoseconds.
"""
import bisect
import collections
import json
import os
import subprocess
import sys


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        profile = json.load(file)
    table = subprocess.check_output(["nm", "-n", "--defined-only", sys.argv[2]], text=True)
    symbols = [(int(line.split()[0], 16), line.split()[2]) for line in table.splitlines()]
    sums = collections.Counter()

    for thread in profile["threads"]:
        stacks, frames = thread["stackTable"], thread["frameTable"]
        for stack, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"]):
            functions = set()
            while stack is not None:
                frame, stack = stacks["frame"][stack], stacks["prefix"][stack]
                resource = thread["funcTable"]["resource"][frames["func"][frame]]
                lib = profile["libs"][thread["resourceTable"]["lib"][resource]]
                if resource >= 0 and lib["name"] == os.path.basename(sys.argv[2]):
                    after = bisect.bisect(symbols, (frames["address"][frame] + 1,))
                    functions.add(symbols[after - 1][1])
            for function in functions:
                sums[function] += weight * profile["meta"]["interval"] * 1e6

    for function, ns in sums.items():
        print(function, round(ns))


main()
