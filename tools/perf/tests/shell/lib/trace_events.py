#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Check a file of the Trace Event format, and print its slices and arrows.

A line has, between tabs: track, category, name, start, length and arguments. Times are in
nanoseconds. An arrow has its name for a category, and the track that it goes to for a name.
"""
import bisect
import collections
import json
import sys


def check_nesting(slices):
    """Viewers drop a slice that overlaps another in part. Return the outermost ones."""
    outermost, ends = [], []
    for start, end in sorted(slices, key=lambda s: (s[0], -s[1])):
        while ends and ends[-1] <= start:
            ends.pop()
        if not ends:
            outermost.append((start, end))
        elif end > ends[-1]:
            sys.exit(f"the slice at {start} overlaps another")
        ends.append(end)
    return outermost


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        events = json.load(file)["traceEvents"]

    names, arrows = {}, collections.defaultdict(dict)
    tracks = collections.defaultdict(list)
    for event in events:
        event["track"] = event["pid"], event["tid"]
        if event["ph"] == "M" and event["name"] == "thread_name":
            names[event["track"]] = event["args"]["name"]
        elif event["ph"] == "X":
            tracks[event["track"]].append((event["ts"], event["ts"] + event["dur"]))
        elif event["ph"] in "sf":
            arrows[event["id"]][event["ph"]] = event

    def show(event, category, name):
        print(names.get(event["track"], ""), category, name, round(event["ts"] * 1000),
              round(event.get("dur", 0) * 1000), json.dumps(event.get("args")), sep="\t")

    for event in events:
        if event["ph"] == "X":
            show(event, event["cat"], event["name"])

    outermost = {track: check_nesting(slices) for track, slices in tracks.items()}
    for arrow in arrows.values():
        for end in arrow["s"], arrow["f"]:
            slices = outermost.get(end["track"], [])
            after = bisect.bisect(slices, (end["ts"], float("inf")))
            if not after or slices[after - 1][1] < end["ts"]:
                sys.exit(f"arrow {end['id']} has no slice at its end '{end['ph']}'")
        show(arrow["s"], arrow["s"]["name"], names.get(arrow["f"]["track"], ""))


if __name__ == "__main__":
    main()
