"""The figures that docs/control.md derives from a site file."""

import math

import pytest
from pytest import approx

from edge.control.image import Mode
from edge.control.kernel import NONE
from edge.control.site_tables import SiteTables
from tests.kernel.paper import BATTERY, METER, paper_site
from tests.kernel.street import street

INF = math.inf
PV, LOAD = {"kind": "pv", "max_kw": 200}, {"kind": "load", "min_kw": -80, "max_kw": -10}


def only(device, **settings):
    return SiteTables(paper_site({"it": device}, cycle_s=0.5, **settings)).devices[0]


def test_groups_come_before_what_holds_them_and_their_devices_stand_together():
    groups = {"outer": {"members": ["a", "inner"], "max_import_kw": 7}}
    groups |= {
        "inner": {"members": ["b", "c"], "max_export_kw": 5},
        "other": {"members": ["e"], "max_export_kw": 0},
    }
    tables = SiteTables(paper_site(dict.fromkeys("abcde", BATTERY), groups=groups))
    assert (tables.node_names, tables.device_names) == (["inner", "outer", "other", "grid"], [*"bcaed"])
    assert tables.nodes[["first", "end", "parent", "min_kw", "max_kw"]].tolist() == [
        (0, 2, 1, -INF, 5),
        (0, 3, 3, -7, INF),
        (3, 4, 3, -INF, 0),
        (0, 5, NONE, -INF, INF),
    ]
    assert list(tables.devices["spec"]["node"]) == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(("ramp_kw_per_s", "look_ahead_s"), [(100, 3 * (2 + 5 + 1)), (2, 50)])
def test_the_look_ahead_is_three_delays_or_the_whole_ramp(ramp_kw_per_s, look_ahead_s):
    spec = only(BATTERY | {"capacity_kwh": 100, "settle_s": 2, "ramp_kw_per_s": ramp_kw_per_s}).spec
    assert (spec.kws_per_pct, spec.kw_per_pct) == approx((3600, 3600 / look_ahead_s))


def test_margins_are_shares_of_the_rating_and_never_under_the_registers_steps(tmp_path):
    assert only(BATTERY).spec[["least_slack_kw", "least_probe_kw"]].item() == approx((2, 5))
    assert only(PV).spec[["least_slack_kw", "least_probe_kw"]].item() == approx((0.5, 0.5))
    for kind, margin_kw in (("i16", 5), ("f32", 2)):
        profile = tmp_path / f"{kind}.toml"
        points = f'points.p_kw = {{ address = 0, type = "{kind}", scale = -3 }}'
        profile.write_text(
            f'name = "Coarse"\n{points}\ncontrols.p_kw = {{ address = 9, type = "i16", scale = 2 }}'
        )
        spec = only(PV | {"profile": str(profile)}).spec
        assert (spec.least_slack_kw, spec.least_probe_kw) == (margin_kw, margin_kw)


@pytest.mark.parametrize(
    ("keys", "max_kva"),
    [({}, INF), ({"max_kvar": 50}, 100), ({"min_kvar": -120}, 120), ({"max_kvar": 50, "max_kva": 110}, 110)],
)
def test_the_circle_is_the_larger_rating_unless_it_is_given(keys, max_kva):
    assert only(BATTERY | keys).spec.max_kva == max_kva


def test_a_device_starts_unread_and_may_be_doing_anything():
    device = only(LOAD | {"settle_s": 3, "stages_kw": [-30], "safe_curve": [[0, 1], [4, 0]]})
    assert device.belief.setpoints[["span_s", "low", "high"]].item() == (4, -80, -10)
    assert (device.output.mode, device.output.plan, device.output.following) == (Mode.SAFE, NONE, True)
    assert math.isnan(device.output.p_kw + device.restraint.on_side)
    assert math.isnan(device.aim_kw)
    times_s = device.power.at_s, device.soc.usable_from_s, device.changed_s, device.staging.released_s
    assert times_s == (-INF,) * 4
    assert device.condition[["low_kw", "high_kw", "available_from_s"]].item() == (-INF, INF, -INF)
    assert (list(device.levels_kw[:3]), list(device.curve_times_s[:2])) == ([-80, -30, -10], [0, 4])


@pytest.mark.parametrize(
    ("keys", "may"), [({}, False), ({"shed_for_site_limits": True}, True), ({"default_kw": -30}, True)]
)
def test_which_loads_may_have_been_left_shed(keys, may):
    assert only(LOAD | keys).may_be_shed == may


RESTRAINTS = {
    "battery": (BATTERY | {"droop_pct": 4, "ramp_kw_per_s": 10, "settle_s": 2}, (0, 5, 50, 22, INF)),
    "load": (LOAD | {"ramp_kw_per_s": 10, "max_operations_per_day": 6}, (-10, 4, 0, 8, 6)),
    "one stage": (LOAD | {"ramp_kw_per_s": 10, "stages_kw": [-50]}, (-10, 40, 0, 8, INF)),
    "staged": (LOAD | {"ramp_kw_per_s": 10, "stages_kw": [-50, -30]}, (-10, 20, 0, 8, INF)),
}


