"""Drives a real headless Chromium through its debugging pipe."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
import unittest

from tests import network
from tests.support import PATIENCE_S, clean_environment

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"),
)


class Browser:
    def __init__(self):
        if not CHROMIUM:
            raise unittest.SkipTest("there is no Chromium; `make deps-viewers` installs it")
        self.profile = tempfile.mkdtemp(prefix="vlmtrace-test-")
        pipes = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        self.child = subprocess.Popen(
            [
                *network.loopback_only(),
                *pipes,
                CHROMIUM,
                *FLAGS,
                f"--user-data-dir={self.profile}",
            ],
            env=clean_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.pending, self.events, self.count, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self.child.stdin.close()
        self.child.wait(PATIENCE_S)
        self.child.stdout.close()
        shutil.rmtree(self.profile, ignore_errors=True)  # its helpers may still be writing

    def _receive(self):
        while b"\0" not in self.pending:
            is_ready = select.select([self.child.stdout], [], [], PATIENCE_S)[0]
            more = is_ready and os.read(self.child.stdout.fileno(), 1 << 20)
            if not more:
                raise RuntimeError("Chromium does not answer")
            self.pending += more
        message, _, self.pending = self.pending.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **parameters):
        self.count += 1
        request = {"id": self.count, "method": method, "params": parameters, **self.session}
        data = memoryview(json.dumps(request).encode() + b"\0")
        while data:
            data = data[self.child.stdin.write(data) :]
        while (message := self._receive()).get("id") != self.count:
            pass
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url, width=1280, scheme="light"):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self._receive()
        self.value("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def value(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["exceptionDetails"])
        return answer["result"].get("value")

    def text(self, selector="main"):
        return self.value(f"document.querySelector({selector!r}).innerText")

    def drag(self, selector, start=0.5, end=None):
        """With the mouse, between shares of the element's width. With no `end`, it is a click."""
        box = self.value(
            f"(node => (node.scrollIntoView({{block: 'center'}}), node.getBoundingClientRect()))"
            f"(document.querySelector({selector!r})).toJSON()"
        )
        end = start if end is None else end
        steps = [("Moved", start), ("Pressed", start), ("Moved", end), ("Released", end)]
        for kind, share in steps:
            place = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
            self.call(
                "Input.dispatchMouseEvent",
                type=f"mouse{kind}",
                button="left",
                clickCount=1,
                **place,
            )

    @property
    def complaints(self):
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [
            event for kind in (*kinds, "Page.javascriptDialogOpening") for event in self.seen(kind)
        ]

    @property
    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]

    def screenshot(self, path, height=None):
        width, whole = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))
