"""Plans on a feeder: mv -t1- lv -d1- a -q1- b -d2- c -cable- far, with a battery at lv and PV at far."""

import json
import math
import re
import tomllib
from pathlib import Path

import msgpack
import pytest
from pytest import approx

from edge import plane
from hil.feeder import Feeder
from hil.plant import Battery, Plant, Pv
from hil.virtual import VirtualSite
from tests.dry_run.support import START_MS, check_plan, dry_run, minutes, payload, rows
from tests.operating.support import edge_json
from tests.site.support import CABLE, HEAT, device, write_feeder

LARGE = {"devices.battery.capacity_kwh": 1e5, "devices.battery.min_kw": -600, "devices.battery.max_kw": 600}


def solved(site_path, **powers_kw):
    return edge_json("network", "solve", site_path, *(f"--kw={name}={kw}" for name, kw in powers_kw.items()))


def test_pv_is_cut_to_where_the_voltage_meets_its_limit(tmp_path):
    site_path = write_feeder(
        tmp_path, {"network.buses.far.max_voltage_pu": 1.02, "devices.battery.bus": "mv"}
    )
    ((*steps, target, asked_kw, given_kw, rule, element),) = rows(
        dry_run(site_path, payload({"pv": [50, 150, 150, 60]}))["corrections"]
    )
    assert (steps, target, asked_kw, rule, element) == ([1, 2], "pv", 150, "overvoltage", "far")
    assert 1.0195 < solved(site_path, pv=given_kw)["vm_pu"]["far"] <= 1.02001


def test_it_foretells_where_a_plant_with_ramps_and_delays_settles(tmp_path):
    changes = {
        "network.buses.far.max_voltage_pu": 1.02,
        "groups.all": {"members": ["battery", "pv"], "max_export_kw": 120},
    }
    site_path = write_feeder(tmp_path, changes)
    foretold = dry_run(site_path, payload({"battery": [90], "pv": [150]}, step_ms=120_000))["corrections"]

    site = tomllib.loads(site_path.read_text())
    del site["trust"]
    for table in site["devices"].values():
        del table["profile"]
    units = {"battery": Battery(capacity_kwh=200), "pv": Pv(sun_kw=150)}
    virtual = VirtualSite(site, Plant(units, feeder=Feeder(site["network"], site["devices"])))
    at, limits = {"now_ms": virtual.now_ms}, dict.fromkeys(units, plane.Limit(min_kw=0, max_kw=150))
    proposal = plane.propose(
        "yard", {"battery": {"p_kw": [90]}, "pv": {"p_kw": [150]}}, agent="a", step_s=120, **at
    )
    grant = plane.approve(proposal, limits, virtual.signers.approver, valid_s=120, **at)
    virtual.admit(plane.permit(proposal, grant, virtual.signers.permit, run_s=120, **at))
    for _ in range(600):
        virtual.measure()
        virtual.decide()
    given_kw = {change["target"]: change["given"] for change in foretold}
    assert given_kw == approx({name: unit.p_kw for name, unit in units.items()}, abs=1)


def test_the_other_loads_decide_how_far_a_battery_may_charge(tmp_path):
    site_path, plan = write_feeder(tmp_path, LARGE), payload({"battery": [-350]})
    (change,) = dry_run(site_path, plan)["corrections"]
    assert (change["rule"], change["element"]) == ("current", "t1")
    assert 99 < solved(site_path, battery=change["given"])["loading_pct"]["t1"] <= 100.01
    assert dry_run(site_path, plan, "--load-pct", "50")["ok"]


