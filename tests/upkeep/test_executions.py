"""Execution reports, deviations, telemetry and the room to move, from a real daemon."""

import json
import zlib

import pytest
from pytest import approx

from tests.operating.support import edge
from tests.wire.depot import SITE, open_depot, wait_for, wall_ms
from tests.wire.messages import PLANE, After, Draft, series, upkeep

pytestmark = pytest.mark.lasts(30)

DEVIATION_S = 1.5
BOTH = {name: {"min_kw": -80, "max_kw": 80} for name in ("battery", "grid")}


@pytest.fixture(scope="module")
def shared_depot(mosquitto, tmp_path_factory):
    grid = SITE["grid"] | {"max_export_kw": 150}
    settings = {
        "deviation": {"after_s": DEVIATION_S},
        "sync": {"interval_s": 1, "send_every_s": 1},
        "grid": grid,
    }
    with open_depot(tmp_path_factory.mktemp("depot"), **settings) as depot:
        yield depot


def send(depot, values, step_ms, changes=None, envelope_id=None):
    """A plan that starts a little later, so that the whole of it is metered."""
    shape = {"proposal.payload.series.0.values": values, "proposal.payload.step_ms": step_ms}
    draft = Draft(wall_ms(), envelope_id=envelope_id).changed(
        shape | {"proposal.payload.start_ms": After(1000)} | (changes or {})
    )
    assert depot.sender.order(draft.order()) == "accepted"
    return draft


def test_a_plan_that_runs_to_its_end_reports_planned_and_metered_energy_and_corrections(depot):
    """Each step is planned at 0.06 kWh, but the permit cuts the last by half."""
    draft = send(depot, [-72, None, 72], 3000, {"permit.effect_limits.battery.max_kw": 36})
    report = depot.report_of(draft)
    assert (report["outcome"], report["cause"], report["review"]) == ("COMPLETED", None, False)
    battery, spare, grid = (report["energy"][name] for name in ("battery", "spare", "grid"))
    assert battery["planned_kwh"] == [-0.06, None, 0.06]
    assert battery["metered_kwh"] == approx([-0.06, 0, 0.03], abs=0.015)
    assert battery["metered_s"] == approx([3, 3, 3], abs=0.5)
    assert (spare["planned_kwh"], spare["metered_kwh"]) == ([None] * 3, [0] * 3)
    assert grid["metered_kwh"] == approx(battery["metered_kwh"], abs=0.01)
    assert report["corrections"] == [
        {"device": "battery", "rule": "permit_kw", "count": 1, "duration_s": approx(3, abs=0.5)}
    ]


def test_energy_that_was_metered_before_a_restart_is_in_the_one_report(depot):
    draft = depot.run(72)
    started_ms = wall_ms()
    wait_for(lambda: wall_ms() > started_ms + 1000, "a second")
    depot.daemon.process.terminate()
    depot.daemon.process.wait(60)
    depot.crash_and_restart()
    assert depot.sender.revoke(draft.revocation()) == "accepted"
    report = depot.report_of(draft)
    assert (report["outcome"], report["cause"]) == ("ROLLED_BACK", "revoked")
    assert report["from_ms"] <= started_ms
    assert report["energy"]["battery"]["metered_kwh"][0] >= 0.02
    assert report["energy"]["battery"]["metered_kwh"][1] is None
    depot.crash_and_restart()
    assert [each["proposal_digest"] for each in depot.journal("report")].count(draft.digest.hex()) == 1


def test_a_plan_that_is_cut_short_says_by_what(depot):
    brief = {"permit.expires_at_ms": After(2000), "permit.hold_until_ms": After(2000)}
    assert depot.report_of(send(depot, [10], 60_000, brief))["cause"] == "lapsed"

    dropped = {"permit.effect_limits.battery.max_kw": 5, "permit.on_violation": "fallback"}
    assert depot.report_of(send(depot, [10], 1000, dropped))["cause"] == "fallback"

    edge("stop", depot.rig.site_path)
    report = depot.report_of(send(depot, [10], 1000))
    edge("release", depot.rig.site_path)
    assert (report["cause"], report["hindered_s"]) == ("stopped", {"stopped": approx(1, abs=0.5)})

    missed = send(depot, [10], 1000, {"proposal.payload.start_ms": After(-5000)})
    assert depot.report_of(missed)["cause"] == "interrupted"


