#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
# usage: read_exports.py json|gecko|pprof FILE
# Print a line "EVENT WEIGHT ;frame;...; MORE" for each sample, with the innermost
# frame first. Fail if the file breaks a rule of its format.

import gzip
import json
import sys


def show(event, weight, frames, *more):
    print(event, round(weight), ";" + ";".join(frames) + ";", *more)


def read_json(data):
    for sample in json.loads(data)["samples"]:
        assert {"timestamp", "pid", "tid", "comm"} <= sample.keys()
        show(sample["event"], sample["period"],
             [frame.get("symbol", "?") for frame in sample["callchain"]])


def read_gecko(data):
    """The Firefox Profiler takes each sample for one interval."""
    profile = json.loads(data)
    for thread in profile["threads"]:
        times = [sample[1] for sample in thread["samples"]["data"]]
        assert times == sorted(times) and all(t < 1e12 for t in times)
        counts = {}
        for stack, *_ in thread["samples"]["data"]:
            counts[stack] = counts.get(stack, 0) + 1
        for stack, count in counts.items():
            frames = []
            while stack is not None:
                stack, frame = thread["stackTable"]["data"][stack]
                frames.append(thread["stringTable"][thread["frameTable"]["data"][frame][0]])
            show(thread["name"].replace(" ", ""), count * profile["meta"]["interval"] * 1e6,
                 [frame.split()[0] for frame in frames])


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def varints(data):
    at = 0
    while at < len(data):
        value, at = varint(data, at)
        yield value


class Message:
    """A protocol buffer, by the numbers of its fields."""

    def __init__(self, data):
        self.fields = {}
        at = 0
        while at < len(data):
            tag, at = varint(data, at)
            value, at = varint(data, at)
            assert tag & 7 in (0, 2)
            if tag & 7:
                value, at = data[at:at + value], at + value
            self.fields.setdefault(tag >> 3, []).append(value)
        assert at == len(data)

    def __getitem__(self, field):
        return self.fields.get(field, [0])[-1]

    def messages(self, field):
        return [Message(data) for data in self.fields.get(field, [])]

    def by_id(self, field):
        found = {message[1]: message for message in self.messages(field)}
        assert 0 not in found and len(found) == len(self.fields.get(field, []))
        return found


def read_pprof(data):
    """The numbers are those of profile.proto in pprof's source."""
    profile = Message(gzip.decompress(data))
    text = [string.decode("utf-8") for string in profile.fields[6]]
    assert text[0] == ""
    types = profile.messages(1)
    mappings, locations, functions = (profile.by_id(field) for field in (3, 4, 5))

    print("# types", *(f"{text[t[1]]}/{text[t[2]]}" for t in types))
    print("# default", text[profile[14]])
    print("# duration", profile[10])
    for comment in profile.fields.get(13, []):
        print("# comment", text[comment])
    for mapping in profile.messages(3):
        print("# mapping", text[mapping[5]], text[mapping[6]])

    for location in locations.values():
        if location[2]:
            assert mappings[location[2]][2] <= location[3] < mappings[location[2]][3]
        lines = [(functions[line[1]], line[2]) for line in location.messages(4)]
        location.names = [text[function[2]] for function, _ in lines] or ["?"]
        print("# location", *(f"{text[f[2]]} {text[f[4]]}:{line}" for f, line in lines))

    for sample in profile.messages(2):
        values = list(varints(sample[2]))
        assert len(values) == len(types)
        frames = [name for id in varints(sample[1]) for name in locations[id].names]
        labels = [f"{text[l[1]]}={text[l[2]] or l[3]}" for l in sample.messages(3)]
        for kind, value in zip(types, values):
            if value:
                show(text[kind[1]], value, frames, *labels)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    with open(sys.argv[2], "rb") as file:
        {"json": read_json, "gecko": read_gecko, "pprof": read_pprof}[sys.argv[1]](file.read())
