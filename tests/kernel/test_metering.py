"""The model against its meters and switches, through the whole step. See `street` for the arithmetic."""

import math

import pytest
from pytest import approx

from edge.control.image import Cause
from tests.kernel.paper import BATTERY, METER, found
from tests.kernel.street import (
    BASE_A,
    BETWEEN,
    CLOSED,
    FAULTY,
    OPEN,
    Street,
    breaker,
    street,
    voltage_pu,
    yard,
)

OFFICE = {"office": {"bus": "far", "p_kw": -20}}


def voltages(*voltages_pu, tolerance=3e-5):
    return approx(dict(zip(("supply", "near", "far"), voltages_pu, strict=True)), abs=tolerance)


def test_typical_loads_are_scaled_to_the_grid_meter_less_the_losses():
    site = Street(street({"max_current_a": 0.1 * BASE_A}, loads=OFFICE), meter={"p_kw": -40}).read()
    assert site.status == {
        "dead_buses": [],
        "unknown_position": None,
        "looped": False,
        "transformers": {},
        "voltages_pu": voltages(1, 0.98, 0.96),
        "loadings_pct": {"first": 40.0},
    }
    assert site.unmet == []
    site.read(4, meter={"p_kw": -60})
    assert site.unmet == [("UNDERVOLTAGE", "far", 0.95, approx(0.94, abs=1e-4))]


def test_the_rest_is_shared_by_size_and_devices_count_where_they_stand():
    loads = {"office": {"bus": "far", "p_kw": -1}, "shop": {"bus": "near", "p_kw": -3}}
    site = Street(street(loads=loads), battery={"p_kw": 2}, meter={"p_kw": -6})
    site.checker.resume_setpoints({"battery": (2, 0)})
    site.plan({"battery": [2]})
    assert site.read(2).status["voltages_pu"] == voltages(1, 0.997, 0.997)


COIL = {"x_ohm_per_km": 0.5}


def test_reactive_power_follows_the_grid_meter_less_the_devices_own():
    inverter = {"battery": BATTERY | {"bus": "near", "min_kvar": -50, "max_kvar": 50}}
    site = Street(street(COIL, COIL, loads=OFFICE), inverter, meter={"q_kvar": -10}).read()
    assert site.status["voltages_pu"] == voltages(1, 0.995, 0.99, tolerance=1e-4)
    site.plan({("battery", "q_kvar"): [4]})
    assert site.read().read(5, meter={"q_kvar": -6}).status["voltages_pu"] == voltages(
        1, 0.997, 0.992, tolerance=1e-4
    )


def test_without_a_reactive_reading_loads_keep_their_typical_ratio():
    network = street(COIL, COIL, loads={"office": {"bus": "far", "p_kw": -2, "q_kvar": -1}})
    network["generators"] = {"roof": {"bus": "far", "p_kw": 0.5}}
    site = Street(network, {"meter": METER | {"profile": "simulated-meter"}}, meter={"p_kw": -5.5}).read()
    assert site.status["voltages_pu"]["far"] == approx(1 - 0.0055 - 0.003, abs=1e-4)


def test_a_meter_at_the_source_sets_its_voltage():
    site = Street(street(), {"meter": METER | {"bus": "supply"}}, meter={"voltage_v": 1020}).read()
    assert site.status["voltages_pu"] == voltages(1.02, 1.02, 1.02)


def feeder_meter(bus, **keys):
    return {"probe": METER | {"bus": bus, **keys}}


@pytest.mark.parametrize("side", [1, -1])
def test_what_a_voltage_meter_shows_beyond_the_model_takes_room(side):
    site = Street(street(), feeder_meter("near"), probe={"voltage_v": 1000 + side * 30})
    site.plan({"battery": [side * 25]})
    site.as_if_long_asked(side * 25)
    assert site.read().status["voltages_pu"] == voltages(1 + side * 0.015, 1 + side * 0.03, 1 + side * 0.03)
    assert site.outcomes["battery"].p_kw == approx(side * 20 * (1 + side * 0.02), abs=0.4)


def test_a_bus_between_two_meters_takes_the_worst_of_each():
    network = street(buses={"near": {"kv": 1, "min_voltage_pu": 0.995, "max_voltage_pu": 1.02}})
    devices = {"meter": METER | {"bus": "supply"}, **feeder_meter("far")}
    assert Street(network, devices, probe={"voltage_v": 1030}).read().unmet == [
        ("OVERVOLTAGE", "near", 1.02, 1.03)
    ]
    assert Street(network, devices, probe={"voltage_v": 990}).read().unmet == [
        ("UNDERVOLTAGE", "near", 0.995, 0.99)
    ]


