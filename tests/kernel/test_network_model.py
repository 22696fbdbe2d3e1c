"""From a site file into the kernel's record, and from that record to the status."""

import math

import pytest
from pytest import approx

from edge.control.image import Rule
from edge.control.kernel import NONE
from edge.control.measurement import Measurement
from edge.control.network import model as module
from edge.control.network.image import Quantity
from edge.control.network.layout import lay_out
from edge.control.network.model import NetworkModel
from edge.control.site_tables import SiteTables
from tests.kernel.paper import BATTERY, METER, paper_site
from tests.kernel.rows import put
from tests.kernel.street import BASE_A, breaker, call, line, phasors, street

TRANSFORMER = {"buses": ["far", "low"], "rating_kva": 100, "impedance_pct": 5, "load_loss_kw": 1}
HEAT = {"cooling": "ONAF", "top_oil_rise_k": 50, "hot_spot_gradient_k": 25, "loss_ratio": 5, "ambient_c": 20}


def modelled(network, devices=None, stubs=None, **settings):
    site = paper_site(devices or {}, network=network, **settings)
    site.network.model.stubs.update(stubs or {})
    return NetworkModel(site, SiteTables(site))


def substation(**devices):
    """Beyond `far`, transformers to `low` at 500 V and to `shed`, and the second has a sensor."""
    transformers = {"t": TRANSFORMER, "u": TRANSFORMER | {"buses": ["far", "shed"], "rating_kva": 200}}
    network = street(buses={"low": {"kv": 0.5}, "shed": {"kv": 0.5}}, transformers=transformers)
    network["heat"] = {"t": HEAT, "u": HEAT | {"sensor": "sensor"}}
    return modelled(network, {"sensor": METER} | devices)


def test_typical_powers_are_summed_by_bus_and_only_loads_set_the_ratio():
    loads = {"a": {"bus": "far", "p_kw": -30, "q_kvar": -9}, "b": {"bus": "far", "p_kw": -10, "q_kvar": -1}}
    generators = {"c": {"bus": "far", "p_kw": 0.5}, "d": {"bus": "near", "p_kw": 0, "q_kvar": 7}}
    net = modelled(street(loads=loads, generators=generators)).net
    assert net.buses[:3]["typical_pu"] == approx([0, 0.007j, -0.0395 - 0.01j])
    assert net.buses[:3]["size_pu"] == approx([0, 0, 0.0405], abs=1e-8)
    assert 0 < 1000 * net.buses[0].size_pu < net.buses[1].size_pu  # so no rest is put at the source
    assert (net.kvar_per_kw, modelled(street()).net.kvar_per_kw) == (0.25, 0)


def test_a_line_of_no_impedance_gets_a_little_to_divide_by():
    site = paper_site({}, network=street())
    branches = site.network.model.branches
    branches[0] = branches[0]._replace(series_ohm=0j)
    assert 0 < NetworkModel(site, SiteTables(site)).net.branches[0].series_pu.real < 1e-6


def test_a_bus_with_no_limits_may_have_any_voltage():
    site = paper_site({}, network=street())
    del site.network.model.voltage_limits_pu["near"]
    buses = NetworkModel(site, SiteTables(site)).net.buses
    assert buses[1:3][["min_pu", "max_pu"]].tolist() == [(0, math.inf), (0.95, 1.05)]


def test_levers_are_the_devices_and_then_their_reactive_powers():
    inverter = BATTERY | {"bus": "far", "min_kw": -50, "max_kw": 50, "max_kvar": 20, "settle_s": 3}
    net = modelled(street(), {"a": BATTERY | {"bus": "near"}, "b": inverter}).net
    levers = net.levers[: net.lever_count][["owner", "bus", "reactive", "weight"]].tolist()
    assert levers == [(0, 1, False, 100), (1, 2, False, 50), (1, 2, True, 50)]
    assert net.sent_kvar[0].span_s == 5


@pytest.mark.parametrize(("ramps", "stride"), [((8, 12), 10 / 1000), ((1e6, 100), 150 / 1000)], ids=str)
def test_the_grip_is_some_strides_of_all_the_devices_together(ramps, stride):
    sizes = {"a": 100, "b": 900}
    devices = {
        name: BATTERY | {"bus": "far", "max_kw": sizes[name], "ramp_kw_per_s": ramp}
        for name, ramp in zip(sizes, ramps, strict=True)
    }
    assert modelled(street(), devices, cycle_s=0.5).net.grip == approx(module._GRIP_IN_STRIDES * stride)


