"""A switching step, on the network as it would be afterwards."""

import math
from types import SimpleNamespace

import pytest
from pytest import approx

from edge.control.image import Cause, Cycle, Device, Node, Rule
from edge.control.kernel import NONE
from edge.control.network.afterwards import _given_kw, judge_afterwards
from edge.control.switching.image import Operation
from edge.control.switching.tables import Request, Standing
from tests.kernel.paper import BATTERY, METER, Desk, found
from tests.kernel.rows import row, ruling, table, unit
from tests.kernel.street import (
    BASE_A,
    CLOSED,
    OPEN,
    bare,
    breaker,
    call,
    line,
    street,
    voltage_pu,
    wired,
    yard,
)


def judged(site, name, closes, may_loop=False, also_closed=None):
    names = [switch.name for switch in site.site.network.model.switches]
    fields = {
        "switch": names.index(name),
        "closes": closes,
        "may_loop": may_loop,
        "flow__rule": Rule.PERMIT_KW,
    }
    operations = table(Operation, fields | {"also_closed": names.index(also_closed) if also_closed else NONE})
    cycles, devices, nodes, *_, nets, _ = site.checker.arguments
    before = site.status
    call(judge_afterwards, cycles[0], devices, nodes[-1], nets[0], operations[0])
    near = {"voltages_pu": approx(before["voltages_pu"], abs=2e-4)}
    assert site.status == before | near | {"loadings_pct": approx(before["loadings_pct"], abs=0.5)}
    return found(site.checker.finding(operations[0].flow)) if operations[0].flow.rule else None


def unlimited(**but):
    return row(Node, **{"min_kw": -math.inf, "max_kw": math.inf} | but)


def powers(**by_bus):
    """Typical powers in kW."""
    tables = {"loads": {}, "generators": {}}
    for bus, p_kw in by_bus.items():
        tables["loads" if p_kw < 0 else "generators"][f"at_{bus}"] = {"bus": bus, "p_kw": p_kw}
    return tables


def meter(p_kw, ohm=1):
    return {"p_kw": p_kw / voltage_pu(p_kw, ohm)}


def voltage(p_kw):
    rule, limit_pu = ("OVERVOLTAGE", 1.05) if p_kw > 0 else ("UNDERVOLTAGE", 0.95)
    return rule, "far", limit_pu, approx(voltage_pu(p_kw), abs=2e-4)


@pytest.mark.parametrize(("p_kw", "passes"), [(-47.4, True), (-47.6, False), (52.4, True), (52.6, False)])
def test_closing_is_judged_with_the_typical_powers_that_it_picks_up(p_kw, passes):
    site = yard(powers(shed=p_kw), out=OPEN).read()
    assert judged(site, "out", closes=True) == (None if passes else voltage(p_kw))


@pytest.mark.parametrize(("live_kw", "shown_kw", "then_kw"), [(-10, -15, -60), (-1, -11, -1 - 30 - 4 * 10)])
def test_they_are_scaled_like_the_live_ones_but_not_far_beyond_those(live_kw, shown_kw, then_kw):
    site = yard(powers(far=live_kw, shed=-30), out=OPEN, meter=meter(shown_kw)).read()
    assert judged(site, "out", closes=True) == voltage(then_kw)


@pytest.mark.parametrize("p_kw", [60, -60])
def test_a_dead_device_may_wake_at_its_setpoint(p_kw):
    site = yard(devices={"cut": BATTERY | {"bus": "shed", "safe_kw": p_kw}}, out=OPEN).read(3)
    assert judged(site, "out", closes=True) == voltage(p_kw)


def test_a_current_is_named_before_a_voltage_and_a_collapse_before_both():
    rated = {"lines": {"first": line("supply", "near", max_current_a=0.055 * BASE_A)}}
    site = yard(powers(shed=-56.4) | rated, out=OPEN).read()
    assert judged(site, "out", closes=True) == (
        "CURRENT",
        "first",
        approx(0.055 * BASE_A, abs=1e-3),
        approx(0.06 * BASE_A, abs=0.02),
    )
    assert judged(yard(powers(shed=-300), out=OPEN).read(), "out", closes=True)[:2] == ("NO_FLOW", "network")