def test_a_late_voltage_meter_is_no_error_of_the_model():
    site = Street(street(), feeder_meter("far", settle_s=3), probe={"voltage_v": 1000})
    site.plan({"battery": [30]})
    site.read().read(3, meter={"p_kw": 30 / voltage_pu(30)})
    assert site.status["voltages_pu"]["far"] == approx(voltage_pu(30), abs=1e-3)
    assert site.read(60).status["voltages_pu"]["far"] == approx(1, abs=1e-4)


@pytest.mark.parametrize(("voltage_v", "is_lost"), [(500, False), (499, True), (1500, False), (1501, True)])
def test_an_implausible_voltage_is_a_lost_one(voltage_v, is_lost):
    site = Street(street(), feeder_meter("far"), probe={"voltage_v": voltage_v}).read()
    assert site.cause == (Cause.METER_LOST if is_lost else Cause.NO_PLAN)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bus", ["supply", "near"])
def test_what_a_current_meter_shows_beyond_the_model_takes_room(bus, sign):
    network = street({"max_current_a": 20}, loads=OFFICE)
    readings = {"meter": {"p_kw": -10}, "probe": {"p_kw": -10, "voltage_v": 1000, "current_a": sign * 25}}
    site = Street(network, feeder_meter(bus, branch="first"), **readings).read(2)
    assert (site.status["loadings_pct"], site.unmet) == (
        {"first": 125.0},
        [("CURRENT", "first", 20, approx(25, abs=0.01))],
    )
    assert site.read(1, 6, probe={"current_a": sign * 399}).cause == Cause.NO_PLAN
    assert site.read(1, 6, probe={"current_a": sign * 401}).cause == Cause.METER_LOST


def test_a_lost_grid_meter_leaves_no_flow():
    site = Street(street()).read().read(1, 6, meter=None)
    assert (site.cause, site.status["voltages_pu"], site.status["loadings_pct"]) == (Cause.METER_LOST, {}, {})


def test_a_dead_section_is_exempt_from_its_meters_and_positions():
    devices = {"cut": BATTERY | {"bus": "shed"}, **feeder_meter("yard")}
    site = yard(devices=devices, probe={"voltage_v": 1000}).read()
    site.read(2, 6, out=OPEN, deep=None, probe={"voltage_v": 0})
    assert (site.status["dead_buses"], site.status["unknown_position"]) == (["yard", "shed"], None)
    assert (site.cause, site.outcomes["cut"].cause, site.unmet) == (Cause.NO_PLAN, Cause.DE_ENERGISED, [])
    assert site.read(out=CLOSED, deep=CLOSED).cause == Cause.NO_PLAN  # the meter has time to answer
    assert site.read(1, 5).cause == Cause.METER_LOST


@pytest.mark.parametrize(("reading", "known_s"), [(None, 5), (FAULTY, 5), (BETWEEN, 15)], ids=str)
def test_a_position_stands_until_it_is_stale_or_has_travelled_too_long(reading, known_s):
    site = yard().read().read(1, known_s, out=reading)
    assert (site.cause, site.status["dead_buses"]) == (Cause.NO_PLAN, [])
    site.read(1, 0.1)
    assert (site.cause, site.status["unknown_position"], site.status["voltages_pu"]) == (
        Cause.POSITION_LOST,
        "out",
        {},
    )


@pytest.mark.parametrize("buses", [("far", "yard"), ("yard", "far")], ids=str)
def test_the_position_of_an_open_switch_at_the_edge_of_a_dead_section_matters(buses):
    site = yard(devices={"out": breaker(*buses)}, out=OPEN).read()
    assert site.read(1, 6, out=None).cause == Cause.POSITION_LOST


def test_a_switch_that_falls_silent_on_its_way_is_lost_like_any_other():
    site = yard().read().read(out=BETWEEN)
    assert site.read(1, 5.5, out=None).cause == Cause.POSITION_LOST


