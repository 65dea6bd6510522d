# SPDX-License-Identifier: GPL-2.0
"""usage: profile.py PERF DIRECTORY LOAD

Name the counts that bench/profile has left in the directory, and print what report.py reads.
"""
import re
import subprocess
import sys
from bisect import bisect
from collections import Counter
from pathlib import Path

# The parts of the count, by the marks that end them.
BARE, START, RECORDED, STOP = 1, 4, 5, 7
SHOWN = 25


def symbols(perf: str, directory: Path) -> list[tuple[int, str]]:
    """The functions of the kernel and of perf, by address. perf's libraries are taken whole."""
    table = [(0, "other programs:")]
    for line in (directory / "kallsyms").read_text().splitlines():
        start, _, name = line.split()[:3]
        program = re.fullmatch(r"bpf_prog_[0-9a-f]{16}_(.*)", name)
        table.append((int(start, 16), f"BPF: {program[1]}" if program else f"kernel: {name}"))

    for line in (directory / "maps").read_text().splitlines():
        span, modes, offset, _, _, *path = line.split()
        if "x" not in modes or not path:
            continue
        low, high = (int(address, 16) for address in span.split("-"))
        table += [(low, f"perf: {Path(path[0]).name}"), (high, "other programs:")]
        if Path(path[0]).name == "perf":
            listing = subprocess.check_output(["nm", perf], text=True)
            for start, name in re.findall(r"^(\w+) [tTW] (\S+)", listing, re.M):
                address = low - int(offset, 16) + int(start, 16)
                if low <= address < high:
                    table.append((address, f"perf: {name}"))
    return sorted(table)


def read_part(table: list[tuple[int, str]], path: Path) -> Counter[str]:
    starts = [start for start, _ in table]
    counts: Counter[str] = Counter()
    for line in path.read_text().splitlines():
        address, instructions = line.split()
        counts[table[bisect(starts, int(address, 16)) - 1][1]] += int(instructions)
    return counts


def show(title: str, counts: Counter[str]) -> None:
    groups: Counter[str] = Counter()
    for name, instructions in counts.items():
        groups["all of " + name.split(":")[0]] += instructions
    for name, instructions in [("all", counts.total()), *groups.most_common(), *counts.most_common(SHOWN)]:
        print(f"{title}, millions of instructions\t{name}\t{instructions / 1e6:.3f}")


def main(perf: str, directory: Path, load: str) -> None:
    table = symbols(perf, directory)
    parts = {part: read_part(table, directory / f"counts.{part}") for part in (BARE, START, RECORDED, STOP)}
    parts[RECORDED].subtract(parts[BARE])
    show(f"Added to {load}", parts[RECORDED])
    show(f"Before {load} starts", parts[START])
    show(f"After {load} has ended", parts[STOP])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