@pytest.mark.parametrize("rated", [{}, {"max_current_a": 20}], ids=["voltage", "current"])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("picked_up_kw", "passes"), [(-5, True), (0.001, True), (0.5, False)])
def test_past_a_limit_a_step_must_leave_it_no_worse(side, picked_up_kw, passes, rated):
    network = powers(far=side * 60, shed=side * picked_up_kw) | {
        "lines": {"first": line("supply", "near", **rated)}
    }
    site = yard(network, out=OPEN, meter=meter(side * 60)).read()
    finding = judged(site, "out", closes=True)
    assert (finding and finding[0]) == (None if passes else "CURRENT" if rated else voltage(side)[0])


@pytest.mark.parametrize(("tagged", "rule"), [(False, Rule.UNDERVOLTAGE), (True, Rule.NONE)])
def test_the_step_checks_the_flow_of_an_operation_that_is_asked_for_and_cleared(tagged, rule):
    site = yard(powers(shed=-60), out=OPEN).read()
    replies = {
        name: SimpleNamespace(read_at_s=site.now_s, values=values | {"local": 0})
        for name, values in site.readings.items()
    }
    switching = site.checker.switching
    switching.ask(Request("out", closes=True), Standing(tagged=tagged), replies)
    switching.ask_nothing()
    site.read()
    assert not switching.arguments.operations[0].cleared
    switching.ask(Request("out", closes=True), Standing(tagged=tagged), replies)
    site.read()
    assert (switching.block() is None, switching.arguments.operations[0].flow.rule) == (not tagged, rule)


def test_the_step_holds_an_operation_to_the_grids_limits_and_not_a_groups():
    site = Desk(
        {"battery": BATTERY | {"bus": "far"}, "out": breaker("far", "shed")},
        network=street(buses={"shed": {"kv": 1}}, **powers(shed=-30)),
        grid={"meter": "meter", "max_import_kw": 20},
        groups={"inner": {"members": ["battery"], "max_import_kw": 99}},
    )
    replies = {"out": SimpleNamespace(read_at_s=1, values=OPEN | {"local": 0})}
    site.checker.switching.ask(Request("out", closes=True), Standing(), replies)
    site.cycle(out=OPEN, meter={"q_kvar": 0, "voltage_v": 1000})
    assert ruling(site.checker.switching.arguments.operations[0].flow) == ("IMPORT_LIMIT", -20, -30)


def test_a_loop_needs_a_listed_tie_and_leave_to_close_it():
    site = yard(devices={"other": breaker("end", "near", normally="open")}, other=OPEN).read()
    assert judged(site, "tie", closes=True, may_loop=True) is None
    assert judged(site, "tie", closes=True)[:2] in [("LOOP", name) for name in ("first", "second", "spare")]
    assert judged(site, "other", closes=True, may_loop=True)[0] == "LOOP"


def test_a_second_loop_is_refused_and_the_way_out_of_two_is_open():
    ties = {
        name: breaker("end", bus, normally="open") for name, bus in (("other", "near"), ("third", "supply"))
    }
    site = yard({"ties": ["tie", *ties]}, ties, other=OPEN, third=OPEN, tie=CLOSED).read()
    assert judged(site, "other", closes=True, may_loop=True)[0] == "LOOP"
    assert judged(site, "out", closes=False) is None
    site.read(other=CLOSED)
    assert [judged(site, name, closes=False, may_loop=True) for name in ("tie", "out")] == [None, None]


def test_the_opening_that_ends_a_transfer_is_rehearsed_with_the_tie_closed():
    network = powers(shed=-40) | {"lines": {"spare": line("supply", "end", length_km=4)}}
    site = yard(network, {"tie": breaker("end", "shed", normally="open")}, meter=meter(-40)).read()
    assert judged(site, "out", closes=False, may_loop=True) is None
    finding = judged(site, "out", closes=False, may_loop=True, also_closed="tie")
    assert (finding[0], finding[3]) == ("UNDERVOLTAGE", approx(voltage_pu(-40, ohm=2), abs=2e-4))


