# SPDX-License-Identifier: GPL-2.0
"""usage: stop_and_dump.py PY-SPY COMMAND...

Stop real.py again and again. Each stop is a wait, of which perf takes a sample. While it lasts
py-spy reads the stack, or else faulthandler does so before the next instruction.
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time

STOPS = 400
STOPS_FOR_PY_SPY = 20


def is_stopped(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2].startswith("T")


def by_py_spy(pid):
    """Without lines. In a call that spans several, py-spy's is not the one that Python gives."""
    dump = subprocess.check_output(
        [sys.argv[1], "dump", "--json", "--full-filenames", "--nonblocking", "-p", str(pid)])
    os.kill(pid, signal.SIGCONT)
    return [[f["name"], f["filename"], None] for f in json.loads(dump)[0]["frames"]]


def by_faulthandler(pid, dumps):
    os.kill(pid, signal.SIGUSR1)
    time.sleep(0.01)
    os.kill(pid, signal.SIGCONT)
    text = ""
    while not re.search(r'real.py", line \d+ in <module>\n$|  \.\.\.\n$', text):
        time.sleep(0.01)
        text += dumps.read()
        # It gives up on a frame that is half built.
        if text.endswith("<invalid frame>\n"):
            return None
        os.kill(pid, 0)
    return [[name, file, int(line) if line.isdigit() else 0]
            for file, line, name in re.findall(r'File "(.*)", line (\S+) in (.*)', text)]


def main():
    recorder = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)
    pid = int(recorder.stdout.readline())
    with open("dumps.txt") as dumps, open("own.txt", "w") as own:
        for i in range(STOPS):
            time.sleep(random.uniform(0.01, 0.03))
            os.kill(pid, signal.SIGSTOP)
            while not is_stopped(pid):
                time.sleep(0.001)
            now = time.monotonic_ns()
            frames = by_py_spy(pid) if i < STOPS_FOR_PY_SPY else by_faulthandler(pid, dumps)
            if frames is not None:
                print(json.dumps({"from": now, "to": now, "frames": frames}), file=own)
    os.kill(pid, signal.SIGKILL)
    recorder.wait()


main()
