"""The ranges that are tried for each device, and who is blamed for what, on records that the test fills."""

import math

import pytest
from pytest import approx

from edge.control.image import Cycle, Device, Kind, Policy, Rule
from edge.control.kernel import NONE, ROUNDING_KW
from edge.control.nearest import Variable
from edge.control.network.blame import _least_gain_at_fault, blame_rows, judge_on_network
from edge.control.network.image import Lever, Limit, Row
from edge.control.network.levers import (
    lay_reactive_paths,
    note_present,
    put_out_reactive,
    try_answer,
    try_on_the_way,
)
from edge.control.network.retreat import _side_of_worst, retreat
from tests.kernel.rows import put, row, ruling, staged, table, unit
from tests.kernel.street import bare, call, phasors, wired

SIDES = pytest.mark.parametrize("side", [1, -1])
INVERTER = [{}, {"reactive": True}]


def ranges(net):
    return net.levers[: net.lever_count][["low", "high"]].tolist()


@pytest.mark.parametrize(
    ("fresh", "p_kw", "sent_kw", "room_kw"),
    [
        (True, 10, (5, 30), (3, 4)),
        (False, 10, (5, 30), (10, 20)),
        (False, 40, (5, 30), (40, 0)),
        (False, -10, (-30, -5), (20, 10)),
        (False, -40, (-30, -5), (0, 40)),
    ],
    ids=str,
)
def test_a_lever_keeps_room_for_a_bias_and_once_lost_for_all_that_it_was_sent(fresh, p_kw, sent_kw, room_kw):
    belief = {"belief__low_kw": 1, "belief__high_kw": 2, "belief__under_kw": 3, "belief__over_kw": 4}
    sent = {"belief__setpoints__low": sent_kw[0], "belief__setpoints__high": sent_kw[1]}
    net = bare(levers=[{}])
    call(
        note_present,
        row(Cycle),
        table(Device, belief | sent | {"power__fresh": fresh, "power__value": p_kw}),
        net,
    )
    found = net.levers[0][["low", "high", "present_low", "present_high", "under", "over"]].item()
    assert found == (1, 2, 1, 2, *room_kw)


@SIDES
def test_reactive_power_may_be_anything_that_was_sent_of_late_and_once_lost_nothing(side):
    net, seen = bare(levers=INVERTER, sent_kvar=[{"span_s": 4}]), []
    for now_s, q_kvar, fresh in ((10, 30, 1), (11, 10, 1), (20, 10, 1), (21, 20, 0), (40, -5, 0), (41, 1, 0)):
        devices = table(Device, {"output__q_kvar": side * q_kvar, "power__fresh": fresh})
        call(note_present, row(Cycle, now_s=now_s), devices, net)
        assert ranges(net)[1] == (net.levers[1].present_low, net.levers[1].present_high)
        seen.append(tuple(side * end for end in ranges(net)[1][::side]))
    assert seen == [(30, 30), (10, 30), (10, 10), (0, 20), (-5, 20), (-5, 20)]


@SIDES
@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({}, (-60, -60, 10, 30, 60, 60)),
        ({"permit": (5, 50)}, (0, 5, 10, 30, 50, 50)),
        ({"permit": (15, 25)}, (0, 15, 15, 25, 25, 25)),
        ({"commanded": False}, (0, 0, 10, 20, 20, 20)),
        ({"commanded": False, "ramp": (-5, 30)}, (0, 0, 0, 20, 20, 20)),
        ({"fresh": False}, (20,) * 6),
        ({"last": (-1, 60)}, (-80, -80, 10, 30, 80, 80)),
        ({"last": (-1, math.sqrt(1e4 - 61**2))}, (-61, -61, 10, 30, 61, 61)),
        ({"last": (-1, 96)}, (-60, -60, 10, 30, 60, 60)),
        ({"last": (0, 60)}, (-60, -60, 10, 30, 60, 60)),
        ({"last": (1, 100)}, (-20, -20, 10, 20, 20, 20)),
    ],
    ids=str,
)
def test_reactive_power_has_its_boxes_inside_what_active_power_leaves_of_the_circle(side, changes, path):
    """20 kvar are asked for beside 80 kW, of 100 kVA. `last` is where the last correction put those kW."""
    given = {
        "permit": (-90, 90),
        "ramp": (10, 30),
        "last": (0, 0),
        "commanded": True,
        "fresh": True,
    } | changes
    (low, high), (q_low, q_high) = (sorted(side * end for end in given[key]) for key in ("permit", "ramp"))
    demand = {"demand__base_kw": 80, "demand__q_kvar": side * 21, "demand__commands_q": given["commanded"]}
    demand |= {"demand__low_kvar": low, "demand__high_kvar": high, "power__fresh": given["fresh"]}
    variables = table(Variable, {"radius": 100, "q_want": side * 20, "q_low": q_low, "q_high": q_high}, {})
    net = bare(levers=[{"last_side": given["last"][0], "last_at": given["last"][1]}, {}])
    call(lay_reactive_paths, table(Device, demand), variables, net)
    assert side * variables[1].path[::side] == approx(path)
    assert variables[1][["at", "rest", "want", "moved_by"]].item() == (side * 20, side * 20, side * 21, NONE)


