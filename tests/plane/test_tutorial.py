"""docs/tutorial.md: bash runs the page's own blocks, on free ports and with shorter times."""

import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from pytest import approx

from edge.plane import Plane
from hil.processes import EDGE, free_port

pytestmark = pytest.mark.lasts(60)

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
ADDRESS = re.compile(r"127\.0\.0\.1:\d+")
PLAN_KW = [18, 36, -18]
STEP_S = 3
# The approval must come before the start. How long the setting up took shows how busy the machine is.
TIMES = "step=10 start=$(($(date +%s) + 30))", f"step={STEP_S} start=$(($(date +%s) + 8 + SECONDS / 2))"
RAMP_KW_PER_S = 50


class Walkthrough(NamedTuple):
    folder: Path
    printed: str


def run_in_bash(script, folder, environment):
    """It answers `y` once. Whatever it leaves running fails the test, and is ended."""
    log = folder.with_name("printed.txt")
    with log.open("a") as printed:
        bash = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            bash.communicate(b"y\n", timeout=400)  # the kernel may have to be compiled
        assert bash.returncode == 0, log.read_text()
        with pytest.raises(ProcessLookupError):
            os.killpg(bash.pid, 0)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)
        bash.wait()
    return log.read_text()


@pytest.fixture(scope="module")
def walkthrough(tmp_path_factory):
    outside = tmp_path_factory.mktemp("tutorial")
    (folder := outside / "empty").mkdir()
    (outside / "edge").write_text(f'#!/bin/sh\nexec {shlex.join(EDGE)} "$@"\n')
    (outside / "edge").chmod(0o755)
    environment = os.environ | {"PATH": f"{outside}:{os.environ['PATH']}"}
    init, *blocks = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    run_in_bash(init, folder, environment)

    site_path, script = folder / "site" / "site.toml", "".join(blocks)
    free = {each: f"127.0.0.1:{free_port()}" for each in set(ADDRESS.findall(site_path.read_text()))}
    site_path.write_text(ADDRESS.sub(lambda found: free[found[0]], site_path.read_text()))
    script, brokers = ADDRESS.subn(lambda found: free[found[0]], script)
    assert brokers == 1, "the plane would use its default broker, which this test has not started"
    assert TIMES[0] in script
    return Walkthrough(folder, run_in_bash(script.replace(*TIMES), folder, environment))


@pytest.fixture(scope="module")
def dossiers(walkthrough):
    with Plane(walkthrough.folder / "central") as plane:
        return [plane.dossier(each.id) for each in plane.proposals()]


def test_the_battery_follows_both_plans_and_is_left_at_rest(walkthrough):
    log = (walkthrough.folder / "plant.log").read_text()
    shown_kw = [float(kw) for kw in re.findall(r"battery +(-?[\d.]+) ", log)]
    in_order = iter(shown_kw)
    assert all(kw in in_order for kw in [0, *PLAN_KW, -25, 0]), log
    assert (min(shown_kw), max(shown_kw), shown_kw[-1]) == (-25, 36, 0)


def test_a_person_approves_the_first_plan_and_the_envelope_the_second(dossiers):
    vetting = ["DRAFT", "RULE_CHECK", "SIMULATION", "ENVELOPE_CHECK"]
    release = ["FRESH_CHECK", "AUTHORIZED", "RELEASED", "EXECUTING"]
    assert [[step.state for step in each.history] for each in dossiers] == [
        [*vetting, "PENDING_HUMAN", "APPROVED", *release, "COMPLETED"],
        [*vetting, "AUTO_APPROVED", *release, "ROLLED_BACK"],
    ]


def test_the_report_has_the_energy_of_each_step(dossiers):
    (report,) = dossiers[0].reports
    assert report["from_ms"] <= dossiers[0].proposal.payload.start_ms, "the approval came after the start"
    energy = report["energy"]["battery"]
    assert energy["planned_kwh"] == approx([0.015, 0.030, -0.015], abs=1e-4)  # kW times 3 s
    for before_kw, kw, metered_kwh in zip([0, *PLAN_KW], PLAN_KW, energy["metered_kwh"], strict=False):
        # Each change comes late by half its ramp, and by the battery's dead time and lag.
        change_kw = kw - before_kw
        late_s = abs(change_kw) / RAMP_KW_PER_S / 2 + 0.25 + 0.1
        by_hand_kwh = (kw * STEP_S - change_kw * late_s) / 3600
        assert metered_kwh == approx(by_hand_kwh, abs=abs(change_kw) * 0.4 / 3600)


def test_the_report_and_the_journal_verify(walkthrough):
    assert "The signature of site's gateway verifies." in walkthrough.printed
    assert "The gateway of site has signed it" in walkthrough.printed
