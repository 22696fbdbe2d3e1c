import html
import json
import os
import re
import shutil
import subprocess

import pytest

from hil.report.html import render_html
from tests.report.results import crowded, failed, named_throughout, never_began

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
]

# The report may run no script, so a page around it takes the measurements.
MEASURE = """<script>
const iframes = () => [...document.querySelectorAll("iframe")];
onload = () => document.body.textContent = JSON.stringify(iframes().map(frame => {
  const page = frame.contentDocument, box = selector => page.querySelector(selector).getBoundingClientRect();
  page.querySelectorAll("details").forEach(each => each.open = true);
  const script = page.createElement("script");
  script.textContent = "document.title = 'A script ran'";
  page.body.append(script);
  return {
    title: page.title,
    overflow_px: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    axes: new Set([...page.querySelectorAll(".frame, .bar")].map(each => {
      const {left, right} = each.getBoundingClientRect();
      return `${left} ${right}`;
    })).size,
    trace_share: box(".frame .line").width / box(".frame").width,
    trace_colour: frame.contentWindow.getComputedStyle(page.querySelector(".frame .line")).stroke,
    tick_px: box(".value").height,
  };
}));
</script>"""


@pytest.fixture
def chromium():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser")))
    return next(found, None) or pytest.skip("Chromium is not on PATH")


def test_the_page_fits_a_phone_and_a_desktop_and_runs_no_script(chromium, tmp_path):
    report = html.escape(
        render_html([failed(), crowded(10), named_throughout("电池_" + "W" * 64), never_began()])
    )
    frames = "".join(f'<iframe width="{width_px}" srcdoc="{report}"></iframe>' for width_px in (375, 1280))
    page = tmp_path / "frames.html"
    page.write_text(f'<!DOCTYPE html><meta charset="utf-8">{MEASURE}{frames}', encoding="utf-8")
    flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}", *(["--no-sandbox"] * (os.geteuid() == 0))]
    browser = subprocess.run(
        [chromium, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    )
    measured = re.search(r"<body>(\[.*\])</body>", browser.stdout)
    assert measured, browser.stderr
    phone, desktop = json.loads(measured[1])
    for seen in (phone, desktop):
        assert seen["title"] == "FAIL: gateway test report"
        assert seen["overflow_px"] == 0
        assert seen["axes"] == 1
        assert seen["trace_share"] == pytest.approx(1, abs=0.05)
        assert seen["trace_colour"] != "none"
        assert seen["tick_px"] >= 11
    complaints = [line for line in browser.stderr.splitlines() if ":CONSOLE" in line]
    assert ["inline script" in line for line in complaints] == [True, True], complaints