@SIDES
@pytest.mark.parametrize(("q_kvar", "kept_kvar"), [(50, 50), (70, 60)])
def test_reactive_power_is_tried_and_put_out_inside_the_circle(side, q_kvar, kept_kvar):
    net, devices = bare(levers=[{"under": 1, "over": 2}, INVERTER[1]]), table(Device, {"output__p_kw": 80})
    variables = table(Variable, {"radius": 100, "at": 80}, {"at": side * q_kvar})
    call(try_answer, variables, net)
    assert ranges(net) == [(79, 82), (side * kept_kvar,) * 2]
    put(variables[1], at=0, found=side * q_kvar)
    call(put_out_reactive, devices, variables, net)
    assert devices[0].output.q_kvar == side * kept_kvar


@pytest.mark.parametrize(("ends", "tried"), [((0, 50), (-1, 52)), ((14, 15), (10, 20))], ids=str)
def test_the_way_to_a_setpoint_starts_from_what_is_being_given(ends, tried):
    lever = row(Lever, present_low=10, present_high=20, under=1, over=2)
    call(try_on_the_way, lever, *ends)
    assert (lever.low, lever.high) == tried


def judged(*units, levers=None, **fields):
    """One ohm from the source, where the limits allow -47.5 to 52.5 kW."""
    levers = levers or [{"owner": n} for n in range(len(units))]
    fields = {"levers": [{"bus": 1} | lever for lever in levers]} | fields
    net = wired((0, 1, {"series_pu": 1 + 0.1j}), buses={1: {"min_pu": 0.95, "max_pu": 1.05}}, **fields)
    devices = table(Device, *(unit(demand__policy=Policy.REJECT) | each for each in units))
    call(judge_on_network, devices, net)
    return [Rule(rule).name for rule in devices["output"]["verdict"]["rule"]], net


@SIDES
def test_requests_are_judged_with_their_bias_and_an_uncommanded_device_by_what_it_has_shown(side):
    idle = {"spec__kind": Kind.PV if side > 0 else Kind.LOAD, "belief__side": side, "power__value": side * 5}
    idle |= {"demand__commands_p": False, "demand__p_kw": side * 30}
    _, net = judged(idle, levers=[{"under": 1, "over": 2}])
    low_kw, high_kw = (side * 30, side * 5)[::side]
    assert ranges(net) == [(low_kw - 1, high_kw + 2)]


def test_only_strict_requests_that_add_to_a_broken_limit_are_blamed():
    others = [{"demand__policy": Policy.CORRECT}, {"demand__pooled": True}, {"demand__commands_p": False}]
    others += [{"output__verdict__rule": Rule.PERMIT_KW}, {"demand__p_kw": 0}, {"demand__p_kw": -1}]
    units = [{"demand__p_kw": 60, "spec__free_kw": 99}, {"demand__p_kw": 0.5}]
    units += [{"demand__p_kw": 1} | each for each in others]
    rules, net = judged(*units, rows=[{"limit": Limit.LOW_VOLTAGE, "junction": 1}])
    assert rules == ["OVERVOLTAGE"] * 2 + ["NONE"] * 3 + ["PERMIT_KW", "NONE", "NONE"]
    assert not net.blocks[0].up_to_date
    assert judged(*units, modelled=False)[0][0] == "NONE"


@pytest.mark.parametrize(("q_kvar", "rule"), [(0.5, "OVERVOLTAGE"), (0, "NONE")])
def test_a_request_for_no_reactive_power_adds_to_nothing(q_kvar, rule):
    asked = {"demand__commands_q": True, "demand__q_kvar": q_kvar}
    levers = [{}, {"owner": 1}, {"owner": 1, "reactive": True}]
    assert judged({"demand__p_kw": 60}, asked, levers=levers)[0] == ["OVERVOLTAGE", rule]


def test_a_limit_that_is_just_met_is_blamed_on_nobody():
    """Bus 1 is past its limit. The requests at bus 2 cancel, which leaves it exactly on its own."""
    levers = [{"bus": bus, "owner": n} for n, bus in enumerate((1, 2, 2))]
    net = wired((0, 1, {}), (0, 2, {}), buses={1: {"max_pu": 1}, 2: {"max_pu": 1}}, levers=levers)
    put(net, rows=[{"limit": Limit.HIGH_VOLTAGE, "junction": net.buses[2].junction}], row_count=1)
    devices = table(Device, *(unit(demand__policy=Policy.REJECT, demand__p_kw=kw) for kw in (9, 9, -9)))
    call(judge_on_network, devices, net)
    assert list(devices["output"]["verdict"]["rule"]) == [Rule.OVERVOLTAGE, Rule.NONE, Rule.NONE]