def test_a_meters_offset_is_forgotten_while_its_bus_is_dead():
    site = yard(devices=feeder_meter("yard"), probe={"voltage_v": 1030}).read().read(out=OPEN)
    assert site.read(out=CLOSED, probe=None).status["voltages_pu"]["yard"] == 1
    assert site.read(probe={"voltage_v": 1010}).status["voltages_pu"]["yard"] == 1.01


def test_of_two_current_meters_on_a_branch_the_higher_counts():
    devices = {
        name: METER | {"bus": bus, "branch": "first"} for name, bus in (("a", "supply"), ("b", "near"))
    }
    site = Street(street({"max_current_a": 20}), devices)
    for a, b in ((15, 5), (5, 10)):
        site.read(60, a={"voltage_v": 1000, "current_a": a}, b={"voltage_v": 1000, "current_a": b})
        assert site.status["loadings_pct"] == {"first": 5 * max(a, b)}


def test_a_strict_request_that_breaks_a_network_limit_is_rejected_and_kvar_is_put_out():
    site = Street(street(COIL, COIL), {"battery": BATTERY | {"bus": "far", "max_kvar": 90}})
    site.plan({"battery": [70]}, {"permit.on_violation": "reject"})
    assert site.read().outcomes["battery"].p_kw == 0
    site.plan({("battery", "q_kvar"): [60]})
    assert site.as_if_long_asked(0, 60).read().outcomes["battery"].q_kvar == approx(53, abs=2)


def test_a_position_that_was_never_read_is_unknown():
    assert yard(out=BETWEEN).read().cause == Cause.POSITION_LOST


def test_a_listed_tie_may_close_a_loop_for_a_bounded_time():
    site = yard({"loads": OFFICE}, meter={"p_kw": -30}).read().read(3, tie=CLOSED)
    assert (site.cause, site.status["looped"], site.unmet) == (Cause.NO_PLAN, True, [])
    assert site.status["voltages_pu"]["far"] == approx(0.99, abs=3e-4)  # a third of an ohm
    assert (site.read().cause, site.unmet[0][::2], site.unmet[0][3]) == (Cause.NETWORK_LOOPED, ("LOOP", 3), 4)
    assert site.read(tie=OPEN).read(3, tie=CLOSED).cause == Cause.NO_PLAN


def test_any_other_loop_is_wrong_at_once():
    site = yard(devices={"other": breaker("end", "near", normally="open")}, other=CLOSED).read()
    assert (site.cause, site.unmet[0][0], site.unmet[0][1] in ("first", "spare")) == (
        Cause.NETWORK_LOOPED,
        "LOOP",
        True,
    )
    site = yard(
        {"ties": ["tie", "other"]},
        {"other": breaker("end", "near", normally="open")},
        other=CLOSED,
        tie=CLOSED,
    )
    assert (site.read().cause, site.status["voltages_pu"]) == (Cause.NETWORK_LOOPED, {})


def test_merged_buses_keep_the_tightest_limits_under_their_own_names():
    site = yard(
        {"buses": {"yard": {"kv": 1, "min_voltage_pu": 1.01}, "end": {"kv": 1, "max_voltage_pu": 0.99}}}
    ).read()
    assert sorted(site.unmet) == [("OVERVOLTAGE", "end", 0.99, 1), ("UNDERVOLTAGE", "yard", 1.01, 1)]


def heated(sensor=False, **readings):
    """A transformer of 100 kVA with almost no impedance. At that load it settles at 20 + 50 + 25 degrees."""
    transformer = {"buses": ["far", "low"], "rating_kva": 100, "impedance_pct": 0.5, "load_loss_kw": 0.001}
    heat = {
        "cooling": "ONAF",
        "top_oil_rise_k": 50,
        "hot_spot_gradient_k": 25,
        "loss_ratio": 5,
        "ambient_c": 20,
    }
    short = {"length_km": 1e-5}
    network = street(short, short, buses={"low": {"kv": 0.4}}, transformers={"t": transformer})
    network |= {
        "heat": {"t": heat | ({"sensor": "probe"} if sensor else {})},
        "loads": {"mill": {"bus": "low", "p_kw": -50}},
    }
    devices = {"battery": BATTERY | {"bus": "low"}} | ({"probe": METER} if sensor else {})
    return Street(network, devices, **{"meter": {"p_kw": -100}} | readings)


