# SPDX-License-Identifier: GPL-2.0
"""usage: page.py use|idle|large|picture PAGE [PICTURE]

Open a page of perf waits in Chromium, and work it through the DevTools protocol. "use" takes the
page of "perf test -w three_parts". "large" puts 100,000 chains into it. "idle" takes that of
a shell that runs "sleep 2".
"""

import base64
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time

ROW = 18
HOSTILE = '</script><img src="x" onerror="document.title = 1">'


class Browser:
    def __init__(self, profile):
        commands, self.output = os.pipe()
        replies, theirs = os.pipe()
        self.process = subprocess.Popen(
            ["bash", "-c", f'exec chromium "$@" 3<&{commands} 4>&{theirs}', "-", "--headless",
             "--remote-debugging-pipe", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-gpu",
             "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
             f"--user-data-dir={profile}", *["--no-sandbox"] * (os.getuid() == 0)],
            pass_fds=(commands, theirs), stderr=subprocess.DEVNULL)
        os.close(theirs)
        self.replies, self.unread, self.events, self.session = replies, b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Runtime", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1200, height=900,
                  deviceScaleFactor=1, mobile=False)

    def read(self):
        while b"\0" not in self.unread:
            self.unread += os.read(self.replies, 1 << 20) or sys.exit("Chromium has gone")
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        os.write(self.output, json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self.read()):
            self.events.append(reply)
        return reply["result"]

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                         awaitPromise=True)["result"].get("value")

    def open(self, path):
        """Returns the seconds until it has been painted."""
        start = time.monotonic()
        self.events = []
        self.call("Page.navigate", url=f"file://{os.path.abspath(path)}")
        while not self.seen("Page.loadEventFired"):
            self.events.append(self.read())
        self.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return time.monotonic() - start

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def text(self, name):
        return self.value(f"document.getElementById('{name}').textContent")

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key * (len(key) == 1))

    def mouse(self, share, row, *actions):
        left, top, width = self.value(
            "{ const graph = document.getElementById('graph'); graph.scrollIntoView(false);"
            "const at = graph.getBoundingClientRect(); [at.left, at.top, at.width] }")
        for action in actions:
            self.call("Input.dispatchMouseEvent", type=action, x=left + share * width,
                      y=top + (row + 0.5) * ROW, button="left", clickCount=1)

    def name_at(self, share, row):
        self.mouse(share, row, "mouseMoved")
        return re.match(r".*?%: (.*) \(", self.text("status"))[1]

    def check_quiet(self):
        """Nothing else was asked for, and there was no error."""
        assert len(self.seen("Network.requestWillBeSent")) == 1, self.events
        assert not self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded"), self.events


def milliseconds(text):
    number, unit = re.match(r"([\d.]+) (\w+)", text).groups()
    return float(number) * {"s": 1000, "ms": 1, "us": 0.001}[unit]


def expect_near(what, text, wanted):
    print(f"{what}: {text}, against {wanted} ms")
    assert abs(milliseconds(text) / wanted - 1) < 0.1


def use(browser, page):
    browser.open(page)
    assert "one_long_wait" in browser.text("headline")
    expect_near("the whole", browser.text("status"), 2700)

    for name, wanted in ("one_long_wait", 2000), ("MANY_short", 200), ("spin_on_cpu", 500):
        browser.press("Escape", "/", *name)
        expect_near(f"a search for {name}", browser.text("found"), wanted)

    # A zoom makes one box of its row as wide as the graph.
    browser.press("Escape")
    row = next(row for row in range(20) if browser.name_at(0.5, row) == "one_long_wait")
    assert browser.name_at(0.97, row) == "spin_on_cpu"
    browser.mouse(0.97, row, "mousePressed", "mouseReleased")
    assert browser.name_at(0.5, row) == "spin_on_cpu"

    browser.press("Escape", *["ArrowDown"] * row)
    expect_near("the widest by keyboard", browser.text("status"), 2000)
    browser.press("ArrowLeft", "Enter")
    assert browser.name_at(0.5, row) == "many_short_waits"

    browser.press("Escape", "/", *"spin_on", "Enter")
    assert browser.name_at(0.5, row) == "spin_on_cpu"
    browser.check_quiet()


def idle(browser, page):
    browser.open(page)
    expect_near("without the idle waits", browser.text("status"), 2000)
    browser.press("i")
    expect_near("with the shell's wait for its child", browser.text("status"), 4000)
    browser.check_quiet()


def large(browser, page):
    """Each chain has 40 frames, and shares a random number of them with the one before."""
    random.seed(1)
    names = [HOSTILE, ""] + [text for i in range(20000) for text in (f"function_{i}(int)", "")]
    lines = [[1000000, 1, 0, 0, 0]]
    for i in range(1, 100000):
        common = 0 if i == 1 else min(random.randrange(25, 40), random.randrange(2, 4000))
        lines.append([10, random.randrange(1, 10), 0, common,
                      *(random.randrange(1, 20000) for _ in range(40 - common))])

    with open(page) as file:
        before, text, after = re.split(r'(?s)(?<=application/json">)(.*?)(?=</script>)', file.read())
    data = {**json.loads(text), "names": names, "towers": [{"title": "all", "per": 1, "lines": lines}]}
    with open("large.html", "w") as file:
        file.write(before + json.dumps(data).replace("<", "\\u003c") + after)

    print(f"100,000 chains open in {browser.open('large.html'):.2f} s")
    expect_near("their time", browser.text("status"), 2)
    assert browser.name_at(0.25, 1) == HOSTILE
    assert browser.value("[document.title, document.images.length]") == ["perf waits", 0]
    browser.check_quiet()


def picture(browser, page):
    browser.open(page)
    with open(sys.argv[3], "wb") as file:
        file.write(base64.b64decode(browser.call("Page.captureScreenshot")["data"]))


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
    chromium = Browser(directory)
    try:
        job = {"use": use, "idle": idle, "large": large, "picture": picture}[sys.argv[1]]
        job(chromium, sys.argv[2])
    finally:
        chromium.process.terminate()
        chromium.process.wait()