def is_blamed(net, *powers_kw):
    devices = table(Device, *(unit(demand__policy=Policy.REJECT, demand__p_kw=kw) for kw in powers_kw))
    call(judge_on_network, devices, net)
    return [rule != Rule.NONE for rule in devices["output"]["verdict"]["rule"]]


@pytest.mark.parametrize(("share", "blamed"), [(0.04, False), (0.06, True)])
def test_a_request_with_under_a_twentieth_of_the_best_effect_on_a_voltage_is_not_at_fault(share, blamed):
    """The effect goes by the share of the resistance that lies before the device."""
    lines = (0, 1, {"series_pu": share}), (1, 2, {"series_pu": 1 - share})
    net = wired(*lines, buses={2: {"max_pu": 1.01}}, levers=[{"bus": 2}, {"bus": 1, "owner": 1}])
    assert is_blamed(net, 20, 1) == [True, blamed]


@pytest.mark.parametrize(("bus", "load_pu", "blamed"), [(1, 0.06, False), (1, 0.1, True), (0, 0.1, False)])
def test_nor_is_one_that_adds_under_a_twentieth_of_its_power_to_a_current(bus, load_pu, blamed):
    """Through the voltage, a kW drawn at bus 1 adds P * R / (V² * (2V - 1)) beyond it: 0.034 or 0.062."""
    lines = (0, 1, {}), (1, 2, {"series_pu": 1e-3, "ratings_pu": 0.05})
    net = wired(*lines, buses={2: {"typical_pu": -load_pu}}, levers=[{"bus": bus}])
    assert is_blamed(net, -1) == [blamed]


@pytest.mark.parametrize(("scale", "least_gain"), [(1, 0.025), (0.25, 0.1), (0, 0.05)])
def test_that_twentieth_is_in_the_scale_of_the_rows_gains_if_it_has_one(scale, least_gain):
    """The rating is 2 kVA, so a kW through the branch is half of it."""
    net, current = bare(stations=[{"per_rating": 500}]), row(Row, limit=Limit.CURRENT, scale=scale)
    assert call(_least_gain_at_fault, net, current) == approx(least_gain)


class Blamed:
    """A device is cut from 50 kW to 30. A row is a gain and a price, and limits the bus of its own index."""

    def __init__(self, *rows, lever=None, device=None, excess=-0.001, **net):
        cut = {"asked": 50, "last_at": 30, "last_side": -1, "moved_by": NONE, "push": 99, "pushed_by": 9}
        usual = {"limit": Limit.HIGH_VOLTAGE, "scale": 0.001}
        self.net = bare(
            gains=[[gain] for gain, _ in rows],
            rows=[usual | {"junction": n, "price": p, "was_priced": p > 0} for n, (_, p) in enumerate(rows)],
            stations=[{"max_bus": n, "max_pu": 1, "excess": excess} for n in range(len(rows))],
            levers=[cut | (lever or {})],
            **{"grip": 0.2, "trial__converged": True} | net,
        )
        devices = table(Device, {"demand__ramp_low_kw": 45} | (device or {}))
        variables = table(Variable, {"at": 30, "rest": 50, "moved_by": 4})
        call(blame_rows, devices, variables, self.net)
        self.verdict = ruling(devices[0].output.verdict)
        self.bus = self.verdict and self.verdict[-1]
        self.left = variables[0].moved_by, devices[0].demand.ramp_low_kw, self.net.binding


RETREATED = {"shortfall__rule": Rule.NO_CORRECTION, "shortfall__node": 77}


def test_a_row_is_worded_by_what_the_requests_would_have_added():
    net = Blamed(*((gain, 0) for gain in (1, -1, 0.5, 0.25, 0.75))).net
    assert net.rows[:5]["verdict"]["value"] == approx([1.019, 0.999, 1.009, 1.004, 1.014])


@pytest.mark.parametrize(
    ("excess", "converged", "now"),
    [(0.01, True, ("OVERVOLTAGE", 1, 1.01, 0)), (0.01, False, None), (0, True, None)],
)
def test_a_row_that_the_answer_still_breaks_is_unmet(excess, converged, now):
    net = Blamed((1, 1), excess=excess, trial__converged=converged).net
    assert (ruling(net.rows[0].verdict_now), net.any_unmet) == (now, bool(now))


