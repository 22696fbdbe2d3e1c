"""An agent, the plane's worker, a broker and the daemon. The judge is the simulated battery."""

import subprocess
import time
from contextlib import contextmanager

import pytest
from pytest import approx

from edge.plane import Limit, Plane, grant_envelope
from hil.plant import Battery, Plant
from hil.processes import EDGE, wait_for
from hil.rig import open_rig
from tests.plane.mcp_client import DEPOT, connected, plan_of

pytestmark = pytest.mark.lasts(10)

_WATCHED_S = 1.0  # many turns of the worker, and of the daemon


@contextmanager
def _worker(folder):
    with subprocess.Popen([*EDGE, "plane", "serve", "--plane", str(folder)]) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture
def live(tmp_path, mosquitto):
    battery = Battery()
    with open_rig(tmp_path, DEPOT, Plant({"battery": battery}, base_load_kw=30)) as rig:
        rig.broker.start()
        rig.signers.permit.save(tmp_path / "permit.key")
        (tmp_path / "plane.toml").write_text(
            f'mqtt.url = "{rig.broker.url}"\n[originators.assistant]\ncalls_per_minute = 10_000\n'
        )
        rig.daemon.start()
        with Plane(tmp_path) as plane:
            plane.add_site(rig.site_path, (rig.daemon.state_dir / "gateway.pub").read_text())
            with _worker(tmp_path), connected(tmp_path, "assistant") as agent:
                wait_for(lambda: plane.site("depot").is_online, "the gateway's status", 30)
                yield agent, plane, battery, rig.signers.approver


def _reaches(battery, power_kw):
    wait_for(lambda: battery.p_kw == approx(power_kw, abs=0.5), f"the battery to give {power_kw} kW")


def _stays_at(battery, power_kw):
    time.sleep(_WATCHED_S)
    assert all(each == approx(power_kw, abs=0.5) for each in (*battery.writes_kw, battery.p_kw))


def test_a_plan_runs_only_after_an_approval_or_inside_an_envelope(live):
    agent, plane, battery, approver = live

    def propose_now(power_kw):
        battery.writes_kw.clear()
        return agent.propose(plan_of(power_kw, in_s=0, step_s=120))

    def explained(proposal):
        return agent.call("explain", proposal_id=proposal["id"])

    # The proposal alone moves nothing, and neither does insisting.
    tried, first = propose_now(25)
    agent.call("propose_plan", site="depot", call_id=tried["cite"], attempt=2, timescale="REALTIME")
    assert first["state"] == "PENDING_HUMAN"
    _stays_at(battery, 0)
    assert plane.dossier(first["id"]).deliveries == []

    plane.approve(plane.approval_request(first["id"]).sign(approver))
    _reaches(battery, 25)

    limits = {"battery": Limit(min_kw=-40, max_kw=40)}
    plane.add_envelope(grant_envelope("depot", "e1", limits, approver, timescales=["INTRADAY"], valid_s=3600))
    _, outside = propose_now(-41)
    assert outside["state"] == "PENDING_HUMAN"
    _stays_at(battery, 25)

    _, inside = propose_now(-40)
    assert inside["envelope_id"] == "e1"
    _reaches(battery, -40)
    assert explained(outside)["proposal"]["standing"]["state"] == "PENDING_HUMAN"

    # What follows reads what a real gateway sends, where the other tests make that up.
    room = agent.call("room_to_move", site="depot")
    assert room["with_approval"]["up_kw"] > 0
    assert room["without_a_person"][0]["room"]["up_kw"] > 0

    tried, too_much = propose_now(100)
    assert "export_limit" in tried["warnings"][0]
    plane.approve(plane.approval_request(too_much["id"]).sign(approver))

    def rules_found():
        return {each.get("rule") for each in explained(too_much)["findings"]}

    wait_for(lambda: battery.p_kw > 80, "the battery to near the export limit")
    plane.revoke(too_much["id"], actor="dispatcher", reason="Enough.")
    wait_for(lambda: explained(too_much)["proposal"]["reports"], "its report")
    account = explained(too_much)["proposal"]
    assert (account["standing"]["state"], account["reports"][0]["cause"]) == ("ROLLED_BACK", "revoked")
    assert "export_limit" in {each["rule"] for each in account["reports"][0]["corrections"]}
    wait_for(lambda: "export_limit" in rules_found(), "the gateway's verdict")

    history = agent.call("history", site="depot")
    assert {each["device"] for each in history["telemetry"][0]["readings"]} == {"grid", "battery"}
    assert history["proposals"][0]["id"] == too_much["id"]
