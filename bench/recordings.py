# SPDX-License-Identifier: GPL-2.0
"""On the host: take figures from the files that the guest has recorded.

usage: recordings.py PERF DIRECTORY RUNS

Unpatched perf is PERF-stock.
"""
import os
import re
import subprocess
import sys
import time
from pathlib import Path

# Where the stack of a process or a thread begins. Debian's programs have no symbol for main.
OUTERMOST = re.compile(r" (__libc_start_main|_start|_dl_start\w*|start_thread|(__GI_)?_*clone3?"
                       r"|runtime\.(goexit|mstart|rt0_go))\b")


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


def cost(command: list[str]) -> tuple[float, float]:
    """Its CPU time in seconds, and its peak of anonymous memory in MB."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as report:
        peak = 0
        while not (ended := os.wait4(report.pid, os.WNOHANG))[0]:
            peak = max(peak, anonymous_kb(report.pid))
            time.sleep(0.01)

    _, status, usage = ended
    if status:
        sys.exit(f"error: {' '.join(command)} failed.")
    return usage.ru_utime + usage.ru_stime, peak / 1000


def reading(perf: str, file: Path) -> None:
    _, samples, kind, variant = file.stem.split(" ")
    seconds, peak = cost([perf, "report", "--stdio", "--no-inline", "-i", str(file)])
    figure(f"perf report of {samples} {kind} samples, s", variant, seconds)
    figure(f"perf report of {samples} {kind} samples, peak MB", variant, peak)


def analysis(perf: str, file: Path) -> None:
    samples = subprocess.check_output([perf, "script", "-i", file, "-G", "-F", "tid"]).count(b"\n")
    output = file.with_suffix(".out")
    readers = {
        "report": ["--stdio", "--no-inline"],
        "waits report": [],
        "waits report --html": [str(output)],
        "waits path": [],
        "waits diff": [str(file), str(file)],
        "waits timeline": ["--output=/dev/null"],
        "data convert": ["--to-pprof", str(output)],
        "inject --redact": ["--output", str(output)],
    }
    if "redis" in file.stem:
        readers["waits slow"] = []
    for command, options in readers.items():
        source = [] if command == "waits diff" else ["-i", str(file)]
        seconds, peak = cost([perf, *command.split(), *options, *source])
        output.unlink(missing_ok=True)
        variant = f"perf {command}"
        figure(f"Reading {samples} samples with wakers, s", variant, seconds)
        figure(f"Reading {samples} samples with wakers, peak MB", variant, peak)


def unwinding_time(perf: str, file: Path) -> None:
    """What perf report takes for whole stacks, beyond what it takes for their first frames."""
    samples = subprocess.check_output([perf, "script", "-i", file, "-G", "-F", "tid"]).count(b"\n")
    for variant, program in ("stock", f"{perf}-stock"), ("ours", perf):
        whole, first = (cost([program, "report", "--stdio", "--no-inline", "-g", "none", "-s", "comm",
                              "--max-stack", depth, "-i", str(file)])[0] for depth in ("1000", "1"))
        figure("Unwinding a sample of python3, us", variant, (whole - first) / samples * 1e6)


def unwinding_memory(perf: str, file: Path) -> None:
    for command in ["script"], ["report", "--stdio"]:
        for variant, program in ("stock", f"{perf}-stock"), ("ours", perf):
            seconds, peak = cost([program, *command, "-i", str(file)])
            figure(f"perf {command[0]} of 1,000 processes, s", variant, seconds)
            figure(f"perf {command[0]} of 1,000 processes, peak MB", variant, peak)


def main(perf: str, directory: str, runs: str) -> None:
    files = sorted(Path(directory).glob("*.data"), key=lambda file: file.stat().st_mtime_ns)
    for file in files:
        if file.name.startswith("stacks"):
            stacks(perf, file)
    for _ in range(int(runs)):
        for file in files:
            if file.name.startswith("reading"):
                reading(perf, file)
            elif file.name.startswith("analysis"):
                analysis(perf, file)
            elif file.stem == "unwinding python3":
                unwinding_time(perf, file)
            elif file.stem == "unwinding sleeps":
                unwinding_memory(perf, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
