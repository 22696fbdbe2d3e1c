"""Headless Chromium, driven by its DevTools protocol over a pair of pipes."""

import json
import os
import select
import subprocess
from contextlib import contextmanager

from hil.processes import wait_for
from tests.report.test_browser import FLAGS

PHONE_PX, DESKTOP_PX = 360, 1280
_PATIENCE_S = 60
# The page is on loopback, and nothing else may be reached.
_FLAGS = [*FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]


class Browser:
    def __init__(self, process):
        self.events = []
        self._process, self._unread, self._last_id, self._session = process, b"", 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._last_id:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def visit(self, url, language="en-US", width_px=DESKTOP_PX, scheme="light"):
        """As a new visitor. Returns once the page shows a snapshot."""
        self.call("Page.navigate", url="about:blank")
        self.call("Storage.clearDataForOrigin", origin=url.rstrip("/"), storageTypes="local_storage")
        self.call("Emulation.setUserAgentOverride", userAgent="test", acceptLanguage=language)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.resize(width_px)
        self.events.clear()
        self.call("Page.navigate", url=url)
        self.wait_until("document.querySelector('#plot canvas') !== null")

    def resize(self, width_px, height_px=800):
        size = {"width": width_px, "height": height_px, "deviceScaleFactor": 1}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=False)

    def run(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, script):
        return wait_for(lambda: self.run(script), script, _PATIENCE_S)

    def text(self, selector):
        return self.run(f"document.querySelector({selector!r})?.innerText ?? ''").replace("\xa0", " ")

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(each => each.textContent)")

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in self.text(selector), f"{text!r} in {selector}", _PATIENCE_S)

    def choose(self, selector, value):
        self.run(
            f"Object.assign(document.querySelector({selector!r}), {{value: {json.dumps(value)}}})"
            ".dispatchEvent(new Event('change'))"
        )

    def seen(self, method):
        self.run("0")  # to take in what has come
        return [event["params"] for event in self.events if event.get("method") == method]

    def _next_message(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE_S)[0], "Chromium does not answer"
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def open_browser(chromium, folder):
    flags = [*_FLAGS, f"--user-data-dir={folder}", *(["--no-sandbox"] * (os.geteuid() == 0))]
    on_its_descriptors = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*on_its_descriptors, chromium, *flags], **pipes) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
