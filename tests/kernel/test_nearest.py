import math
import random

import pytest
from pytest import approx

from edge.control.image import Node
from edge.control.kernel import NONE, other_leg
from edge.control.nearest import Variable, bend, find_nearest, spread
from tests.kernel.rows import row, table

INF = math.inf
SIDES = pytest.mark.parametrize("side", [1, -1])


def free(want, weight=1, path=(-99, -99, -99, 99, 99, 99), **fields):
    return {"want": want, "weight": weight, "path": list(path), "straight_until": INF, **fields}


def circle(q_want=80, q_low=-100, q_high=100):
    """Of radius 100."""
    straight_until = math.sqrt(100**2 - min(max(q_want, q_low), q_high) ** 2)
    return {
        "radius": 100,
        "q_want": q_want,
        "q_low": q_low,
        "q_high": q_high,
        "straight_until": straight_until,
    }


def nearest(members, limits, side=1):
    """A limit is its first member, its end, its low and its high. Side -1 solves the mirror image."""
    members = [
        each | {"want": side * each["want"], "path": sorted(side * stop for stop in each["path"])}
        for each in members
    ]
    variables, nodes = table(Variable, *members), table(Node, *({"excess_kw": 7} for _ in limits))
    for node, (first, end, low, high) in zip(nodes, limits, strict=True):
        node.first, node.end, (node.low_kw, node.high_kw) = first, end, sorted((side * low, side * high))
    find_nearest(variables, nodes)
    return list(side * variables["at"]), list(variables["moved_by"]), list(side * nodes["excess_kw"])


BOXES = (0, 10, 20, 30, 40, 50)
CASES = {
    "no limit binds": ([free(5), free(120)], [(0, 2, -INF, 104)], [5, 99], [NONE, NONE], [0]),
    "a cut goes by weight": ([free(50, 1), free(50, 3)], [(0, 2, -INF, 60)], [40, 20], [0, 0], [0]),
    "a small cut": ([free(50), free(50)], [(0, 2, -INF, 99.5)], [49.75, 49.75], [0, 0], [0]),
    "inner boxes are used up first": (
        [free(25, 9, BOXES), free(25)],
        [(0, 2, -INF, 0)],
        [20, -20],
        [0, 0],
        [0],
    ),
    "a request beyond its box": (
        [free(90, 1, BOXES), free(25)],
        [(0, 2, -INF, 50)],
        [30, 20],
        [NONE, 0],
        [0],
    ),
    "then the middle ones": (
        [free(25, 1, BOXES), free(25, 3, BOXES)],
        [(0, 2, -INF, 30)],
        [20, 10],
        [0, 0],
        [0],
    ),
    "just used up": ([free(25, 1, BOXES), free(25, 3, BOXES)], [(0, 2, -INF, 20)], [10, 10], [0, 0], [0]),
    "not quite": ([free(25, 1, BOXES), free(25, 3, BOXES)], [(0, 2, -INF, 20.5)], [10.5, 10], [0, 0], [0]),
    "then the outer": ([free(25, 1, BOXES), free(25, 3, BOXES)], [(0, 2, -INF, 14)], [10, 4], [0, 0], [0]),
    "a limit out of reach": ([free(25, 1, BOXES)], [(0, 1, -INF, -0.5)], [0], [0], [0.5]),
    "by a rounding error": ([free(25, 1, BOXES)], [(0, 1, -INF, -1e-9)], [0], [0], [0]),
    "a group's cut is a ceiling outside it": (
        [free(50), free(50)],
        [(0, 1, -INF, 10), (0, 2, -INF, 50)],
        [10, 40],
        [0, 1],
        [0, 0],
    ),
    "and no floor": ([free(50), free(50)], [(0, 1, -INF, 40), (0, 2, -INF, 20)], [10, 10], [1, 1], [0, 0]),
    "nor is a limit that it just meets": (
        [free(50), free(50)],
        [(0, 1, -INF, 50), (0, 2, -INF, 20)],
        [10, 10],
        [1, 1],
        [0, 0],
    ),
    "the inner of two limits that exclude each other wins": (
        [free(25, 1, BOXES)],
        [(0, 1, 15, INF), (0, 1, -INF, -5)],
        [15],
        [1],
        [0, 20],
    ),
    "an outer limit does not push a group past its own": (
        [free(20), free(50)],
        [(0, 1, 15, 30), (0, 2, -INF, 30)],
        [15, 15],
        [1, 1],
        [0, 0],
    ),
    "even if it then cannot be met": (
        [free(20), free(25, 1, BOXES)],
        [(0, 1, 15, INF), (0, 2, -INF, 10)],
        [15, 0],
        [1, 1],
        [0, 5],
    ),
}


