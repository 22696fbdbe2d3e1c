"""kill -9 at each state, with the real commands, broker and daemon."""

import os
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from edge.plane import Limit, Plane, State, grant_envelope
from edge.plane.storage.schema import workers
from hil.plant import Battery, Plant
from hil.rig import open_rig
from hil.site_file import write_site
from tests.operating.support import PATIENT_LINK, wait_for

pytestmark = pytest.mark.lasts(50)

SITE = {
    "id": "yard",
    "clock": {"has_rtc": False},
    "devices": {
        "battery": {"kind": "battery", "min_kw": -50, "max_kw": 50, "capacity_kwh": 500, **PATIENT_LINK}
    },
}
VETTING = "RULE_CHECK SIMULATION ENVELOPE_CHECK"
RELEASE = "FRESH_CHECK AUTHORIZED RELEASED"


class Mortal:
    def __init__(self, folder, plane):
        self._folder, self._plane, self.worker = folder, plane, None
        (folder / "states").touch()

    def start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-m", "tests.plane.mortal", "plane", *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"EDGE_PLANE": str(self._folder)},
        )

    def run(self, *arguments):
        assert self.start(*arguments).wait() in (0, -signal.SIGKILL)

    def serve_until(self, is_done):
        def is_served():
            if self.worker is None or self.worker.poll() == -signal.SIGKILL:
                with self._plane._books.database.writing() as db:
                    db.execute(workers.delete())  # or each successor would wait out the dead one's share
                self.worker = self.start("serve")
            time.sleep(0.1)
            return is_done()

        wait_for(is_served, "the plane to get there")

    def propose(self, p_kw, start, step_s):
        rows = [f"{(start + timedelta(seconds=step_s * step)).isoformat()},{p_kw}" for step in range(2)]
        (self._folder / "plan.csv").write_text("\n".join(["start,battery (kW)", *rows]))
        self.run("propose", self._folder / "plan.csv", "--as", "planner")
        return self._plane.proposals()[-1].id

    def take_through(self, proposal_id, states):
        self.serve_until(lambda: len(self._plane.dossier(proposal_id).history) >= len(states.split()))
        assert [each.state for each in self._plane.dossier(proposal_id).history] == states.split()


def test_a_kill_at_each_state_is_resumed(tmp_path, mosquitto):
    battery = Battery()
    with open_rig(tmp_path, SITE, Plant({"battery": battery})) as rig:
        rig.broker.start()
        rig.daemon.start()
        rig.signers.permit.save(tmp_path / "permit.key")
        rig.signers.approver.save(tmp_path / "own.key")
        settings = {
            "mqtt": {"url": rig.broker.url},
            "permits": {"lead_s": 7200},
            "freshness": {"silence_s": 120},
        }
        write_site(tmp_path / "plane.toml", settings | {"originators": {"planner": {}}})
        with Plane(tmp_path) as plane:
            mortal = Mortal(tmp_path, plane)
            try:
                plane.add_site(rig.site_path, (rig.daemon.state_dir / "gateway.pub").read_text())
                mortal.serve_until(lambda: plane.site("yard").is_online)
                turn_stale_and_reject(mortal, plane, tmp_path)
                run_and_revoke(mortal, plane, rig, battery)
            finally:
                mortal.worker.kill()
                mortal.worker.wait()
            assert [each.cause for each in plane.notices()] == ["stale", "revoked"]
    assert sorted((tmp_path / "states").read_text().split()) == sorted(State)


def now():
    return datetime.now(UTC).replace(microsecond=0)


def turn_stale_and_reject(mortal, plane, folder):
    later, states = mortal.propose(10, now() + timedelta(hours=1), 60), f"DRAFT {VETTING} PENDING_HUMAN"
    mortal.take_through(later, states)
    mortal.run("approve", later, "--key", folder / "own.key", "--yes")
    mortal.take_through(later, states := f"{states} APPROVED {RELEASE}")
    plane.set_evidence("ledger", "2")
    mortal.take_through(later, states := f"{states} STALE {VETTING} PENDING_HUMAN")
    mortal.run("reject", later, "--reason", "Not now.")
    mortal.take_through(later, f"{states} REJECTED")


def run_and_revoke(mortal, plane, rig, battery):
    limits, states = (
        {"battery": Limit(min_kw=0, max_kw=50)},
        f"DRAFT {VETTING} AUTO_APPROVED {RELEASE} EXECUTING",
    )
    plane.add_envelope(
        grant_envelope("yard", "e", limits, rig.signers.approver, timescales=["INTRADAY"], valid_s=9e3)
    )
    mortal.take_through(running := mortal.propose(20, now(), 900), states)
    wait_for(lambda: battery.p_kw == 20, "the battery to follow")
    plane.revoke(running, actor="dispatcher", reason="Enough.")
    mortal.take_through(running, f"{states} ROLLED_BACK")
    wait_for(lambda: battery.p_kw == 0, "the battery to rest")

    mortal.serve_until(lambda: mortal.worker.poll() is None and plane.site("yard").status["mode"] == "SAFE")
    series = [{"target": "battery", "quantity": "p_kw", "values": [5]}]
    output = {
        "site": "yard",
        "plan": {"start_ms": time.time_ns() // 10**6, "step_ms": 12_000, "series": series},
    }
    call = plane.record_call("optimiser", "1", agent="planner", inputs={}, output=output)
    mortal.take_through(plane.propose("yard", call.id, agent="planner").id, f"{states} COMPLETED")
    assert mortal.worker.wait(60) == -signal.SIGKILL