def test_heat_starts_steady_and_follows_the_standards_time_constants():
    site = heated()
    assert site.checker.memory() == {}
    assert heated(meter=None).read().status["transformers"] == {"t": None}
    site.checker.resume_memory({"heat/gone": [1, 2, 3, 4]}, 0)
    assert site.read().checker.memory() == {"heat/t": approx([70, 50, 25, 1], abs=0.01)}
    site.read(1, 840, meter={"p_kw": 0})
    oil_c = 20 + 50 * 6**-0.8 + 50 * (1 - 6**-0.8) * math.exp(-14 / 75)
    hot_spot_c = oil_c + 50 / math.e - 25 * math.exp(-14 / 75)
    figures = {"top_oil_c": oil_c, "hot_spot_c": hot_spot_c, "load_pct": 0, "allowed_load_pct": 150}
    assert site.status["transformers"] == {"t": approx(figures, abs=0.06)}


def test_a_hot_transformer_holds_a_request_to_what_it_could_carry_for_the_look_ahead():
    site = heated()
    site.checker.resume_memory({"heat/t": [90, 50, 25, 1], "operations/t": [0, 0]}, 0)
    site.plan({"battery": [-40]})
    site.as_if_long_asked(-40)
    allowed = site.read().status["transformers"]["t"]["allowed_load_pct"] / 100
    slow, quick, gradient_k = 1 - math.exp(-15 / 75), 1 - math.exp(-15 / 14), 25 * allowed**1.3
    oil_c = 90 + (20 + 50 * ((1 + 5 * allowed**2) / 6) ** 0.8 - 90) * slow
    assert oil_c + 25 + (2 * gradient_k - 50) * quick - (gradient_k - 25) * slow == approx(120, abs=0.05)
    assert site.outcomes["battery"].p_kw == approx(100 - 100 * allowed, abs=1)
    asked_k = 25 * 1.4**1.3
    asked_c = 90 + (20 + 50 * ((1 + 5 * 1.4**2) / 6) ** 0.8 - 90) * slow + 25
    asked_c += (2 * asked_k - 50) * quick - (asked_k - 25) * slow
    assert found(site.outcomes["battery"].verdict) == ("HOT_SPOT", "t", 120, approx(asked_c, abs=0.1))
    assert site.status["transformers"]["t"]["load_pct"] == approx(100, abs=0.02)


@pytest.mark.parametrize(("down_s", "oil_c"), [(0, 30), (4500, 70 - 40 / math.e), (None, 70)])
def test_heat_goes_on_from_memory_but_not_before_there_is_a_flow(down_s, oil_c):
    site = heated(meter=None)
    site.checker.resume_memory({"heat/t": [30, 0, 0, 0.5]}, down_s)
    assert site.read(1).checker.memory()["heat/t"][0] == approx(30, abs=0.01)
    site.read(meter={"p_kw": -100, "q_kvar": 0})
    assert site.checker.memory()["heat/t"][0] == approx(oil_c, abs=0.02)


def test_a_cool_transformer_is_held_to_its_short_time_ceiling():
    site = heated(meter={"p_kw": -60})
    site.plan({"battery": [-100]})
    site.as_if_long_asked(-100)
    assert found(site.read().outcomes["battery"].verdict)[:2] == ("CURRENT", "t")
    assert site.outcomes["battery"].p_kw == approx(-90, abs=0.5)


def test_for_want_of_a_flow_the_load_goes_on():
    site = heated()
    site.checker.resume_memory({"heat/t": [30, 0, 0, 1]}, 0)
    assert site.read().read(1, 4500, meter=None).checker.memory()["heat/t"][0] == approx(
        70 - 40 / math.e, abs=0.02
    )


SENSORS = [
    (30, 77, False),
    (-60, -60, False),
    (80, 250, False),
    (-61, 0, True),
    (81, 0, True),
    (0, -61, True),
    (0, 251, True),
]


@pytest.mark.parametrize(("ambient_c", "top_oil_c", "is_lost"), SENSORS)
def test_a_sensor_gives_the_air_and_the_oil(ambient_c, top_oil_c, is_lost):
    site = heated(sensor=True, probe={"ambient_c": ambient_c, "top_oil_c": top_oil_c}).read()
    assert (site.cause == Cause.METER_LOST) == is_lost
    expected_c = ambient_c + 50 if top_oil_c in (-61, 251) else top_oil_c
    assert site.status["transformers"]["t"]["top_oil_c"] == approx(expected_c, abs=0.02)
