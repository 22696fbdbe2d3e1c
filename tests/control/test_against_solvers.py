"""What is written, against general solvers that are given the problem from the site's description alone."""

import daqp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from hil.plant import Battery, Pv
from tests.control.sites import Trial, battery, kw, pv
from tests.control.strategies import between, nested_groups, ratings_kw, simulated

pytestmark = [pytest.mark.heavy, pytest.mark.lasts(20)]

AGREEMENT_OF_RATING = 1e-6


class Problem:
    """Devices with permits and requests, under group limits and the connection point's."""

    def __init__(self, draw, kinds=("battery", "battery", "pv"), ratings=ratings_kw, most=10):
        self.kinds = draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=most))
        self.names = [f"unit{index}" for index in range(len(self.kinds))]
        self.ratings = np.array([draw(ratings) for _ in self.kinds], float)
        self.groups, devices_in = draw(
            nested_groups(dict(zip(self.names, self.ratings.tolist(), strict=True)))
        )
        size_kw = float(self.ratings.sum())
        self.grid = {
            "max_export_kw": draw(between(0, size_kw)),
            "max_import_kw": draw(between(0.1 * size_kw, size_kw)),
        }
        self.base_load_kw = draw(between(-0.3 * size_kw, 0.3 * size_kw))
        self.members = np.array(
            [np.isin(self.names, inside) for inside in (*devices_in.values(), self.names)], float
        )
        limits = [*self.groups.values(), self.grid]
        base_kw = np.append(np.zeros(len(self.groups)), self.base_load_kw)
        self.sum_low = base_kw - [limit["max_import_kw"] for limit in limits]
        self.sum_high = base_kw + [limit["max_export_kw"] for limit in limits]
        self.requests = self.ratings * [draw(between(-1.5, 1.5)) for _ in self.kinds]
        self.low = self.ratings * [draw(between(-1, 0)) if kind == "battery" else 0 for kind in self.kinds]
        self.high = self.ratings * [draw(between(0, 1)) for _ in self.kinds]

    def settle(self, series=None, limit_keys=None, device_keys=None):
        """Returns the site, once it has come to rest."""
        devices, limits, values = {}, {}, {}
        for index, (name, kind) in enumerate(zip(self.names, self.kinds, strict=True)):
            rating_kw = float(self.ratings[index])
            devices[name] = (
                (
                    battery(rating_kw, capacity_kwh=1e6, **(device_keys or {}).get(name, {})),
                    Battery(capacity_kwh=1e6),
                )
                if kind == "battery"
                else (pv(rating_kw), Pv(sun_kw=rating_kw))
            )
            limits[name] = kw(float(self.low[index]), float(self.high[index]), **(limit_keys or {}))
            values[name] = {"p_kw": [float(self.requests[index])], **(series or {}).get(name, {})}
        site = Trial(self.grid, self.groups, self.base_load_kw, **devices)
        site.plan(values, limits)
        for _ in range(100):
            if len(set(site.run(2, lambda: tuple(np.round(self.written(site) / self.ratings, 10))))) == 1:
                break
        return site

    def written(self, site):
        return np.array([site.units[name].setpoint_kw for name in self.names])


@settings(simulated, max_examples=200)
@given(st.data())
def test_correction_agrees_with_daqp(data):
    problem = Problem(data.draw)
    upper, lower = np.append(problem.high, problem.sum_high), np.append(problem.low, problem.sum_low)
    costs = np.diag(1 / problem.ratings), -problem.requests / problem.ratings
    expected, _, flag, _ = daqp.solve(*costs, problem.members, upper, lower, primal_tol=1e-9)
    assume(flag > 0)
    assert (
        np.max(np.abs(problem.written(problem.settle()) - expected) / problem.ratings) < AGREEMENT_OF_RATING
    )


@settings(simulated, max_examples=150)
@given(st.data())
def test_a_permits_minimum_gives_way_by_no_more_than_the_limits_need(data):
    problem = Problem(data.draw, kinds=("battery",))
    problem.low = problem.high * [data.draw(between(0, 1)) for _ in problem.names]
    count, members = len(problem.names), problem.members
    # Variables: the setpoints, then how far each lies below its permit.
    rows = np.block([[members, 0 * members], [-members, 0 * members], [-np.eye(count), -np.eye(count)]])
    least = linprog(
        np.append(np.zeros(count), np.ones(count)),
        rows,
        np.concatenate([problem.sum_high, -problem.sum_low, -problem.low]),
        bounds=[(0, high) for high in problem.high] + [(0, None)] * count,
    )
    assume(least.success)
    written, tolerance_kw = problem.written(problem.settle()), AGREEMENT_OF_RATING * problem.ratings.max()
    assert abs(np.maximum(problem.low - written, 0).sum() - least.fun) < tolerance_kw
    assert np.all(members @ written < problem.sum_high + tolerance_kw)
    assert np.all(members @ written > problem.sum_low - tolerance_kw)


@settings(simulated, max_examples=100)
@given(st.data())
def test_correction_with_the_kva_circle_agrees_with_slsqp(data):
    problem = Problem(data.draw, kinds=("battery",), ratings=st.sampled_from([0.5, 1, 2]), most=4)
    count, ratings = len(problem.names), problem.ratings
    asked_kvar = ratings * [data.draw(between(-1.5, 1.5)) for _ in ratings]
    most_kvar = ratings * [data.draw(between(0.1, 1)) for _ in ratings]
    asked, weights = np.append(problem.requests, asked_kvar), np.append(ratings, ratings)
    sums = np.hstack([problem.members, 0 * problem.members])
    expected = minimize(
        lambda point: np.sum((point - asked) ** 2 / weights),
        np.zeros(2 * count),
        jac=lambda point: 2 * (point - asked) / weights,
        method="SLSQP",
        bounds=list(zip(np.append(problem.low, -most_kvar), np.append(problem.high, most_kvar), strict=True)),
        constraints=[
            {"type": "ineq", "fun": lambda point: problem.sum_high - sums @ point},
            {"type": "ineq", "fun": lambda point: sums @ point - problem.sum_low},
            {"type": "ineq", "fun": lambda point: ratings**2 - point[:count] ** 2 - point[count:] ** 2},
        ],
        options={"ftol": 1e-15, "maxiter": 500},
    )
    assume(expected.success)
    site = problem.settle(
        series={
            name: {"q_kvar": [kvar]} for name, kvar in zip(problem.names, asked_kvar.tolist(), strict=True)
        },
        limit_keys={"min_kvar": -9, "max_kvar": 9},
        device_keys={
            name: {"min_kvar": -kvar, "max_kvar": kvar}
            for name, kvar in zip(problem.names, most_kvar.tolist(), strict=True)
        },
    )
    written = np.append(problem.written(site), [site.units[name].setpoint_kvar for name in problem.names])
    assert np.max(np.abs(written - expected.x) / weights) < AGREEMENT_OF_RATING
