"""Which limits are in play, their gains against a plain solve of Kirchhoff's laws, and their wording."""

import math

import numpy as np
import pytest
from pytest import approx

from edge.control.image import Rule, Verdict
from edge.control.kernel import NONE
from edge.control.network.gains import block_count, find_gains, gain
from edge.control.network.image import MAX_ROWS, Limit
from edge.control.network.rows import find_rows, keep_priced_rows, rule_on_collapse, rule_on_limit
from edge.control.network.trial import solve_range
from tests.kernel.rows import put, row, ruling
from tests.kernel.street import bare, call, gains_of, phasors, wired

CURRENT, HIGH, LOW = Limit


def with_gains(net, *rows):
    """Rows are a limit and a junction. What is left from earlier rows must not matter."""

    def solve(net):
        assert solve_range(net, net.trial)
        for block in range(block_count(net)):
            find_gains(net, block)

    put(net, rows=[{"limit": limit, "junction": at} for limit, at in rows], row_count=len(rows))
    put(net.rows[len(rows)], limit=HIGH, junction=1)
    put(net, effects=[phasors(7 + 7j, 7 + 7j)] * 9)
    call(solve, net)
    return gains_of(net)


def kirchhoff(net, powers):
    """Each bus's voltage, and the current into each end of each branch. Bus 0 is the source."""
    ends = np.zeros((net.branch_count, 2, net.bus_count), complex)
    admittances, given = np.diag(net.buses[: net.bus_count]["shunt_pu"]), np.zeros(net.bus_count, complex)
    for end, branch in zip(ends, net.branches, strict=False):
        pair = [branch.first_bus, branch.second_bus]
        end[:, pair] = np.outer([1 / branch.ratio, -1], [1 / branch.ratio, -1]) / branch.series_pu
        admittances[pair] += end
    for lever, power in zip(net.levers, powers, strict=False):
        given[lever.bus] += power * (1j if lever.reactive else 1) / 1000
    volts, impedances = np.ones(net.bus_count, complex), np.linalg.inv(admittances[1:, 1:])
    for _ in range(30):
        volts[1:] = impedances @ ((given / volts).conjugate()[1:] - admittances[1:, 0])
    return abs(volts), abs(ends @ volts)


@pytest.mark.parametrize(("looped", "tolerance"), [(False, 0.01), (True, 0.003)], ids=["radial", "looped"])
def test_gains_are_the_slopes_of_kirchhoffs_laws(looped, tolerance):
    """The transformer steps up to about 2. Its first end is the worse, and the line's second."""
    transformer = {"ratio": 0.5, "series_pu": 0.1 + 0.4j, "ratings_pu": [0.1, 0.2]}
    line = {"series_pu": 0.3 + 0.2j, "ratings_pu": [0.5, 0.25]}
    powers = np.array([-200.0, -300, 250])
    levers = [{"bus": 1, "weight": 10}, {"bus": 2, "weight": 20}, {"bus": 2, "weight": 30, "reactive": True}]
    net = wired(
        (0, 1, transformer),
        (1, 2, line),
        *[(1, 3, {"series_pu": 0.2j}), (3, 2, line)] * looped,
        buses={2: {"shunt_pu": 0.02 + 0.05j}},
        levers=[lever | {"low": p, "high": p} for lever, p in zip(levers, powers, strict=True)],
    )
    first, second = net.buses[1].junction, net.buses[2].junction

    def excesses(powers):
        volts, amps = kirchhoff(net, powers)
        return np.array([amps[0, 0] / 0.2, volts[1], -volts[2], volts[2], amps[1, 1] / 0.25, -volts[1]])

    rows = (CURRENT, first), (HIGH, first), (LOW, second), (HIGH, second), (CURRENT, second), (LOW, first)
    gains = with_gains(net, *rows)
    slopes = np.array([excesses(powers + nudge) - excesses(powers - nudge) for nudge in np.eye(3)]).T / 2
    largest = abs(slopes).max(axis=1)
    assert net.rows[:6]["scale"] == approx(largest, rel=tolerance)
    assert gains == approx(slopes / largest[:, None], abs=tolerance)
    assert net.rows[:6]["reach"] == approx(abs(gains) @ [10, 20, 30])
    assert (list(net.blocks[:3]["up_to_date"]), net.rows[6].scale) == ([True, True, False], 0)
    assert [call(gain, net, at, 2) for at in range(6)] == list(gains[:, 2])