def test_a_move_is_blamed_on_the_row_that_pushed_it_most():
    assert Blamed((1, 1), (0.5, 4), (0.1, 9), (-1, 99), (1, 0.5), (0.5, 4)).bus == 1
    assert Blamed((0.5, 0), (1, 0)).bus == 1  # with no price anywhere, by its gain
    assert Blamed((1, 0), (-1, 1)).bus is None
    assert Blamed((1, 0), (-1, 1), **RETREATED).bus == 0
    site = Blamed((-1, 1), **RETREATED)
    assert (site.bus, site.net.any_unmet) == (77, True)
    assert Blamed((-1, 1), any_unmet=True, shortfall__node=77).net.any_unmet
    assert Blamed((-1, 1), device={"output__verdict__rule": Rule.PERMIT_KW}).verdict[0] == "PERMIT_KW"
    rejected = {"output__verdict__policy": Policy.REJECT, "output__verdict__rule": Rule.PERMIT_KW}
    assert Blamed((1, 1), device=rejected).verdict[0] == "PERMIT_KW"


def test_a_move_is_left_to_its_group_unless_a_row_pushed_by_half_the_grip():
    by_group, by_row, grouped = (4, 45, True), (NONE, 30, True), {"moved_by": 4}
    assert Blamed((1, 0.09), lever=grouped).left == by_group
    assert Blamed((1, 0.11), lever=grouped).left == by_row
    assert Blamed((1, 0.1), lever=grouped, grip=2 * (0.1 + ROUNDING_KW)).left == by_row
    assert Blamed((1, 0.09), lever=grouped, **RETREATED).left == by_row
    assert Blamed((1, 0)).left == by_row
    assert Blamed((1, 0), lever={"last_side": 0}).left == (4, 45, False)


@pytest.mark.parametrize(
    ("stations", "side"),
    [
        ([([0, 0.1, 0], 1), ([0, 0, 0.2], 1)], -1),
        ([([0, 0, 0.1], 1), ([0, 0.2, 0], 1), ([0, 0, 0.15], 1)], 1),
        ([([0, 0.5, 0], -1), ([0.01, 0, 0], 0.1), ([0, 0.5, 0], -1)], -1),
        ([([0, 0, 0.5], 1), ([0.01, 0, 0], -0.1)], 1),
        ([([0, 0, 0.1], -1), ([-0.1, 0, 0], -1)], -1),
        ([([0, 0, 0.1], 1), ([0, 0.1, 0], 1)], -1),  # of equals, the nearer
        ([([0.1, 0, 0], 0)], -1),
        ([([0, 0, 0], 1)], 1),
    ],
    ids=str,
)
def test_a_retreat_is_from_the_worst_current_or_else_the_worst_voltage_but_not_a_sources(stations, side):
    """A station is its excesses, and the current into it."""
    stations = [([0, 0.9 * (side < 0), 0.9 * (side > 0)], 0), *stations]
    net = bare(
        junctions=[{"parent": n - 1} for n in range(len(stations))],
        stations=[{"excess": excess} for excess, _ in stations],
        trial__junctions=[phasors(amps=amps) for _, amps in stations],
    )
    assert call(_side_of_worst, net) == side


@SIDES
def test_a_current_flows_the_way_that_its_meter_shows(side):
    net = bare(
        junctions=[{"parent": NONE}, {}],
        stations=[{}, {"excess": [0.1, 0, 0], "misplaced_pu": -side * 0.3}],
        trial__junctions=[phasors(), phasors(amps=side * 0.2)],
    )
    assert call(_side_of_worst, net) == side


@SIDES
def test_a_retreat_ends_at_the_edge_of_a_path_and_moves_reactive_power_too(side):
    levers = [{"bus": 1}, {"bus": 1, "owner": 1}, {"bus": 1, "owner": 2}, {"bus": 1, "reactive": True}]
    net = wired((0, 1, {}), buses={1: {"typical_pu": -9}}, levers=levers, trial__collapse_side=side)
    paths = [sorted([side * least, *[side * 50] * 5]) for least in (10, -10, 49.5, 0)]
    variables = table(Variable, *({"at": side * 50, "path": path, "radius": 99} for path in paths))
    devices = table(Device, *[unit()] * 3)
    assert not call(retreat, devices, variables, net, Rule.NO_FLOW)
    assert (list(side * variables["at"]), devices["staging"]["forced"].any()) == ([10, 0, 49.5, 0], False)


def test_a_retreat_leaves_alone_a_load_that_it_need_not_move():
    net = wired((0, 1, {}), levers=[{"bus": 1}], trial__collapse_side=-1)
    variables, devices = table(Variable, {"at": -45, "path": [-45] * 6}), table(Device, staged())
    call(retreat, devices, variables, net, Rule.NO_FLOW)
    assert (variables[0].at, devices[0].staging.forced) == (-45, False)
