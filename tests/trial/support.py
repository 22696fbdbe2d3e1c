"""`edge hil` as an engineer runs it: in a process of its own, on files."""

import json
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from edge.site.toml_text import inline
from hil.processes import EDGE
from tests.operating.support import edge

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


def rig_file(folder, **tables):
    path = folder / "rig.toml"
    path.write_text("".join(f"{key} = {inline(value)}\n" for key, value in tables.items()))
    return path


def gateway_hooks(folder, on_its_host=str):
    """For a daemon that the rig knows nothing of. Its host gets a copy of the site's folder."""
    command, site, pid = shlex.join(EDGE), f"{folder}/$EDGE_TRIAL", f"{folder}/daemon.pid"
    return {
        "start": f'cp -rn "$EDGE_SITE" {folder}; {on_its_host(command)} run {site} & echo $! > {pid}',
        "status": f"{command} status {site} --json",
        "kill": f"kill -KILL $(cat {pid})",
        "terminate": f"kill $(cat {pid})",
    }


def not_run(folder, command, path, *arguments):
    """Returns why."""
    result = edge("hil", command, path, "--out", folder, *arguments)
    assert result.exit_code == 1
    assert "0 passed, 0 failed, 1 not run" in result.output
    assert 'type="NOT RUN"' in (folder / "junit.xml").read_text()
    return result.output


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

    def children(self):
        """Their command lines, by process id."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        pids = [int(pid) for task in tasks for pid in (task / "children").read_text().split()]
        return {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in pids}

    def daemon_pid(self):
        return next((pid for pid, command in self.children().items() if "\0edge\0run\0" in command), None)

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