@pytest.mark.parametrize(
    ("ratings_pu", "scale"), [([0.1, 0.5], 0.002), ([9, 0.5], 0.001)], ids=["first", "second"]
)
def test_a_transformers_current_is_followed_at_its_worse_end(ratings_pu, scale):
    net = wired((0, 1, {"ratio": 0.5, "ratings_pu": ratings_pu}), levers=[{"bus": 1}])
    with_gains(net, (CURRENT, 1))
    assert net.rows[0].scale == approx(scale)


def test_a_lever_with_next_to_no_effect_has_no_gain_and_nothing_moves_a_source():
    levers = [{"bus": bus} for bus in (2, 1, 3)]
    net = wired((0, 1, {"series_pu": 1e-5}), (1, 2, {"series_pu": 1}), buses={3: {}}, levers=levers)
    net.effects[-1].volts_re, net.stations[-1].inverse_pu = 7, 1
    gains = with_gains(net, (HIGH, 2), (LOW, 2), (HIGH, 0))
    assert gains[:, 0] == approx([1, -1, 0], abs=5e-4)
    assert not gains[:, 1:].any()
    assert net.rows[:3]["scale"] == approx([1e-3, 1e-3, 0], rel=1e-4)


@pytest.mark.parametrize(("low", "high", "way"), [(-6, 1, -1), (-1, 6, 1), (-6, -1, -1), (1, 6, 1)], ids=str)
@pytest.mark.parametrize("reactive", [False, True])
def test_a_current_is_worsened_in_the_direction_of_its_larger_flow(low, high, way, reactive):
    lever = {"bus": 1, "low": low, "high": high, "reactive": reactive}
    net = wired((0, 1, {"ratings_pu": 1}), levers=[lever])
    assert with_gains(net, (CURRENT, 1))[0] == approx([way], abs=1e-3)


def test_of_two_opposite_currents_of_one_size_the_high_flows_counts():
    net = wired((0, 1, {"ratings_pu": 1}), levers=[{"bus": 1}])
    put(net, rows=[{"limit": CURRENT, "junction": 1}], row_count=1)
    call(find_gains, put(net, trial__junctions=[phasors(), phasors(1, [0.1, -0.1])]), 0)
    assert gains_of(net)[0] == approx([1], abs=1e-3)


def test_a_branch_that_carries_nothing_in_the_model_is_taken_to_import():
    net = wired((0, 1, {"ratings_pu": 0.5}), levers=[{"bus": 1}, {"bus": 1, "reactive": True}])
    assert (with_gains(net, (CURRENT, 1))[0], net.rows[0].scale) == (approx([-1, 0], abs=1e-3), approx(0.002))


def chain(limit, *excesses, amps=(), **fields):
    """From the source outward."""
    net = wired(*((n, n + 1, {"ratings_pu": 1}) for n in range(len(excesses) - 1)), **fields)
    net.stations[: len(excesses)]["excess"][:, limit] = excesses
    net.stations[: len(excesses)]["outdone"], net.stations[-1].excess = True, 7
    return put(net, trial__junctions=[phasors(amps=each) for each in amps or [1] * len(excesses)])


def in_play(net):
    return net.rows[: net.row_count][["limit", "junction", "excess"]].tolist()