def test_a_device_that_keeps_disobeying_ends_the_plan_for_good_and_asks_for_a_review(depot):
    depot.battery.gain = 0.5
    try:
        lower = depot.run(10, {"proposal.timescale": "DAY_AHEAD"})  # 5 kW off is within a fifth of the rating
        draft = send(depot, [60], 600_000)
        report = depot.report_of(draft)
        depot.settle(10)
    finally:
        depot.battery.gain = 1
    assert (report["outcome"], report["cause"], report["review"]) == ("ROLLED_BACK", "deviation", True)
    assert report["to_ms"] >= report["start_ms"] + 1000 * DEVIATION_S
    (escalation,) = [each for each in depot.sender.bodies("escalation") if each["rule"] == "deviation"]
    assert (escalation["proposal_digest"], escalation["limit"], escalation["value"]) == (draft.digest, 20, 30)
    depot.crash_and_restart()
    assert depot.sender.order(draft.reissued(1).order()) == "suspended"
    assert depot.status()["permits"] == [lower.permit_digest.hex()]


def test_deviations_in_a_row_suspend_an_envelope_with_its_plans(depot):
    issued_ms = wall_ms()
    envelope = {"grant.escalation": {"deviation_kw": 10, "count": 2}, "grant.bounds": BOTH}
    envelope |= {"grant.issued_at_ms": issued_ms, "grant.validity": {"from_ms": 0, "to_ms": 2 * issued_ms}}
    corrected = envelope | {"permit.effect_limits.battery.max_kw": 20}
    out_of_reach = envelope | {
        "proposal.payload.series": [series("grid", [70])],
        "permit.effect_limits": BOTH,
    }

    def cause_of(values, step_ms, changes):
        return depot.report_of(send(depot, values, step_ms, changes, "strict"))["cause"]

    bystander = send(depot, [None, 5], 600_000, envelope, "strict")
    assert cause_of([40], 600_000, corrected) == "deviation"
    assert cause_of([29], 3500, corrected) is None  # within 10 kW, and so the count starts anew
    assert cause_of([40], 600_000, corrected) == "deviation"
    depot.crash_and_restart()
    assert cause_of([None], 200, corrected) is None  # it has shown nothing, so the count stands
    assert depot.status()["permits"] == [bystander.permit_digest.hex()]
    assert cause_of([], 600_000, out_of_reach | {"permit.effect_limits.battery.max_kw": 20}) == "deviation"

    assert depot.report_of(bystander)["cause"] == "suspended"
    assert [each["in_a_row"] for each in depot.journal("deviation") if "in_a_row" in each] == [1, 1, 2]
    depot.crash_and_restart()
    assert depot.sender.order(Draft(wall_ms(), 5, "strict").changed(envelope).order()) == "suspended"


def test_telemetry_has_the_figures_of_each_interval_and_the_room_to_move(depot):
    depot.run(72)
    wait_for(lambda: depot.battery.reported_kw == 72, "the battery")
    steady_ms = wall_ms() + 500
    depot.sender.publish("ack", upkeep("ack", [PLANE], issued_at_ms=wall_ms()))

    def steady_intervals():
        batches = depot.sender.acknowledge("telemetry")
        lines = (line for batch in batches for line in zlib.decompress(batch["records"]).split(b"\n"))
        return [interval for interval in map(json.loads, lines) if interval["from_ms"] >= steady_ms]

    interval = wait_for(steady_intervals, "telemetry")[0]
    span_s = approx((interval["to_ms"] - interval["from_ms"]) / 1000, abs=0.05)
    for name in ("battery", interval["grid_meter"]):
        figures = interval["devices"][name]
        assert figures["p_kw"] == [72, 72, 72, span_s]
        assert (figures["export_kwh"] / 0.02, figures["import_kwh"]) == (span_s, 0)
    assert interval["room"] == {"up_kw": 150 - 72, "down_kw": 172 + 100}
    assert "Room to move: 78 kW up, 272 kW down" in edge("status", depot.rig.site_path).stdout


def test_a_revocation_that_overtakes_a_renewal_on_its_way_to_disk_gives_one_report(depot):
    for _ in range(5):
        draft = depot.run(30)
        depot.sender.publish("order", draft.reissued(1).renewal())
        assert depot.sender.revoke(draft.revocation()) == "accepted"
        assert depot.sender.order(draft.reissued(1).renewal()) == "revoked"
        assert [each["proposal_digest"] for each in depot.journal("report")].count(draft.digest.hex()) == 1
