# SPDX-License-Identifier: GPL-2.0
"""usage: compare.py python|openjdk|go PERF

Compare the stacks in perf.data with those that the runtime has written to own.txt. A frame is a
function, the name of its file, and a line. The records are read as perf.data-file-format.txt says.
"""

import json
import os
import re
import struct
import subprocess
import sys

LEAST_SHARE = 99
LEAST_COMPARED = 100
EVENT_UPDATE, FUNCTION, GOROUTINES = 78, 7, 8


def updates(wanted):
    with open("perf.data", "rb") as file:
        data = file.read()
    at, size = struct.unpack_from("2Q", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("IHH", data, at)
        if kind == EVENT_UPDATE and struct.unpack_from("Q", data, at + 8) == (wanted,):
            yield data[at + 24:at + size]
        at += size


def read_functions():
    for body in updates(FUNCTION):
        address, name, file = struct.unpack_from("3Q", body)
        text = body[24:24 + name + file]
        yield address >> 24, (text[:name].decode(), os.path.basename(text[name:].decode()))


functions = dict(read_functions())
script = subprocess.run([sys.argv[2], "script", "-i", "perf.data", "--ns", "--no-inline", "-F",
                         "event,time,ip,sym,wait_length", "--max-stack", "6000"],
                        check=True, text=True, capture_output=True)
samples = script.stdout.split("\n\n")
with open("own.txt") as lines:
    dumps = [json.loads(line) for line in lines]


def named(addresses):
    return [(*functions[a >> 24], a & 0xffffff) for a in addresses if a >> 24 in functions]


def waits(with_frame):
    for text in samples:
        head = re.match(r" *(\d+)\.(\d+): +offcpu-time: +(\d+)", text)
        if head and with_frame in text:
            end = int(head[1] + head[2])
            frames = re.findall(r"^\t *(\w+)", text, re.M)
            yield end - int(head[3]), end, named(int(frame, 16) for frame in frames)


def own_frames(dump):
    return [(name, os.path.basename(file), line) for name, file, line in dump["frames"]]


def python_pairs():
    """The dumps have no classes in their names, and faulthandler's have at most 100 frames."""
    stops = list(waits(""))
    for dump in dumps:
        for start, end, ours in stops:
            if start < dump["from"] < end:
                has_lines = all(line is not None for _, _, line in dump["frames"])
                yield ([(name.rpartition(".")[2], file, line if has_lines else None)
                        for name, file, line in ours][:100],
                       own_frames(dump)[:100])


def java_pairs():
    """Leave out stubs, the classes of lambdas and what is behind a method handle."""
    def shown(frames):
        return [f for f in frames if f[1] and not re.match(r"java\.lang\.invoke\.|.*\$\$Lambda", f[0])]

    pauses = list(waits("SafepointSynchronize::block"))
    for dump in dumps:
        found = [ours for start, _, ours in pauses
                 if dump["from"] < start < dump["to"] and "Real.main" in (f[0] for f in ours)]
        if len(found) == 1:
            yield shown(found[0]), shown(own_frames(dump))


def go_pairs():
    """Go hides most of its runtime. A goroutine does not have the same id in both."""
    def shown(frames):
        return [f for f in frames if not re.match(r"runtime\.|(internal/)?sync\.runtime_", f[0])]

    for dump in dumps:
        stacks = [shown((name, os.path.basename(file), int(line)) for name, file, line in
                        re.findall(r"^(?!created by)(.*)\(.*\)\n\t(.*):(\d+)", text, re.M))
                  for text in dump["dump"].split("\n\n")]
        for body in updates(GOROUTINES):
            _, time, _, _, flags, *frames = struct.unpack(f"{len(body) // 8}Q", body)
            ours = shown(named(frames))
            if dump["from"] < time < dump["to"] and ours and not flags & 1:
                yield ours, max(stacks, key=lambda own: (own == ours, len(set(own) & set(ours))))


def main():
    pairs = list({"python": python_pairs, "openjdk": java_pairs, "go": go_pairs}[sys.argv[1]]())
    differing = [(ours, own) for ours, own in pairs if ours != own]
    cut = sum(map(int, re.findall(r"^unwinding: (\d+) sample", script.stderr, re.M)))
    agreeing = 100 - 100 * len(differing) / max(len(pairs), 1)
    whole = 100 - 100 * cut / len(samples)

    for ours, own in differing[:3]:
        at = next((i for i, (a, b) in enumerate(zip(ours, own)) if a != b), min(len(ours), len(own)))
        print(f"from frame {at}, ours: {ours[at:at + 3]}\n    its own: {own[at:at + 3]}")
    print(f"{agreeing:.1f}% of {len(pairs)} stacks agree, and {whole:.1f}% of {len(samples)} are whole")
    return len(pairs) < LEAST_COMPARED or min(agreeing, whole) < LEAST_SHARE


sys.exit(main())