@pytest.mark.parametrize("limit", [HIGH, LOW])
@pytest.mark.parametrize(
    ("excesses", "junctions"),
    [
        ((0, 0.1, 0.3, 0.2, 0, 0.1), [2, 5]),
        ((0, 0.2, 0.2, -0.1, 0, 0), [1]),
        ((0.3, 0.2, 0.1), [0, 1]),
        ((0.1, 0.2, 0.3), [0, 2]),
        ((0, -0.1, 0), []),
    ],
    ids=str,
)
def test_only_the_worst_voltage_of_each_stretch_is_in_play(limit, excesses, junctions):
    net = chain(limit, *excesses)
    assert call(find_rows, net)
    assert in_play(net) == [(limit, at, excesses[at]) for at in junctions]


@pytest.mark.parametrize(
    ("excess", "amps", "junctions"),
    [
        (0.1, 0.3, [1]),
        (0.1, 0.3 - 0.05j, [1]),
        (0.1, -0.1 + 0.3j, [1]),
        (0.3, 0.3, [1, 2]),
        (0.1, [-0.3, 0.3], [1, 2]),
        (0.1, [0.3, -0.3], [1, 2]),
        (0.1, [0, 0.3], [1, 2]),
        (0.1, [0.3, 0], [1, 2]),
        (0.1, 0.3 - 0.1j, [1, 2]),
        (0.1, -0.1 + 0.05j, [1]),
    ],
    ids=str,
)
def test_a_current_is_left_to_a_worse_one_before_it_that_flows_the_same_way(excess, amps, junctions):
    net = chain(CURRENT, -math.inf, 0.2, excess, amps=[0, 0.1 + 0.4j, amps])
    call(find_rows, net)
    assert [at for _, at, _ in in_play(net)] == junctions


STALE = {"price": 7, "tier_prices": 7, "unmet": True, "was_priced": True, "verdict_now__rule": Rule.CURRENT}
BEGUN = ["price", "unmet", "was_priced"]


def test_a_limit_is_added_once_and_afresh_and_the_old_rows_are_kept_up():
    old = [{"limit": LOW, "junction": 1}, {"limit": HIGH, "junction": 0}, {"limit": HIGH, "junction": 3}]
    old += [{"limit": LOW, "junction": 2}, {"limit": LOW, "junction": 3}]
    net = chain(HIGH, -0.1, 0.2, 0, 0.3, rows=[STALE | each for each in [*old, {}]], levers=[{"bus": 3}])
    put(net, row_count=5, blocks=[{"up_to_date": True}] * 2)
    assert call(find_rows, net)
    assert in_play(net) == [
        (LOW, 1, 0),
        (HIGH, 0, -0.1),
        (HIGH, 3, 0.3),
        (LOW, 2, 0),
        (LOW, 3, 0),
        (HIGH, 1, 0.2),
    ]
    assert (net.rows[5][BEGUN].item(), ruling(net.rows[5].verdict_now)) == ((0, False, False), None)
    assert (list(net.rows[5].tier_prices), net.rows[2].price) == ([0] * 4, 7)
    assert gains_of(net)[:, 0] == approx([0, 0, 0, 0, -1, 1], abs=1e-3)  # the first four were up to date


def test_a_currents_gains_are_found_again_in_every_trial():
    rows = [{"limit": HIGH, "junction": 1}] * 4 + [{"limit": CURRENT, "junction": 1}]
    net = chain(CURRENT, 0, 0, rows=rows, levers=[{"bus": 1}], blocks=[{"up_to_date": True}] * 2)
    call(find_rows, net)
    assert gains_of(net)[:, 0] == approx([0, 0, 0, 0, -1], abs=1e-3)


