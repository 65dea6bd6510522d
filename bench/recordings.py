# SPDX-License-Identifier: GPL-2.0
"""On the host: take figures from the files that "stacks" and "reading" recorded.

usage: recordings.py PERF DIRECTORY RUNS
"""
import os
import re
import subprocess
import sys
import time
from pathlib import Path

# Where the stack of a process or a thread begins. Debian's programs have no symbol for main.
OUTERMOST = re.compile(r" (__libc_start_main|_start|_dl_start\w*|start_thread|(__GI_)?_*clone3?)\b")


def figure(title: str, variant: str, value: float) -> None:
    print(f"{title}\t{variant}\t{value}", flush=True)


def sample_bytes(perf: str, file: Path) -> int:
    """The size of the file without its header and the features at its end."""
    header = subprocess.check_output([perf, "report", "--header-only", "-i", file], text=True)
    return int(re.findall(r"data size +: (\d+)", header)[0])


def stacks(perf: str, file: Path) -> None:
    _, program, mode, compress, _ = file.name.split(" ")
    # Compression does not change the stacks, and unwinding them is slow.
    fields = ["-G", "-F", "tid"] if compress else ["--no-inline", "--max-stack", "8000", "-F", "tid,ip,sym"]
    text = subprocess.check_output([perf, "script", "-i", file, *fields], text=True,
                                   stderr=subprocess.DEVNULL)
    samples = text.strip().split("\n" if compress else "\n\n")

    figure(f"{program}: bytes a sample{' with -z' * bool(compress)}", mode,
           sample_bytes(perf, file) / len(samples))
    if not compress:
        whole = sum(bool(OUTERMOST.search(sample)) for sample in samples)
        figure(f"{program}: whole stacks, %", mode, 100 * whole / len(samples))


def anonymous_kb(pid: int) -> int:
    """perf maps the file, so its resident size would only tell how large that is."""
    return int(next(iter(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())), 0))


def reading(perf: str, file: Path) -> None:
    _, samples, kind, variant = file.stem.split(" ")
    command = [perf, "report", "--stdio", "--no-inline", "-i", str(file)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as report:
        peak = 0
        while not (ended := os.wait4(report.pid, os.WNOHANG))[0]:
            peak = max(peak, anonymous_kb(report.pid))
            time.sleep(0.01)

    _, status, usage = ended
    if status:
        sys.exit(f"error: {' '.join(command)} failed.")
    figure(f"perf report of {samples} {kind} samples, s", variant, usage.ru_utime + usage.ru_stime)
    figure(f"perf report of {samples} {kind} samples, peak MB", variant, peak / 1000)


def main(perf: str, directory: str, runs: str) -> None:
    files = sorted(Path(directory).glob("*.data"), key=lambda file: file.stat().st_mtime_ns)
    for file in files:
        if file.name.startswith("stacks"):
            stacks(perf, file)
    for _ in range(int(runs)):
        for file in files:
            if file.name.startswith("reading"):
                reading(perf, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