def test_what_a_meter_shows_beyond_the_model_counts_afterwards_too():
    site = yard(
        powers(shed=-29.1), {"probe": METER | {"bus": "near"}}, out=OPEN, probe={"voltage_v": 970}
    ).read()
    assert judged(site, "out", closes=True) == ("UNDERVOLTAGE", "far", 0.95, approx(0.94, abs=2e-4))


@pytest.mark.parametrize("lost", ["meter", "probe", "out"])
def test_nothing_passes_while_the_flow_is_unknown(lost):
    site = (
        yard(devices={"probe": METER | {"bus": "near"}}, probe={"voltage_v": 1000})
        .read()
        .read(1, 6, **{lost: None})
    )
    assert judged(site, "tie", closes=True)[:2] == ("NO_MODEL", "network")


class Closing:
    """Per unit: an ohm leads to bus 1, from where a switch closes on bus 2 and a short line to bus 3."""

    def __init__(
        self, buses=None, ratings_pu=9, levers=(), units=(), cycle=None, first_pu=9, grid=None, **net
    ):
        limits = {"min_pu": 0.95, "max_pu": 1.05, "excess_before": 7}
        self.net = wired(
            (0, 1, {"series_pu": 1, "ratings_pu": first_pu, "excess_before": 7}),
            (2, 3, {"series_pu": 1e-6, "ratings_pu": ratings_pu, "excess_before": 7}),
            buses={n: limits | (buses or {}).get(n, {}) for n in (1, 2, 3)},
            switches=[{"first_bus": 1, "second_bus": 2}],
            levers=list(levers),
            **net,
        )
        self.net.stations[-1].excess = 7
        operation = row(Operation, closes=True, also_closed=NONE)
        cycle = row(Cycle, **{"meter__fresh": True} | (cycle or {}))
        call(judge_afterwards, cycle, table(Device, *units), unlimited(**grid or {}), self.net, operation)
        self.verdict = ruling(operation.flow)
        self.rule = self.verdict and self.verdict[0]


@pytest.mark.parametrize(
    "cycle",
    [{"hindrance": Cause.METER_LOST}, {"hindrance": Cause.NETWORK_LOOPED, "meter__fresh": False}],
    ids=["another meter", "the grid meter, behind a loop"],
)
def test_a_lost_meter_leaves_no_model(cycle):
    assert Closing(cycle=cycle).verdict == ("NO_MODEL", 0, 0)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("dead", "now_kw", "setpoint_kw", "bias_kw", "passes"),
    [(True, 0, 60, 0, False), (True, 60, 0, 0, False), (False, 0, 60, 0, True), (False, 40, 0, 20, False)],
)
def test_a_device_counts_with_its_bias_and_only_a_dead_one_at_its_setpoint(
    side, dead, now_kw, setpoint_kw, bias_kw, passes
):
    active = {"bus": 3, "present_low": side * now_kw, "present_high": side * now_kw}
    levers = [active | {"over": bias_kw, "under": bias_kw}, {"bus": 3, "reactive": True}]
    site = Closing(levers=levers, units=[unit(dead=dead, output__p_kw=side * setpoint_kw, belief__high_kw=3)])
    worst_pu = approx(voltage_pu(side * 60), abs=2e-5)
    assert (site.verdict and site.verdict[2]) == (None if passes else worst_pu)
    assert (site.net.levers[0].low, site.net.levers[0].high) == (0, 3)  # as it is now