@pytest.mark.parametrize("spare", [0, 1, 2])
def test_it_says_whether_there_was_room_for_every_row(spare):
    rows = [{"limit": HIGH, "junction": 5}] * (MAX_ROWS - spare)
    net = chain(HIGH, 0, 0.1, 0, 0.1, 0, 0.1, rows=rows, blocks=[{"up_to_date": True}] * (MAX_ROWS // 4))
    assert (call(find_rows, net), net.row_count) == (spare == 2, MAX_ROWS)


def test_a_cycle_starts_with_the_rows_that_had_a_price_and_without_their_gains():
    rows = [STALE | {"limit": n % 3, "junction": n, "tier_prices": [n, 1, 2, 3]} for n in range(6)]
    rows[0]["was_priced"] = False
    net = bare(rows=rows, blocks=[{"up_to_date": True}] * 2)
    call(keep_priced_rows, net)
    kept = net.rows[: net.row_count]
    assert in_play(net) == [(n % 3, n, 0) for n in range(1, 6)]
    assert kept["tier_prices"].tolist() == [[n, 1, 2, 3] for n in range(1, 6)]
    assert (kept[BEGUN].tolist(), kept["verdict_now"]["rule"].any()) == ([(0, False, False)] * 5, False)
    assert not net.blocks["up_to_date"].any()


def worded(net, limit, excess):
    verdict = row(Verdict, node=9, limit=9, value=9)
    call(rule_on_limit, verdict, net, limit, 1, excess)
    return ruling(verdict)


def test_a_voltage_is_worded_with_the_bus_whose_limit_it_is():
    net = bare(stations=[{}, {"min_pu": 0.9, "max_pu": 1.1, "min_bus": 3, "max_bus": 4}])
    assert worded(net, HIGH, 0.02) == ("OVERVOLTAGE", 1.1, 1.12, 4)
    assert worded(net, LOW, 0.02) == ("UNDERVOLTAGE", 0.9, 0.88, 3)


@pytest.mark.parametrize("buses", [(0, 1), (1, 0)], ids=str)
@pytest.mark.parametrize(
    ("ratings_pu", "excess", "limit_a", "value_a"),
    [([0.25, 0.5], 0.2, 25, 35), ([0.5, 0.25], 0.2, 100, 120), ([0.5, 0.25], -2, 100, 0)],
    ids=["first", "second", "never below zero"],
)
def test_a_current_is_worded_in_amperes_at_its_worse_end(buses, ratings_pu, excess, limit_a, value_a):
    """An excess is a share of the second end's rating. The meter's offset is part of the current."""
    fields = {"ratings_pu": ratings_pu, "base_a": [100, 400], "offset_pu": 0.1}
    net = wired((2, 3, {}), (*buses, fields))
    net.heats[-1].most_load = 1
    assert worded(net, CURRENT, excess) == ("CURRENT", limit_a, value_a, 1)


@pytest.mark.parametrize(("buses", "limit_a"), [((0, 1), 200), ((1, 0), 50)], ids=str)
def test_with_both_ends_loaded_alike_a_current_is_worded_at_the_far_one(buses, limit_a):
    net = wired((*buses, {"ratings_pu": 0.5, "base_a": [100, 400]}))
    assert worded(net, CURRENT, 0.5) == ("CURRENT", limit_a, 1.5 * limit_a, 0)


@pytest.mark.parametrize(
    ("first_pu", "allowed_load", "expected"),
    [(9, 1.25, ("HOT_SPOT", 120, 130)), (9, 1.5, ("CURRENT", 600, 630)), (0.1, 1.25, ("CURRENT", 100, 130))],
    ids=["heat", "the short-time ceiling", "the other end"],
)
def test_a_current_that_heat_limits_is_worded_as_a_temperature(first_pu, allowed_load, expected):
    """A load of 1.25 + 0.075 takes the hot spot to 24 + 80 * 1.325 degrees."""
    heat = {"rated_pu": 0.4, "most_load": 1.5, "allowed_load": allowed_load, "ambient_c": 24, "k21": 1}
    heat |= {"hot_spot_gradient_k": 80, "winding_exponent": 1, "max_hot_spot_c": 120, "max_top_oil_c": 99}
    net = wired((0, 1, {"ratings_pu": [first_pu, 0.6], "heat": 0}), heats=[heat])
    assert worded(net, CURRENT, 0.05) == (*expected, 0)


def test_a_collapse_has_no_place_and_no_figures():
    verdict = row(Verdict, node=9, limit=9, value=9)
    call(rule_on_collapse, verdict)
    assert (ruling(verdict), verdict.node) == (("NO_FLOW", 0, 0), NONE)
