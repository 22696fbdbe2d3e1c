"""Correction on random networks, against an offline optimiser that works on the plant's own AC flow."""

import random

import numpy as np
import pytest
from scipy.optimize import minimize

from tests.control.sites import Trial
from tests.network.feeders import battery_at, unmet

ALLOWED_SHARE = 1.02
ROUNDING_KW = 0.01


class Case:
    """A 10 kV tree behind a transformer. Batteries ask to export, to import, or some of each."""

    def __init__(self, seed, ramp_ratings_per_s=1e4):
        draw = random.Random(seed)
        buses = [f"b{number}" for number in range(draw.randint(3, 14))]
        self.network = {
            "buses": {"hv": {"kv": 35}} | {bus: {"kv": 10} for bus in buses},
            "sources": {"utility": {"bus": "hv", "voltage_pu": draw.uniform(0.995, 1.02)}},
            "transformers": {
                "main": {
                    "buses": ["hv", "b0"],
                    "rating_kva": draw.choice([2500, 4000, 8000]),
                    "impedance_pct": 6,
                    "load_loss_kw": 25,
                }
            },
            "lines": {
                f"to_{bus}": {
                    "buses": [draw.choice(buses[max(number - 3, 0) : number]), bus],
                    "length_km": draw.uniform(0.5, 3),
                    "r_ohm_per_km": draw.uniform(0.2, 0.6),
                    "x_ohm_per_km": draw.uniform(0.1, 0.4),
                    "c_nf_per_km": draw.choice([10, 300]),
                    "max_current_a": draw.choice([100, 150, 400]),
                }
                for number, bus in enumerate(buses)
                if number
            },
            "loads": {
                f"at_{bus}": {"bus": bus, "p_kw": -draw.uniform(10, 60), "q_kvar": -draw.uniform(0, 20)}
                for bus in buses
            },
            "min_voltage_pu": 0.95,
            "max_voltage_pu": 1.05,
        }
        signs = draw.choice([[1], [1], [-1], [1, 1, 1, -1]])
        self.devices, self.values, self.levers = {}, {}, []
        for number in range(draw.randint(2, 10)):
            name, rating_kw = f"unit{number}", draw.randrange(400, 1500, 50)
            keys = {"ramp_kw_per_s": ramp_ratings_per_s * rating_kw}
            self.values[name] = {"p_kw": [draw.choice(signs) * draw.uniform(0.6, 1) * rating_kw]}
            self.levers.append((name, 1, self.values[name]["p_kw"][0], rating_kw))
            if seed % 2 and draw.random() < 0.4:
                keys |= {
                    "min_kvar": -0.3 * rating_kw,
                    "max_kvar": 0.3 * rating_kw,
                    "max_kva": 1.1 * rating_kw,
                }
                self.values[name]["q_kvar"] = [draw.uniform(-0.3, 0.3) * rating_kw]
                self.levers.append((name, 1j, self.values[name]["q_kvar"][0], 0.3 * rating_kw))
            self.devices[name] = battery_at(draw.choice(buses), rating_kw, **keys)
        members = draw.sample(sorted(self.devices), draw.randint(1, len(self.devices)))
        limit_kw = draw.uniform(0.5, 1) * sum(self.devices[name][0]["max_kw"] for name in members)
        self.groups = {"some": {"members": members, "max_export_kw": limit_kw, "max_import_kw": limit_kw}}
        self.requests = np.array([request for _, _, request, _ in self.levers])
        self.sizes = np.array([size for *_, size in self.levers], float)
        self.site = Trial(groups=self.groups, network=self.network, meter={"bus": "hv"}, **self.devices)
        self.site.plan(self.values)

    def written(self):
        outcomes = self.site.outcomes
        return np.array(
            [outcomes[name].p_kw if unit == 1 else outcomes[name].q_kvar for name, unit, *_ in self.levers]
        )

    def room(self, powers):
        """Under every limit: per unit of voltage, and as a share of the others."""
        powers_kva = dict.fromkeys(self.devices, 0j)
        for (name, unit, *_), power in zip(self.levers, powers, strict=True):
            powers_kva[name] += unit * power
        flow, group = self.site.feeder.solve(powers_kva), self.groups["some"]
        voltages = np.array(list(flow.voltages_pu.values()))
        rated = [
            (
                name,
                bus,
                table.get("max_current_a") or table["rating_kva"] / 3**0.5 / self.network["buses"][bus]["kv"],
            )
            for name, table in (self.network["lines"] | self.network["transformers"]).items()
            for bus in table["buses"]
        ]
        shares = [flow.current_a(name, bus) / limit_a for name, bus, limit_a in rated]
        share = sum(powers_kva[name].real for name in group["members"]) / group["max_export_kw"]
        room = np.concatenate([1.05 - voltages, voltages - 0.95, 1 - np.array([*shares, share, -share])])
        return np.nan_to_num(room, nan=-1)

    def least_curtailment(self):
        """Each lever has a variable for its way down, and one for its way up."""
        count, total = len(self.sizes), self.sizes.sum()
        costs = np.tile(self.sizes, 2) / total
        best = minimize(
            lambda ways: costs @ ways,
            np.concatenate([np.maximum(self.requests, 0), np.maximum(-self.requests, 0)])
            / np.tile(self.sizes, 2),
            jac=lambda _: costs,
            bounds=[(0, 1 + side * share) for side in (1, -1) for share in self.requests / self.sizes],
            constraints={
                "type": "ineq",
                "fun": lambda ways: self.room(self.requests + self.sizes * (ways[count:] - ways[:count])),
            },
            method="SLSQP",
            options={"maxiter": 300, "ftol": 1e-9},
        )
        assert best.success, best.message
        return best.fun * total

    def curtailment(self):
        return abs(self.written() - self.requests).sum()


@pytest.mark.parametrize("seed", range(24))
def test_every_cycle_passes_and_the_answer_curtails_little_more_than_the_least(seed):
    case = Case(seed)
    rooms = case.site.run(10, lambda: case.room(case.written()).min())
    assert min(rooms) > -2e-4
    assert rooms[-1] > -1e-12  # rounding
    assert not unmet(case.site)
    assert case.curtailment() <= ALLOWED_SHARE * case.least_curtailment() + ROUNDING_KW
