"""The prices of rows, against daqp on the same quadratic problem."""

import math

import daqp
import numpy as np
import pytest
from pytest import approx

from edge.control.image import Node
from edge.control.nearest import Variable
from edge.control.network.image import Net
from edge.control.network.prices import settle_prices
from edge.control.records import new_table
from tests.kernel.rows import put, table
from tests.mutation.mirror import interpreted


class Problem:
    """Six variables, of which the first four are a group, under three rows."""

    def __init__(self, seed, box=50, group=math.inf, grip=0.2, solves=60, prices=(0, 0, 0), highest=1e4):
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
        for each, bound, price in zip(net.rows, self.bounds, prices, strict=False):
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


@pytest.mark.parametrize("prices", [(0, 0, 0), (30, 0, 5)], ids=["cold", "stale"])
@pytest.mark.parametrize("seed", range(8))
def test_the_prices_lead_to_the_nearest_point(seed, prices):
    problem = Problem(seed, box=[50, 30][seed % 2], group=[math.inf, 80][seed // 4], prices=prices)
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
    problem = Problem(1, prices=(900, 0, 5), solves=solves)
    assert (problem.settle(), problem.net.solves_left) == (False, 0)
