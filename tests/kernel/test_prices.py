"""The prices of rows, against daqp on the same quadratic problem."""

import math

import daqp
import numpy as np
import pytest
from pytest import approx

from edge.control.image import Node
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.network import prices
from edge.control.network.image import Net
from edge.control.network.prices import settle_prices
from edge.control.records import new_table
from tests.kernel.rows import put, table
from tests.kernel.street import bare, call
from tests.mutation.mirror import interpreted


class Problem:
    """Six variables, of which the first four are a group, under three rows."""

    def __init__(self, seed, box=50, group=math.inf, grip=0.2, solves=60, starts=(0, 0, 0), highest=1e4):
        chance = np.random.default_rng(seed)
        self.weights, self.centres = chance.choice([50.0, 100, 300], 6), chance.uniform(20, 50, 6)
        self.gains, self.box, self.group = chance.uniform(-0.3, 1, (3, 6)), box, group
        self.bounds = self.gains @ (self.centres * chance.uniform(-0.5, 1, 6)) + 1
        rows = [
            {"weight": weight, "path": [-box] * 3 + [box] * 3, "straight_until": math.inf}
            for weight in self.weights
        ]
        self.variables = table(Variable, *(each | {"rest": 999} for each in rows))
        self.nodes = table(Node, {"end": 4, "low_kw": -math.inf, "high_kw": group})
        net = self.net = put(new_table(Net, 1)[0], row_count=3, grip=grip, solves_left=solves)
        net.blocks[0].gains["rows"][:6, :3], net.levers[:6]["centre"] = self.gains.T, self.centres
        net.blocks["curvature"]["rows"], net.blocks["term"], net.factors[:] = 7, 7, 7
        for each, bound, price in zip(net.rows, self.bounds, starts, strict=False):
            put(each, bound=bound, margin=1e-3, highest_price=highest, price=price, step=7)

    def settle(self):
        return interpreted(settle_prices)(self.variables, self.nodes, self.net)

    def exact(self):
        rows = np.vstack([self.gains, [1.0] * 4 + [0] * 2])
        upper = np.array([*[self.box] * 6, *self.bounds, min(self.group, 1e9)], float)
        lower = np.array([*[-self.box] * 6, *[-1e30] * 4], float)
        cost = np.diag(1 / self.weights), -self.centres / self.weights
        point, _, flag, _ = daqp.solve(*cost, rows, upper, lower, np.zeros(10, np.intc))
        assert flag == 1
        return point


