"""`edge demo` as a user runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from uuid import uuid4

import pytest

from hil import demo
from hil.plant import Battery
from hil.processes import wait_for
from tests.console.support import snapshot

pytestmark = pytest.mark.lasts(110)

ACTS = [
    "plan_tracked",
    "forgery_refused",
    "export_corrected",
    "link_cut_hold",
    "killed_resumed",
    "revoked_safe",
    "dropout_stale",
    "model_in_shadow",
    "strategy_advised",
]
VETTING = ["RULE_CHECK", "SIMULATION", "ENVELOPE_CHECK"]
RELEASE = ["FRESH_CHECK", "AUTHORIZED", "RELEASED", "EXECUTING"]
BY_A_PERSON = ["DRAFT", *VETTING, "PENDING_HUMAN", "APPROVED", *RELEASE, "ROLLED_BACK"]
TURNED_STALE = ["DRAFT", *VETTING, "AUTO_APPROVED", "FRESH_CHECK", "STALE", *VETTING, "PENDING_HUMAN"]


def run_leaving_nothing(command, folder, meanwhile=lambda _process: None, **environment):
    """Returns what it printed as JSON. Whatever it starts inherits a mark, by which stragglers are found."""
    mark = uuid4().hex
    environment = os.environ | environment | {"DEMO_TEST_MARK": mark, "TMPDIR": str(folder)}
    before = set(folder.iterdir())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
        meanwhile(process)
        printed, errors = process.communicate()
    assert process.returncode == 0, errors
    assert [
        path for path in Path("/proc").glob("[0-9]*/environ") if mark.encode() in read_or_nothing(path)
    ] == []
    assert set(folder.iterdir()) == before
    return json.loads(printed)


def read_or_nothing(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


def static_files(root):
    return {path.relative_to(root) for path in (root / "edge/console/static").rglob("*")}


def install(source, target):
    """Builds a wheel from the source and installs it alone. Returns the environment that runs it."""
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, source], check=True
    )
    return {"PYTHONPATH": str(target), "PATH": str(target / "bin")}


def test_the_demo_tells_its_whole_story_on_mosquitto_and_is_kept_until_it_is_ended(mosquitto, tmp_path):
    urls = []

    def watch_then_end(process):
        try:
            lines = (line for line in process.stderr if line.startswith(("Watch it", "The site runs on")))
            urls.extend(re.search(r"http\S+", line)[0] for line in islice(lines, 2))
            assert len(urls) == 2, "the story did not reach its end"
            wait_for(lambda: len(snapshot(urls[0])["chart"]["ahead"]) > 8, "a plan of many steps", 60)
        finally:
            process.terminate()

    command = [sys.executable, "-m", "edge", "demo", "--fast", "--keep", "--json"]
    result = run_leaving_nothing(command, tmp_path, watch_then_end)
    assert urls == [result["console"]] * 2
    assert (result["broker"], result["acts"]) == ("Mosquitto", [{"name": name, "ok": True} for name in ACTS])
    assert result["plans"] == [BY_A_PERSON, BY_A_PERSON, TURNED_STALE, BY_A_PERSON[:-1]]
    assert result["step_us"]["p50"] > 0


def test_an_installed_wheel_runs_the_demo_on_the_embedded_broker(pytestconfig, tmp_path):
    target = tmp_path / "installed"
    environment = install(pytestconfig.rootpath, target)
    result = run_leaving_nothing(["edge", "demo", "--fast", "--json"], tmp_path, **environment)
    assert (result["broker"], result["ok"]) == ("amqtt", True)
    assert list(target.glob("edge/control/__pycache__/*.nbi")), "the checkout ran in the wheel's place"
    assert static_files(target) == static_files(pytestconfig.rootpath)


def test_an_install_from_a_git_url_has_the_files_that_init_needs(pytestconfig, tmp_path):
    if not (shutil.which("git") and (pytestconfig.rootpath / ".git").exists()):
        pytest.skip("this needs git, and a checkout of it")
    target = tmp_path / "installed"
    environment = install(f"git+{pytestconfig.rootpath.as_uri()}", target)
    run_leaving_nothing(["edge", "init", target / "site", "--json"], tmp_path, **environment)
    assert run_leaving_nothing(["edge", "check", target / "site", "--json"], tmp_path, **environment)["ok"]


def test_without_the_plane_extra_the_demo_says_what_to_install():
    script = "import sys; sys.modules['sqlalchemy'] = None; from edge.cli import main; main(['demo'])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr == 'Error: The demo needs sqlalchemy; in a clone, run: pip install ".[demo]"\n'


def test_the_demo_fails_when_an_act_does_not_happen_at_the_devices(mosquitto, monkeypatch):
    monkeypatch.setattr(demo, "Battery", lambda **physics: Battery(limit_kw=0, **physics))
    with demo.open_demo(say=print) as story:
        result = story.tell(pause_s=0)
    assert not result["ok"]
    assert [(act["name"], act["ok"]) for act in result["acts"]] == [("plan_tracked", False)]
