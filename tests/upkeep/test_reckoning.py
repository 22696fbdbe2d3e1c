"""The arithmetic behind reports, deviations and the room to move, in virtual time."""

import math
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from pytest import approx

from edge.authority.plan import Schedule
from edge.daemon.reports.deviations import Deviations
from edge.daemon.reports.execution import Execution
from edge.daemon.reports.room import room_to_move
from edge.daemon.reports.samples import Samples
from hil.plant import Battery, Load, Pv
from tests.control.sites import Trial, battery, kw, load, pv
from tests.wire.depot import NOW_MS
from tests.wire.messages import HOUR_MS, Draft


def schedule_of(values, step_ms):
    draft = Draft(NOW_MS).changed(
        {"proposal.payload.series.0.values": values, "proposal.payload.step_ms": step_ms}
    )
    return Schedule(msgpack.packb(draft.parts["proposal"]))


def test_a_cycle_that_spans_steps_is_shared_between_them_and_a_gap_is_not_zero():
    execution = Execution(schedule_of([1, 2, 3, 4], HOUR_MS), ["battery", "grid"], NOW_MS, {})
    execution.meter(NOW_MS - HOUR_MS, NOW_MS + HOUR_MS // 2, np.array([10, math.nan]))
    execution.meter(NOW_MS + HOUR_MS // 2, NOW_MS + 9 * HOUR_MS // 4, np.array([-4, 8]))
    assert execution.as_fields()["energy"] == {
        "battery": {
            "planned_kwh": [1, 2, 3, 4],
            "metered_kwh": [3, -4, -1, None],
            "metered_s": [3600, 3600, 900, 0],
        },
        "grid": {
            "planned_kwh": [None] * 4,
            "metered_kwh": [4, 8, 2, None],
            "metered_s": [1800, 3600, 900, 0],
        },
    }


def test_a_report_does_not_depend_on_the_sequence_in_which_a_set_gives_its_causes():
    def report(corrections, hindrances):
        execution = Execution(schedule_of([1], 10_000), ["battery"], NOW_MS, {})
        execution.note(6, corrections, hindrances)
        execution.note(4, (), ())
        execution.meter(NOW_MS, NOW_MS + 10_000, np.ones(1))
        return execution.shortfall("finished"), msgpack.packb(execution.as_fields())

    corrections, hindrances = [("battery", "permit_kw"), ("pv", "export_limit")], ["stopped", "fallback"]
    assert report(corrections, hindrances) == report(corrections[::-1], hindrances[::-1])


def test_a_huge_plan_is_reported_in_merged_steps_that_keep_its_energy_when_the_site_grows():
    schedule, parts = schedule_of([36] * 10_000, 1000), {}
    for hour, count in enumerate((5, 2000)):
        execution = Execution(schedule, ["battery", *map(str, range(1, count))], NOW_MS, parts)
        execution.meter(NOW_MS + hour * HOUR_MS, NOW_MS + (hour + 1) * HOUR_MS, np.full(count, 30.0))
        parts = execution.take_unsaved()
    report = Execution(schedule, ["battery", *map(str, range(1, 2000))], NOW_MS, parts).as_fields()
    energy = report["energy"]["battery"]
    assert (report["step_ms"], energy["planned_kwh"]) == (1_000_000, [10] * 10)
    assert sum(filter(None, energy["metered_kwh"])) == approx(60, abs=0.01)
    assert len(msgpack.packb(report)) < 1024 * 1024


def test_a_lost_reply_is_bridged_until_the_reading_is_stale(site):
    replies = {name: SimpleNamespace(values={"p_kw": 5.0}, read_at_s=0.0) for name in site.devices}
    samples = Samples(site, replies)
    samples.take(0)
    replies["battery"].values, replies["meter"].values = {"p_kw": None}, {"p_kw": math.inf}
    for now_s, expected_kw in ((120, [5, 5, 5]), (121, [math.nan, 5, math.nan])):
        for reply in replies.values():
            reply.read_at_s = now_s
        samples.take(now_s)
        assert samples.powers_kw.tolist() == approx(expected_kw, nan_ok=True)


def mixed_site(**settings):
    return Trial(
        **settings,
        battery=(battery(), Battery(capacity_kwh=1e4)),
        pv=(pv(), Pv(sun_kw=60, setpoint_kw=150)),
        load=(load(), Load(demand_kw=50, setpoint_kw=-80)),
    )


def powers_kw(trial):
    return trial.power() | {"grid": trial.plant.grid_kw}


ROOMS = {
    "ratings: the battery both ways, PV down, the load to its least": ({}, 100 + 40, 100 + 60),
    "the connection point": ({"grid": {"max_export_kw": 70, "max_import_kw": 120}}, 70 - 10, 120 + 10),
    "a group": ({"groups": {"dc": {"members": ["battery", "pv"], "max_export_kw": 100}}}, 40 + 40, 160),
}


@pytest.mark.parametrize(("settings", "up_kw", "down_kw"), ROOMS.values(), ids=ROOMS)
def test_the_room_to_move(settings, up_kw, down_kw):
    trial = mixed_site(**settings)
    trial.run(20)
    assert room_to_move(trial.checker.tables, powers_kw(trial)) == approx(
        {"up_kw": up_kw, "down_kw": down_kw}
    )


def test_an_empty_battery_a_lost_device_and_a_stopped_site_offer_none():
    trial = mixed_site()
    trial.plant.units["battery"].soc_pct, trial.plant.units["load"].online = 0, False
    trial.run(5)
    assert room_to_move(trial.checker.tables, powers_kw(trial)) == {"up_kw": 0, "down_kw": 160}
    trial.stopped = True
    trial.run(0.1)
    assert room_to_move(trial.checker.tables, powers_kw(trial)) == {"up_kw": 0, "down_kw": 0}


def deviating(trial, values, misread_kw=lambda _now_s: {}):
    """What is blamed within 30 s, where a deviation must last for 10."""
    blamed = []
    holdings = SimpleNamespace(suspend=lambda _ban, _kind, fields: blamed.append(fields["device"]))
    deviations = Deviations(trial.site, holdings, lambda *_: None)
    trial.plan(values, dict.fromkeys([*trial.units, "grid"], kw(-200, 200)))
    holdings.holds = trial.authority.plans.__contains__

    def follow():
        now_s = trial.plant.now_s
        deviations.follow(trial.outcomes, powers_kw(trial) | misread_kw(now_s), trial.now_ms, now_s)

    trial.run(30, follow)
    return set(blamed)


DEVIATIONS = {
    "PV in the shade, and a load that wants less": (
        {"pv": {"p_kw": [150]}, "load": {"p_kw": [-80]}},
        {},
        set(),
    ),
    "PV over its cap": ({"pv": {"p_kw": [20]}}, {"pv": 51}, {"pv"}),
    "a load over its cap": ({"load": {"p_kw": [-20]}}, {"load": -37}, {"load"}),
    "a battery just within a fifth": ({"battery": {"p_kw": [-50]}}, {"battery": -31}, set()),
    "a battery just beyond": ({"battery": {"p_kw": [-50]}}, {"battery": -71}, {"battery"}),
    "a correction that the permit allows": ({"battery": {"p_kw": [200]}}, {}, set()),
}


@pytest.mark.parametrize(("values", "misread_kw", "blamed"), DEVIATIONS.values(), ids=DEVIATIONS)
def test_with_no_figure_only_disobedience_is_a_deviation(values, misread_kw, blamed):
    trial = mixed_site(keys={"deviation": {"after_s": 10}})
    assert deviating(trial, values, lambda _: misread_kw) == blamed


def test_a_deviation_that_comes_and_goes_does_not_last():
    trial = mixed_site(keys={"deviation": {"after_s": 10}})
    assert not deviating(
        trial, {"battery": {"p_kw": [50]}}, lambda now_s: {"battery": 0} if now_s % 10 < 9 else {}
    )


WITH_A_FIGURE = {
    "a correction": ({"battery": {"p_kw": [200]}}, None, {"battery"}),
    "an operator's restriction": ({"battery": {"p_kw": [100]}}, 0, set()),
    "a band that is met": ({"grid": {"max_kw": [-40]}}, None, set()),
    "a band that is out of reach": ({"grid": {"min_kw": [190]}}, None, {"grid"}),
    "a target inside a band": ({"grid": {"p_kw": [190], "max_kw": [50]}}, None, set()),
}


@pytest.mark.parametrize(("values", "restriction_kw", "blamed"), WITH_A_FIGURE.values(), ids=WITH_A_FIGURE)
def test_with_a_figure_so_is_what_the_site_cannot_give(values, restriction_kw, blamed):
    trial = mixed_site(keys={"deviation": {"after_s": 10, "max_kw": 5}})
    trial.checker.restrict(restriction_kw, None)
    assert deviating(trial, values) == blamed


def test_a_slow_ramp_toward_a_grid_series_is_no_deviation():
    keys = {"deviation": {"after_s": 10, "max_kw": 5}}
    trial = Trial(keys=keys, battery=(battery(ramp_kw_per_s=3), Battery(capacity_kwh=1e4)))
    assert deviating(trial, {"grid": {"p_kw": [60]}}) == set()
    assert trial.plant.grid_kw == approx(60, abs=1)


def test_short_plans_under_one_envelope_add_up_to_a_deviation():
    trial, suspended = mixed_site(keys={"deviation": {"after_s": 10, "max_kw": 5}}), []
    holdings = SimpleNamespace(holds=bool, suspend=lambda *_: suspended.append(trial.plant.now_s))
    deviations, envelope = (
        Deviations(trial.site, holdings, lambda *_: None),
        trial.envelope({"battery": kw(0, 200)}),
    )
    for _ in range(6):
        trial.plan({"battery": [200]}, step_s=5, envelope=envelope)
        trial.run(
            4, lambda: deviations.follow(trial.outcomes, powers_kw(trial), trial.now_ms, trial.plant.now_s)
        )
    assert suspended == approx([10, 20], abs=0.5)


@pytest.mark.parametrize(("stopped_s", "cause"), [(4, None), (6, "stopped")])
def test_a_plan_that_was_hindered_most_of_its_time_has_not_completed(stopped_s, cause):
    execution = Execution(schedule_of([1], 10_000), ["battery"], NOW_MS, {})
    execution.note(stopped_s, (), {"stopped"})
    execution.note(10 - stopped_s, (), ())
    execution.meter(NOW_MS, NOW_MS + 10_000, np.ones(1))
    assert execution.shortfall("finished") == cause