@pytest.mark.parametrize(
    ("max_kvar", "ramp", "grip"),
    [
        (9, 10, module._GRIP_OF_RADIUS * 40 / 200),
        (9, 2, module._GRIP_IN_STRIDES * 0.02),
        (0, 10, module._GRIP_IN_STRIDES * 0.1),
    ],
)
def test_with_reactive_power_the_grip_is_at_most_a_share_of_the_smallest_rating(max_kvar, ramp, grip):
    """Two of three devices of 100 kW may have a kvar range, and the weaker line carries 40 kVA."""
    plain = BATTERY | {"bus": "far", "ramp_kw_per_s": ramp}
    devices = {"a": plain} | dict.fromkeys("bc", plain | {"max_kvar": max_kvar})
    network = street({"max_current_a": 0.08 * BASE_A}, {"max_current_a": 0.04 * BASE_A})
    assert modelled(network, devices).net.grip == approx(grip)


def test_with_no_device_the_grip_is_still_a_number():
    assert 0 < modelled(street()).net.grip <= 1


def test_only_a_meter_is_a_gauge():
    site = paper_site({"battery": BATTERY | {"bus": "far"}}, network=street())
    site.devices["battery"].profile.points["voltage_v"] = site.devices["meter"].profile.points["voltage_v"]
    assert NetworkModel(site, SiteTables(site)).net.gauge_count == 2


def test_gauges_know_their_place_scale_and_delay_and_take_their_readings():
    model = substation(probe=METER | {"bus": "low", "branch": "t", "settle_s": 3, "stale_after_s": 9})
    gauges = model.net.gauges[: model.net.gauge_count]
    assert gauges[["quantity", "bus", "element", "end", "stale_after_s"]].tolist() == [
        (Quantity.ACTIVE, NONE, 0, 0, 5),
        (Quantity.REACTIVE, NONE, 0, 0, 5),
        (Quantity.AMBIENT, NONE, 1, 0, 5),
        (Quantity.TOP_OIL, NONE, 1, 0, 5),
        (Quantity.VOLTAGE, 3, 0, 0, 9),
        (Quantity.BRANCH_POWER, 3, 2, 1, 9),
        (Quantity.CURRENT, 3, 2, 1, 9),
    ]
    assert gauges["scale"] == approx([0.001, 0.001, 1, 1, 1 / 500, -0.001, 0.5 / BASE_A])
    assert gauges["low"] == approx([-1e4, -1e4, -60, -60, 0.5, -1e4, -20 * 0.15])
    assert gauges["high"] == approx([1e4, 1e4, 80, 250, 1.5, 1e4, 20 * 0.15])
    assert list(gauges["modelled"]["span_s"]) == [2] * 4 + [5] * 3
    assert gauges["signal"][["at_s", "usable_from_s"]].tolist() == [(-math.inf, -math.inf)] * 7
    sensor, probe = Measurement(8, ambient_c=3, top_oil_c=4), Measurement(9, p_kw=7, voltage_v=5, current_a=6)
    model.freeze({"meter": Measurement(7, p_kw=1, q_kvar=2), "sensor": sensor, "probe": probe})
    assert gauges[["reading", "at_s"]].tolist() == [(1, 7), (2, 7), (3, 8), (4, 8), (5, 9), (7, 9), (6, 9)]


@pytest.mark.parametrize(("buses", "scale"), [(("near", "far"), -0.001), (("far", "near"), 0.001)], ids=str)
def test_a_branchs_meter_counts_toward_the_grid_and_its_gauge_toward_the_second_bus(buses, scale):
    network = street(lines={"second": line(*buses)})
    gauge = modelled(network, {"probe": METER | {"bus": "far", "branch": "second"}}).net.gauges[3]
    assert (gauge.quantity, gauge.scale) == (Quantity.BRANCH_POWER, scale)


def test_an_unrated_branchs_current_is_bounded_by_the_grid_meters_range():
    devices = {"meter": METER | {"bus": "supply"}, "probe": METER | {"bus": "far", "branch": "second"}}
    net = modelled(street(), devices, cycle_s=0.25).net
    assert list(net.gauges[: net.gauge_count]["bus"]) == [NONE, NONE, 0, 2, 2, 2]
    assert (net.gauges[5].high, net.gauges[5].modelled.span_s) == (1e4, 0.5)


def test_heat_has_the_standards_time_constants_and_four_horizons():
    net = substation().net
    heat = net.heats[1]
    assert (net.heat_count, list(net.branches[:4]["heat"]), heat.branch) == (2, [NONE, NONE, 0, 1], 3)
    assert net.branches[3].ratings_pu == approx([0.3, 0.3])
    assert (heat.oil_s, heat.winding_s, heat.flow_s, heat.rated_pu) == approx((4500, 840, 4500, 0.2))
    assert (heat.most_load, heat.allowed_load, heat.history_unknown) == (approx(1.5), approx(1.5), True)
    assert heat.horizons["winding"] == approx([math.exp(-minutes / 14) for minutes in (15, 7.5, 3.75, 1.875)])


