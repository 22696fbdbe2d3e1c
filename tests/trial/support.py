"""`edge hil` as an engineer runs it: in a process of its own, on files."""

import json
import subprocess
from xml.etree import ElementTree

from hil.processes import EDGE

# A busy machine must not look like a lost device.
SITE = """
[site]
cycle_s = 0.1
grid.meter = "meter"
devices.meter = { kind = "meter", timeout_s = 5, settle_s = 0.2 }

[site.devices.battery]
kind = "battery"
min_kw = -100
max_kw = 100
capacity_kwh = 200
ramp_kw_per_s = 1000
safe_curve = [[0, 1.0], [0.3, 0.0]]
timeout_s = 5
settle_s = 0.3
"""
ORDER = """
[[timeline]]
name = "plan"
do = "order"
values.battery.p_kw = [40]
"""
REACHES_40 = """
[[expect]]
says = "It follows the plan"
signal = "battery.p_kw"
near = 40
within = 0.5
ever = true
"""


def scenario(folder, *parts, end_s=4, name="trial", site=SITE):
    path = folder / f"{name}.toml"
    path.write_text(f'title = "A trial"\nend_s = {json.dumps(end_s)}\n{site}{"".join(parts)}')
    return path


def event(do, **keys):
    return f'\n[[timeline]]\ndo = "{do}"\n' + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in keys.items()
    )


def expect(signal, **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f'\n[[expect]]\nsays = "As wanted"\nsignal = "{signal}"\n{lines}'


class Run:
    def __init__(self, out, command, *arguments):
        self.out = out
        self.process = subprocess.Popen(
            [*EDGE, "hil", command, *map(str, arguments), "--out", str(out), "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def read_until(self, text):
        """Returns the line of progress that holds it."""
        return next(line for line in self.process.stderr if text in line)

    def finish(self):
        stdout, self.progress = self.process.communicate(timeout=600)
        assert "Traceback" not in self.progress, self.progress
        self.status, self.scenarios = self.process.returncode, json.loads(stdout)["scenarios"]
        self.first = self.scenarios[0]
        self.junit = ElementTree.parse(self.out / "junit.xml").getroot()
        return self

    def assert_passed(self):
        assert [each["verdict"] for each in self.scenarios] == ["PASS"] * len(self.scenarios), self.progress
        assert self.status == 0