def test_a_short_overload_passes_and_a_long_one_is_cut_when_the_hot_spot_nears_its_limit(tmp_path):
    site_path = write_feeder(tmp_path, LARGE | {"network.heat.t1": HEAT | {"ambient_c": 30}})
    assert dry_run(site_path, payload({"battery": [-450, 0]}, step_ms=1_800_000))["ok"]
    first, *_, last = dry_run(site_path, payload({"battery": [-450] * 12}))["corrections"]

    def top_oil_c(load):
        return 30 + 55 * ((1 + 7 * load**2) / 8) ** 0.8

    idle, asked, given = (
        solved(site_path, battery=kw)["loading_pct"]["t1"] / 100 for kw in (0, -450, last["given"])
    )
    # The winding settles in minutes. The oil then rises along one exponential, seen 15 minutes ahead.
    left_k = top_oil_c(asked) + 23 * asked**1.6 - 120
    reached_min = 180 * math.log((top_oil_c(asked) - top_oil_c(idle)) / left_k)
    assert (first["rule"], first["element"]) == ("hot_spot", "t1")
    assert minutes(first["from_ms"]) == approx(reached_min - 15, abs=3)
    assert top_oil_c(given) + 23 * given**1.6 == approx(120, abs=1.5)


def test_a_minimum_interval_holds_a_change_back_for_just_its_time(tmp_path):
    site_path = write_feeder(tmp_path, {"devices.battery.min_interval_s": 330})
    report = dry_run(site_path, payload({"battery": [60, 24, 24]}, step_ms=300_000))
    assert rows(report["corrections"]) == [(1, 1, "battery", 24, 60, "min_interval", "battery")]
    assert report["end_soc_pct"]["battery"] == approx(50 - (60 * 330 + 24 * 570) / 7200, abs=0.01)


def test_a_time_in_a_verdict_does_not_show_the_dry_runs_own_cycle(tmp_path):
    site_path = write_feeder(
        tmp_path, {"devices.battery.min_interval_s": 600, "devices.battery.min_on_s": 900}
    )
    report = dry_run(site_path, payload({"battery": [50, 0, 0, 0]}, step_ms=300_000))
    times_s = {change["detail"].partition(" s against")[0] for change in report["corrections"]}
    assert "battery: 0" in times_s
    assert not any("e-" in text for text in times_s)


def steps(*operations, within_s=600):
    """Each is "target to", then the buses that it de-energises."""
    window = {"at_ms": START_MS, "until_ms": START_MS + 1000 * within_s}
    return [
        {"id": str(index), **window, "target": target, "to": to, "de_energises": buses}
        for index, (target, to, *buses) in enumerate(map(str.split, operations))
    ]


def results(report):
    return [step["rule"] or step["result"] for step in report["steps"]]


ISOLATE = ("q1 open b c far", "d1 open a", "d2 open b")


@pytest.mark.parametrize(
    ("operations", "options", "expected"),
    [
        ((*ISOLATE, "e1 closed", "door open"), (), ["done"] * 5),
        (("d1 open a b c far", "q1 open"), (), ["under_load", "not_reached"]),
        (("q1 open b",), (), ["wrong_switch"]),
        (("q1 open b c far", "e1 closed"), (), ["done", "live"]),
        (("q1 closed",), ("--position", "q1=open"), ["done"]),
        (("q1 closed",), ("--position", "q1=open", "--position", "e1=closed"), ["closing_onto_earth"]),
    ],
)
def test_switch_steps_meet_the_interlocks(tmp_path, operations, options, expected):
    report = dry_run(write_feeder(tmp_path), {"steps": steps(*operations)}, *options)
    assert (results(report), report["ok"]) == (expected, set(expected) == {"done"})


@pytest.mark.parametrize(("within_s", "result", "after_min"), [(600, "done", 2.5), (100, "min_off_time", 0)])
def test_a_step_waits_for_its_switch_while_its_window_lasts(tmp_path, within_s, result, after_min):
    site_path = write_feeder(tmp_path, {"devices.q1.min_off_s": 150})
    report = dry_run(site_path, {"steps": steps("q1 open b c far", "q1 closed", within_s=within_s)})
    assert results(report) == ["done", result]
    assert minutes(report["steps"][1]["at_ms"]) == approx(after_min, abs=0.01)