@pytest.mark.parametrize(("name", "way"), [("min_pu", 1), ("max_pu", -1)])
def test_what_was_inside_its_limit_or_dead_may_not_pass_it_at_all(name, way):
    other = {"min_pu": {"max_pu": 1.001}, "max_pu": {"min_pu": 0.999}}[name]
    assert Closing({3: {name: 1}}).verdict is None
    assert Closing({3: {name: 1 + way * 5e-5}}).verdict[1:] == (1 + way * 5e-5, 1, 3)
    assert Closing({1: {name: 1 - way * 1e-3}, 2: {"typical_pu": -way * 1.05e-3}}).verdict[-1] == 1
    assert Closing({1: {name: 1 + way * 0.02}, 2: {name: 1 + way * 0.01} | other}).verdict is None


def test_a_branch_that_was_dead_may_not_be_overloaded_and_is_named_before_a_worse_voltage():
    load = {3: {"typical_pu": -0.0475, "min_pu": 1.4}}
    assert Closing(load, ratings_pu=0.049).verdict == ("CURRENT", 49, approx(50, abs=0.01), 1)


def test_of_two_buses_that_are_worsened_alike_the_nearer_is_named():
    assert Closing({2: {"typical_pu": -0.0564}}).verdict == ("UNDERVOLTAGE", 0.95, approx(0.94, abs=2e-5), 1)


@pytest.mark.parametrize(
    ("live_kw", "off_by", "dead_kw", "then_kw"),
    [
        (-10, 0.5, -50, -5 - 50),
        (-10, -0.5, -40, -15 - 40),
        (-20, -1, -5, -40 - 10),
        (-1, -10, -30, -11 - 30 - 3 * 10),
    ],
    ids=[
        "the rest draws less",
        "too much either way",
        "no further off than the rest",
        "nor by over three times its kW",
    ],
)
def test_what_wakes_is_tried_at_its_typical_power_and_then_as_far_off_as_the_rest(
    live_kw, off_by, dead_kw, then_kw
):
    buses = {n: {"typical_pu": kw / 1000, "size_pu": -kw / 1000} for n, kw in ((1, live_kw), (2, dead_kw))}
    site = Closing(buses, unexplained_pu=off_by)
    assert site.verdict[:3] == ("UNDERVOLTAGE", 0.95, approx(voltage_pu(then_kw), abs=2e-5))


def test_a_bus_that_stays_dead_takes_power_from_no_junction():
    net = wired((0, 1, {}), buses={2: {"size_pu": 1}}, switches=[{}], unexplained_pu=1)
    call(
        judge_afterwards,
        row(Cycle, meter__fresh=True),
        [],
        unlimited(),
        net,
        row(Operation, also_closed=NONE),
    )
    assert not net.stations[2:]["base_pu"].any()


def test_the_connection_point_gets_the_base_and_the_live_devices_active_power_less_the_losses():
    levers = [{"low": 5, "high": 8}, {"junction": NONE, "low": 99, "high": 99}]
    net = bare(
        junctions=[{}, {}],
        stations=[{"base_pu": base_pu} for base_pu in (0.01 + 0.5j, -0.03, 9)],
        levers=[*levers, {"reactive": True, "low": 70, "high": 70}],
        losses_low_pu=0.001 + 0.1j,
        losses_high_pu=0.002,
    )
    assert call(_given_kw, net) == approx((10 - 30 + 5 - 1, 10 - 30 + 8 - 2))


@pytest.mark.parametrize(("side", "rule"), [(1, "EXPORT_LIMIT"), (-1, "IMPORT_LIMIT")])
@pytest.mark.parametrize(
    ("live_kw", "picked_up_kw", "passes"),
    [(10, 10, True), (10, 10.5, False), (30, -5, True), (30, 0.01, True), (30, 0.5, False)],
)
def test_a_step_must_keep_the_grid_limits_or_leave_them_no_worse(side, rule, live_kw, picked_up_kw, passes):
    """A device may give 2 kW either way."""
    buses = {1: {"typical_pu": side * live_kw / 1000}, 2: {"typical_pu": side * picked_up_kw / 1000}}
    levers = [{"bus": 1, "present_low": -2, "present_high": 2}]
    site = Closing(buses, levers=levers, units=[unit()], grid={"min_kw": -22, "max_kw": 22})
    assert site.verdict == (None if passes else (rule, side * 22, side * (live_kw + picked_up_kw + 2)))