@pytest.mark.parametrize(("keys", "figures"), RESTRAINTS.values(), ids=RESTRAINTS)
def test_where_a_device_is_off_and_how_it_droops(keys, figures):
    fields = ["off_kw", "least_on_kw", "droop_kw_per_hz", "longest_turn_s", "max_operations"]
    assert only(keys, frequency={}).restraint[fields].item() == approx(figures)


@pytest.mark.parametrize(
    "key", ["min_interval_s", "min_on_s", "min_off_s", "max_operations_per_day", "settle_s"]
)
def test_any_one_timer_turns_the_timers_on(key):
    tables = SiteTables(paper_site({"plain": BATTERY, "timed": BATTERY | {key: 3}}))
    assert (tables.cycles[0].any_timed, tables.cycles[0].max_moving) == (key != "settle_s", 0)
    assert list(tables.counted_restraints) == ["timed"] * (key == "max_operations_per_day")


def test_a_device_is_quick_if_it_settles_in_a_third_of_the_longest_time():
    devices = {str(settle_s): BATTERY | {"settle_s": settle_s} for settle_s in (1, 1.5, 7)}
    tables = SiteTables(paper_site(devices, max_moving=2))
    assert list(tables.devices["spec"]["nimble"]) == [True, False, False]
    assert tables.cycles[["longest_settling_s", "any_nimble", "max_moving"]].tolist() == [(9, True, 2)]


METERS = {
    "no limit": ({}, False, 1e7),
    "export only": ({"max_export_kw": 30}, True, 1e7),
    "both": ({"max_export_kw": 30, "max_import_kw": 70}, True, 2000),
}


@pytest.mark.parametrize(("limits", "is_needed", "range_kw"), METERS.values(), ids=METERS)
def test_what_the_meter_may_show(limits, is_needed, range_kw):
    devices = {"meter": METER | {"settle_s": 3}, "it": BATTERY}
    cycle = SiteTables(paper_site(devices, cycle_s=0.5, grid={"meter": "meter", **limits})).cycles[0]
    assert (cycle.needs_meter, cycle.meter_range_kw) == (is_needed, range_kw)
    assert (cycle.device_sums.span_s, cycle.meter_stale_after_s) == (4, 5)
    assert (cycle.meter.at_s, cycle.frequency.usable_from_s) == (-INF, -INF)


def test_the_frequency_rule_takes_the_sites_figures():
    site = paper_site({"it": BATTERY}, frequency={"nominal_hz": 60, "deadband_hz": 0.1})
    assert SiteTables(site).cycles[["nominal_hz", "deadband_hz"]].tolist() == [(60, 0.1)]


def test_the_longest_settling_time_may_be_under_a_second():
    assert SiteTables(paper_site({"it": BATTERY}, cycle_s=0.25)).cycles[0].longest_settling_s == 0.5


def test_only_a_network_makes_kvar_a_variable_and_needs_the_meter_without_a_limit():
    devices = {"plain": BATTERY, "inverter": BATTERY | {"max_kw": 200, "max_kvar": 50}}
    assert list(SiteTables(paper_site(devices)).variables["weight"]) == [100, 200]
    placed = {name: device | {"bus": "far"} for name, device in devices.items()}
    tables = SiteTables(paper_site(placed, network=street()))
    assert tables.variables[["weight", "straight_until"]].tolist() == [(100, INF), (200, INF), (200, INF)]
    assert (tables.reactive_devices, tables.cycles[0].needs_meter) == ([1], True)


def sized(kind, rating_kw):
    return PV | {"max_kw": rating_kw} if kind == "pv" else BATTERY | {"min_kw": 0, "max_kw": rating_kw}


LEEWAYS = {
    "a tenth of the smallest": ([("pv", 200), ("battery", 100)], 10),
    "2 % of all": ([("pv", 900), ("pv", 20), ("battery", 80)], 20),
    "the same with no battery": ([("pv", 980), ("pv", 20)], 20),
    "half the smallest battery": ([("battery", 980), ("battery", 20)], 10),
}


@pytest.mark.parametrize(("devices", "leeway_kw"), LEEWAYS.values(), ids=LEEWAYS)
def test_the_leeway_of_a_meter_that_keeps_its_value(devices, leeway_kw):
    tables = SiteTables(paper_site({f"d{at}": sized(*each) for at, each in enumerate(devices)}))
    assert tables.cycles[0].stillness.leeway_kw == approx(leeway_kw)


@pytest.mark.parametrize(("stale_after_s", "patience_s"), [(5, 3 + 4), (9, 9)])
def test_a_coarse_meters_leeway_and_how_long_its_test_waits(tmp_path, stale_after_s, patience_s):
    profile = tmp_path / "coarse.toml"
    profile.write_text('name = "Coarse"\npoints.p_kw = { address = 0, type = "i16", scale = 8 }')
    meter = METER | {"profile": str(profile), "settle_s": 3, "stale_after_s": stale_after_s}
    devices = {"meter": meter, "a": BATTERY | {"settle_s": 2}, "b": BATTERY | {"stale_after_s": 6}}
    still = SiteTables(paper_site(devices, cycle_s=0.5, grid={"meter": "meter"})).cycles[0].stillness
    assert (still.leeway_kw, still.patience_s, still.late_for_s) == (16, patience_s, 3 + 6)
    assert math.isnan(still.value_kw)