@pytest.mark.parametrize(("down_s", "expected"), [(60, (60, False)), (0, (0, False)), (None, (0, True))])
def test_heat_is_remembered_and_shown_once_it_is_known(down_s, expected):
    model = substation()
    model.resume({"u": [70.126, 50, 20, 0.87654]}, down_s)
    assert model.net.heats[1][["unaccounted_s", "history_unknown"]].item() == expected
    assert model.memory() == {"u": [70.126, 50, 20, 0.87654]}
    figures = {"top_oil_c": 70.13, "hot_spot_c": 100.13, "load_pct": 87.65, "allowed_load_pct": 150}
    put(model.net, lost_contact=NONE)
    assert model.status()["transformers"] == {"t": None, "u": figures}


def switchyard():
    """`near` is only a stub of `supply`, and `cut` and `loose` are dead."""
    buses = {bus: {"kv": 1} for bus in ("cut", "loose")}
    network = street({"max_current_a": 0.1 * BASE_A}, buses=buses, ties=["b"], max_loop_s=7)
    network["lines"]["dead"] = line("cut", "loose", max_current_a=9)
    network["switches"] = {"fixed": {"buses": ["far", "loose"], "closed": False}}
    gear = {name: breaker("far", "cut", normally="open") for name in "ab"}
    model = modelled(network, gear, {"near": "supply", "loose": "cut"})
    call(lay_out, model.net)
    return model


def test_contacts_are_the_switches_that_are_devices():
    model = switchyard()
    model.freeze({"meter": Measurement(), "a": Measurement(7, position=1), "b": Measurement(8, position=2)})
    contacts = model.net.contacts[: model.net.contact_count]
    fields = ["switch", "position", "at_s", "stale_after_s", "travel_s", "known_until_s", "travels_until_s"]
    assert contacts[fields].tolist() == [(n, n, 6 + n, 5, 10, -math.inf, -math.inf) for n in (1, 2)]
    assert list(model.net.switches[:3]["is_tie"]) == [False, False, True]
    assert model.bus_names == ["supply", "supply", "far", "cut", "cut"]


@pytest.mark.parametrize(("offset_pu", "loading_pct"), [(0.00123, 51.2), (-0.06, 0)])
def test_the_status_is_the_middle_of_the_present_flows_as_the_meters_correct_it(offset_pu, loading_pct):
    model = switchyard()
    flows = [phasors(), phasors(0.5, [0.01 + 0.05j, 0.03 + 0.05j]), phasors([0.5 + 0.8j, 0.7 + 0.8j])]
    net = put(model.net, present__junctions=flows, present__converged=True, modelled=True, lost_contact=1)
    put(net.stations[2], low_offset_pu=0.01, high_offset_pu=0.030026)
    put(net.stations[1], far_shunt_pu=0.02j, misplaced_pu=0.01)
    net.branches[0].offset_pu = offset_pu
    status = {"dead_buses": ["cut"], "unknown_position": "b", "looped": False, "transformers": {}}
    flow = {"voltages_pu": {"supply": 1, "far": 1.02001}, "loadings_pct": {"first": loading_pct}}
    assert model.status() == status | flow
    for fields in ({"modelled": False}, {"modelled": True, "present__converged": False}):
        put(net, **fields)
        assert model.status() == status | {"voltages_pu": {}, "loadings_pct": {}}


def test_a_loop_a_retreat_and_each_broken_row_are_unmet():
    model = switchyard()
    rows = [{}, {"verdict_now__rule": Rule.CURRENT, "verdict_now__node": 1, "verdict_now__value": 5}]
    put(model.net, rows=rows, row_count=2, shortfall__rule=Rule.NO_FLOW, looped_s=8, topology__loop_branch=2)
    assert list(model.unmet()) == []
    expected = [(Rule.NO_FLOW, 0, 0, 0), (Rule.CURRENT, 1, 0, 5)]
    put(model.net, any_unmet=True)
    assert list(model.unmet()) == expected
    put(model.net, wrongly_looped=True)
    assert list(model.unmet()) == [(Rule.LOOP, 2, 7, 8), *expected]


@pytest.mark.parametrize(
    ("oil_c", "unmet"), [(math.nan, []), (105, []), (106, [(Rule.TOP_OIL, 3, 105, 106)])], ids=str
)
def test_oil_that_a_sensor_shows_past_its_limit_is_unmet_whatever_the_flow(oil_c, unmet):
    model = substation()
    put(model.net.heats[1], measured_oil_c=oil_c, max_top_oil_c=105)
    assert list(model.unmet()) == unmet