def test_the_networks_own_limit_is_named_before_the_grids():
    assert Closing({2: {"typical_pu": 0.06}}, grid={"max_kw": 22}).rule == "OVERVOLTAGE"


@pytest.mark.parametrize(
    ("p_pu", "also_closed", "is_due"),
    [(0, NONE, True), (-9, NONE, False), (0, 0, False)],
    ids=["cleared", "refused", "rehearsed"],
)
def test_only_a_switch_that_is_cleared_to_move_is_awaited_for_its_travel_time(p_pu, also_closed, is_due):
    net = wired(
        (0, 1, {}),
        buses={2: {}, 3: {"typical_pu": p_pu}},
        switches=[{"first_bus": 1, "second_bus": bus} for bus in (2, 3)],
        contacts=[{"switch": 1, "travel_s": 7}, {"switch": 0, "travel_s": 9}],
    )
    cycle = row(Cycle, now_s=100, meter__fresh=True)
    operation = row(Operation, switch=1, closes=True, also_closed=also_closed)
    call(judge_afterwards, cycle, [], unlimited(), net, operation)
    assert (cycle.switch_is_due, *net.contacts[:2]["due_to_move_until_s"]) == (is_due, 107 * is_due, 0)


def test_with_no_flow_now_any_flow_is_better():
    buses = {1: {"typical_pu": -0.3}, 3: {"typical_pu": 0.2}}
    assert Closing(buses, ratings_pu=0.1, first_pu=0.01).verdict is None
    site = Closing({3: {"typical_pu": -0.1}}, ratings_pu=0.1, modelled=False)
    assert (site.verdict, site.net.present.converged) == (None, False)


def test_a_limit_with_room_before_counts_as_just_met():
    net = Closing().net
    assert [*net.buses[:4]["excess_before"], *net.branches[:2]["excess_before"]] == [0] * 6


def test_no_other_switch_is_moved_also_in_a_full_table():
    net = wired((0, 1, {}), switches=[{}])
    net.switch_count, net.switches[-1].second_bus = len(net.switches), 1  # it would close a loop
    operation = row(Operation, also_closed=NONE)
    call(judge_afterwards, row(Cycle, meter__fresh=True), [], unlimited(), net, operation)
    assert ruling(operation.flow) is None


def tied(*branches, closes=True, p_pu=0.0, sources=(0,)):
    """The verdict on a listed tie between buses 1 and 2. Bus 3 draws the power, and 4 is joined to 0."""
    buses = {3: {"typical_pu": p_pu}, 4: {}} | {bus: {"source_pu": 1} for bus in sources}
    tie = {"first_bus": 1, "second_bus": 2, "is_tie": True, "closed": not closes}
    net = wired(*branches, buses=buses, switches=[tie, {"second_bus": 4, "closed": True}])
    operation = row(Operation, closes=closes, may_loop=True, also_closed=NONE)
    call(judge_afterwards, row(Cycle, meter__fresh=True), [], unlimited(), net, operation)
    return ruling(operation.flow)


def test_a_loop_that_may_close_is_still_judged_by_its_flow():
    """Two equal ways would share the load, and the one that was idle is too weak."""
    branches = (0, 1, {}), (1, 3, {}), (0, 2, {"ratings_pu": 0.001})
    amps = 1000 * 0.02 / voltage_pu(-20, ohm=0.75) / 2
    assert tied(*branches, p_pu=-0.02) == ("CURRENT", 1, approx(amps, abs=0.02), 2)


def test_joining_two_sources_is_a_second_loop():
    assert tied((0, 3, {}), (0, 3, {}), sources=(0, 1, 2)) == ("LOOP", 0, 0, 0)


def test_a_step_that_leaves_two_loops_needs_no_flow():
    ring = (0, 3, {}), (0, 3, {})
    assert tied(*ring, closes=False, p_pu=-9) == ("NO_FLOW", 0, 0)
    assert tied(*ring, closes=False, p_pu=-9, sources=(0, 4)) is None