def test_the_series_run_on_the_network_that_the_steps_leave(tmp_path):
    plan = payload({"pv": [100, 100]}, steps=steps("q1 open b c far"))
    plan["steps"][0] |= {"at_ms": START_MS + 4_500_000, "until_ms": START_MS + 4_600_000}
    report = dry_run(write_feeder(tmp_path), plan)
    assert rows(report["corrections"]) == [(1, 1, "pv", 100, 0, "dead_bus", "pv")]
    assert minutes(report["corrections"][0]["from_ms"]) == 75


def test_a_condition_is_judged_if_its_point_is_simulated_and_else_assumed(tmp_path):
    needs = [{"device": "q1", "point": "sf6_bar", "min": 5}, {"device": "pv", "point": "p_kw", "max": 10}]
    site_path, opening = write_feeder(tmp_path, {"devices.q1.needs": needs}), steps("q1 open b c far")
    assert results(dry_run(site_path, payload({"pv": [50]}, steps=opening))) == ["site_condition"]
    result = check_plan(site_path, {"steps": opening})
    assert (result.exit_code, "conditions on sf6_bar of q1 are met" in result.stdout) == (0, True)


def with_a_tie(tmp_path, ties, max_current_a=270):
    changes = {
        "network.ties": ties,
        "network.buses.spare.kv": 0.4,
        "network.lines.spare": {"buses": ["lv", "spare"], **CABLE, "max_current_a": max_current_a},
        "network.loads.pump": {"bus": "far", "p_kw": -80},
        "devices.tie": device("breaker", 20, buses=["spare", "far"], normally="open"),
    }
    return write_feeder(tmp_path, changes)


@pytest.mark.parametrize(
    ("ties", "max_current_a", "expected"),
    [
        (["tie"], 270, ["done", "done"]),
        ([], 270, ["loop", "not_reached"]),
        (["tie"], 50, ["current", "not_reached"]),
    ],
)
def test_a_transfer_is_checked_on_the_network_as_it_would_be(tmp_path, ties, max_current_a, expected):
    site_path = with_a_tie(tmp_path, ties, max_current_a)
    assert results(dry_run(site_path, {"steps": steps("tie closed", "q1 open")})) == expected


@pytest.mark.parametrize(
    ("ties", "cause"), [(["tie"], "no later step opens it in time"), ([], "the listed ties do not allow")]
)
def test_a_refused_loop_names_its_cause(tmp_path, ties, cause):
    (step,) = dry_run(with_a_tie(tmp_path, ties), {"steps": steps("tie closed")})["steps"]
    assert (step["rule"], cause in step["detail"]) == ("loop", True)


def test_a_bus_may_be_a_number_except_in_a_message_for_the_wire(tmp_path):
    changes = {"network.buses.12.kv": 0.4, "devices.q2": device("breaker", 20, buses=["lv", 12])}
    site_path, opening = write_feeder(tmp_path, changes), steps("q2 open")[0] | {"de_energises": [12]}
    assert results(dry_run(site_path, {"steps": [opening]})) == ["done"]
    proposal = msgpack.unpackb(
        plane.propose("yard", {"pv": {"p_kw": [0]}}, agent="a", step_s=1, now_ms=START_MS)
    )
    proposal["payload"]["steps"] = [opening | {"source": 0}]
    assert results(dry_run(site_path, proposal)) == ["done"]
    assert "valid string" in check_plan(site_path, msgpack.packb(proposal)).stderr


def test_the_steps_in_the_manual_give_what_it_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "dry-run.md").read_text()
    plan, table = re.search(r"```json\n(.*?)```.*?```\n(.*?)```", page, re.DOTALL).groups()
    assert table in check_plan(write_feeder(tmp_path), json.loads(plan)).stdout


def test_assumptions_that_the_network_cannot_stand(tmp_path):
    site_path, plan = with_a_tie(tmp_path, []), payload({"pv": [0]})
    looped = check_plan(site_path, plan, "--position", "tie=closed")
    assert (looped.exit_code, "closes a loop" in looped.stderr) == (2, True)
    site_path = write_feeder(tmp_path, {"network.loads.pump": {"bus": "far", "p_kw": -150}})
    assert dry_run(site_path, plan, "--load-pct", "1000")["refused"]["reason"] == "no_flow"