@pytest.mark.parametrize("starts", [(0, 0, 0), (30, 0, 5)], ids=["cold", "stale"])
@pytest.mark.parametrize("seed", range(8))
def test_the_prices_lead_to_the_nearest_point(seed, starts):
    problem = Problem(seed, box=[50, 30][seed % 2], group=[math.inf, 80][seed // 4], starts=starts)
    assert problem.settle()
    assert problem.variables["at"] == approx(problem.exact(), abs=0.02)
    assert max(problem.gains @ problem.variables["at"] - problem.bounds) <= 5e-4


@pytest.mark.parametrize("group", [math.inf, -900])
def test_where_nothing_reaches_a_bound_one_step_is_exact(group):
    problem = Problem(1, box=1e4, group=group, grip=1e9, solves=2)
    for each, price in zip(problem.net.rows, (1, 2, 3), strict=False):
        each.price = price
    at = problem.centres - problem.weights * (np.array([2, 1, 4]) @ problem.gains)
    at[:4] -= problem.weights[:4] * max(sum(at[:4]) - group, 0) / sum(problem.weights[:4])
    problem.net.rows[:3]["bound"] = problem.gains @ at
    assert problem.settle()
    assert (list(problem.net.rows[:3]["price"]), problem.net.solves_left) == (approx([2, 1, 4]), 0)


def test_a_row_that_cannot_be_met_ends_at_its_highest_price():
    problem = Problem(0, highest=50)
    problem.net.rows[1].bound = -1e4
    assert problem.settle()
    assert problem.net.rows[1].price == 50


@pytest.mark.parametrize("solves", [1, 2, 3])
def test_it_stops_when_its_solves_are_used_up(solves):
    problem = Problem(1, starts=(900, 0, 5), solves=solves)
    assert (problem.settle(), problem.net.solves_left) == (False, 0)


def test_each_of_many_rows_pushes_each_variable_back_by_its_gain():
    chance = np.random.default_rng(0)
    gains, asked = chance.uniform(-1, 1, (9, 2)), chance.uniform(0, 1, 9)
    rows = [{"price": price, "bound": 3} for price in asked]
    net = bare(gains, rows=rows, levers=[{"centre": 5}, {"centre": 7}], solves_left=9)
    free = {"weight": 2, "path": [-99] * 3 + [99] * 3, "straight_until": math.inf}
    call(prices._answer, table(Variable, free, free), [], net)
    assert (net.rows[:9]["residual"], net.solves_left) == (
        approx(gains @ ([5, 7] - 2 * asked @ gains) - 3),
        8,
    )


@pytest.mark.parametrize(
    ("residual", "price", "settled"),
    [
        (1, 1, True),
        (1.1, 1, False),
        (-1.1, 0.5, False),
        (-9, 0, True),
        (0.5, 0, True),
        (9, 0, False),
        (9, 5, True),
    ],
)
def test_a_row_is_settled_near_its_bound_or_if_its_price_can_go_no_further(residual, price, settled):
    net = bare(rows=[{}, {"residual": residual / 8, "price": price, "highest_price": 5, "margin": 0.25}])
    assert call(prices._is_settled, net, 0.5) == settled


def test_the_curvature_counts_the_free_variables_and_in_a_group_only_their_trade():
    gains, weights = np.random.default_rng(0).uniform(-1, 1, (9, 9)), np.arange(2.0, 11)
    places = [(5, NONE), (5, 0), (5, 0), (5, 1), (5, 1), (0, 1), (9, NONE), (3, NONE), (5, NONE)]
    usual = {"path": [-9, -9, 0, 9, 99, 99], "rest": 3}
    rows = zip(places, weights, strict=True)
    variables = table(Variable, *(usual | {"at": at, "moved_by": by, "weight": w} for (at, by), w in rows))
    net = bare(gains, rows=[{}] * 9, blocks=[{"term": 7, "curvature": [{"rows": 7}] * 12}] * 3)
    call(prices._find_curvature, variables, table(Node, {"end": 3}, {"end": 8}, {"end": 9}), net)
    answers = np.diag(weights * [1, 1, 1, 1, 1, 0, 0, 0, 1])
    for group in (slice(1, 3), slice(3, 5)):
        answers[group, group] -= np.outer(weights[group], weights[group]) / sum(weights[group])
    found = call(lambda net: [[prices._curvature(net, a, b) for a in range(9)] for b in range(9)], net)
    assert np.array(found) == approx(gains @ answers @ gains.T)


def steps(curvature, residuals, starts, grip=1e9, margin=0, highest=5):
    """And how many times they fit."""
    usual = {"highest_price": highest, "margin": margin, "step": 7}
    net = bare(rows=[usual | {"residual": r, "price": p} for r, p in zip(residuals, starts, strict=True)])
    for at, values in enumerate(curvature):
        net.blocks[at // 4].curvature["rows"][: len(values), at % 4] = values
    put(net, grip=grip, factors=7)
    room = call(prices._find_steps, net)
    return [*net.rows[: net.row_count]["step"], room]


def test_newtons_step_solves_for_every_row_at_once():
    chance = np.random.default_rng(0)
    root, residuals = chance.uniform(-1, 1, (6, 9)), chance.uniform(-1, 1, 6)
    found = steps(root @ root.T, residuals, [50] * 6, highest=100)
    assert found[:6] == approx(np.linalg.solve(root @ root.T, residuals))


@pytest.mark.parametrize(
    ("residuals", "starts", "expected"),
    [
        ((3, 3), (1, 2), (1, 1, 3)),
        ((-3, -3), (2, 3), (-1, -1, 2)),
        ((3, 0), (0, 2), (2, -1, 2)),
        ((0, 0.75), (0.5, 0), (-0.25, 0.5, 2)),
        ((-3, -0.3), (4, 0), (-1.5, 0, 4 / 1.5)),  # a price that is held at an end does not step
        ((-3, 0), (4, 0), (-1.5, 0, 4 / 1.5)),
        ((3, 0.3), (1, 5), (1.5, 0, 4 / 1.5)),
        ((3, -3), (1, 0.5), (1.75, -0.5, 1)),  # one that is stopped there leaves the rest to the other
        ((3, -3), (4, 4), (1, -2, 1)),
        ((0, 0), (1, 1), (0, 0, math.inf)),
    ],
    ids=str,
)
def test_steps_keep_the_prices_in_range(residuals, starts, expected):
    assert steps([[2, 1], [1, 2]], residuals, starts) == approx(expected)


@pytest.mark.parametrize("side", [1, -1])
def test_if_stopping_turns_the_step_downhill_each_price_goes_by_itself(side):
    """Newton's step would be (2.9, -2.1), and is stopped at (0.01, -1)."""
    starts = 2.5 + side * np.array([2.49, -1.5])
    found = steps([[2, 1.8], [1.8, 2]], [side * 2, side * 1], starts)
    assert found == approx([side * 0.01, side * 0.5, 1])


def test_so_it_does_if_the_stopped_step_is_level():
    assert steps([[2, 1.8], [1.8, 2]], [2, 1], [4.5, 1]) == approx([0.5, 0.5, 1])


@pytest.mark.parametrize(("residual", "margin", "step"), [(1, 0, 3.5), (-0.5, 25, -1.75), (0, 0, 0)])
def test_where_nothing_answers_a_step_is_about_the_size_of_the_price(residual, margin, step):
    assert steps([[0]], [residual], [3], grip=0.25, margin=margin, highest=99)[0] == approx(step, abs=1e-4)


def searched(monkeypatch, residual_at, room=math.inf, solves_left=9, **fields):
    """The prices that are tried for one row, whose step is 2."""

    def answer(variables, nodes, net):
        tried.append(net.rows[0].price)
        net.rows[0].residual, net.solves_left = residual_at(tried[-1]), net.solves_left - 1

    tried, fields = [], {"step": 2, "highest_price": 2 * room, "price": 0} | fields
    monkeypatch.setattr(prices, "_answer", answer)
    rows = [fields | {"residual": residual_at(fields["price"])}, {"residual": -math.inf}]
    call(prices._search_along_steps, [], [], bare(rows=rows, solves_left=solves_left), room)
    return tried


@pytest.mark.parametrize(
    ("top", "given", "tried"),
    [
        (2.8, {}, [2]),
        (1.6, {}, [2]),
        (3, {}, [2, 8, 3]),
        (20, {}, [2, 8, 32, 20]),
        (1, {}, [2, 1]),
        (0.02, {}, [2, 0.2, 0.02]),
        (99, {"room": 6, "highest_price": 50}, [2, 8, 12]),
        (99, {"room": 0.5}, [1]),
        (0.5, {"room": 0.5}, [1, 0.5]),
        (20, {"solves_left": 2}, [2, 8]),
        (20, {"margin": 0.1}, [2, 8]),
    ],
    ids=str,
)
def test_a_search_strides_on_until_the_slope_levels_off_and_turns_back_past_the_top(
    monkeypatch, top, given, tried
):
    assert searched(monkeypatch, lambda price: 0.1 * (1 - price / top), **given) == approx(tried)


def test_a_search_ends_on_a_slope_that_is_just_level_enough(monkeypatch):
    assert searched(monkeypatch, lambda price: prices._LEVEL_ENOUGH if price else 1) == [2]


def test_a_search_turns_back_by_at_least_a_tenth_of_its_bracket(monkeypatch):
    """False position alone would go back from 8 by only a 21st of the way to 2."""
    residuals = {0: 1, 2: 10, 8: -0.5}
    assert searched(monkeypatch, lambda price: residuals.get(price, 0)) == approx([2, 8, 7.4])


def test_a_price_lands_exactly_on_the_end_of_its_range(monkeypatch):
    assert searched(monkeypatch, lambda _: 1, 1, price=0.1, step=0.2, highest_price=0.3) == [0.3]
    assert searched(monkeypatch, lambda _: -1, 1, price=1e6 + 1e-9, step=-1e6, highest_price=2e6) == [0]