@SIDES
@pytest.mark.parametrize(("members", "limits", "at", "moved_by", "excess"), CASES.values(), ids=CASES)
def test_the_nearest_point(side, members, limits, at, moved_by, excess):
    assert nearest(members, limits, side) == (approx(at), moved_by, approx(excess, abs=1e-12))


@SIDES
@pytest.mark.parametrize(
    ("fields", "aim", "found"),
    [
        *[(circle(), 60, 60), (circle(160, q_high=80), 120, 60), (circle(160, q_high=90), 120, 60)],
        *[(circle(160, q_high=60), 120, 80), (circle(60, q_low=60), 900, 80), (circle(-160), 120, 60)],
    ],
)
def test_a_point_outside_the_circle_moves_to_its_nearest_within_the_kvar_range(side, fields, aim, found):
    assert bend(row(Variable, **fields), side * aim)[0] == approx(side * found)


def test_where_margins_make_a_limits_ends_cross_the_upper_one_holds_and_the_lower_is_unmet():
    variables, nodes = table(Variable, free(25)), table(Node, {"end": 1, "low_kw": 30, "high_kw": 20})
    find_nearest(variables, nodes)
    assert (variables[0].at, nodes[0].excess_kw) == approx((20, -10))


@SIDES
def test_a_spread_finds_its_total_in_a_range_that_runs_on_beyond_the_circle(side):
    low, high = sorted((side * 30, side * 90))
    variables = table(Variable, free(0, low=low, high=high) | circle(5, q_low=80))
    spread(variables, side * 50, side * 1e9, 1e-9)
    assert variables[0].found == approx(side * 50)


@pytest.mark.parametrize(("aim", "found"), [(4, 7), (8, 10), (12, 10), (20, 17)])
def test_a_grip_holds_a_variable_at_rest_until_it_is_overcome(aim, found):
    assert bend(row(Variable, rest=10, grip=3, straight_until=INF), aim)[0] == found


def test_a_leg_longer_than_the_radius_leaves_no_room():
    assert (other_leg(5, 3), other_leg(5, 5), other_leg(5, 5.000001)) == (4, 0, 0)


GRIPPED = {"rest": 10, "grip": 3, "straight_until": INF}


@pytest.mark.parametrize(
    ("fields", "aim"), [(circle(), 30), (circle(), 90), (circle(q_low=80), 90), (GRIPPED, 11), (GRIPPED, 20)]
)
def test_the_slope_is_the_derivative(fields, aim):
    variable = row(Variable, **fields)
    rise = bend(variable, aim + 1e-4)[0] - bend(variable, aim - 1e-4)[0]
    assert bend(variable, aim)[1] == approx(rise / 2e-4, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_spread_meets_its_total_from_any_start(seed):
    """Starts far out, where all is flat, so the answer depends on knowing how far the pull can matter."""
    chance = random.Random(seed)
    for _ in range(6):
        members = []
        for _ in range(chance.choice([1, 1, 2, 5])):
            low, high = sorted(chance.choice([-100, 100, chance.uniform(-99, 99)]) for _ in range(2))
            gripped = {"rest": chance.uniform(low, high), "grip": 200}
            shape = chance.choice([{}, gripped, circle(chance.choice([-300, -80, 5, 95]))])
            members.append(
                free(chance.uniform(-200, 200), chance.choice([0.01, 1, 50]), low=low, high=high) | shape
            )
        variables, share = table(Variable, *members), chance.choice([0.002, 0.5, 0.998])
        total = sum(each["low"] + share * (each["high"] - each["low"]) for each in members)
        pull = spread(variables, total, chance.choice([-1e9, 0, 1e9]), 1e-9)
        assert sum(variables["found"]) == approx(total, abs=1e-8)
        for variable in variables:  # one pull for all is what makes it the nearest point
            unbounded = bend(variable, variable.want + variable.weight * pull)[0]
            assert variable.found == approx(min(max(unbounded, variable.low), variable.high))
