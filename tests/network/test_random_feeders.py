"""Whatever the feeder and the plan, the plant stays inside its limits in every cycle."""

import random

import pytest

from tests.control.sites import Trial
from tests.network.feeders import MANNERS, battery_at, line, pv_at

STEPS, STEP_S = 4, 2


def random_network(draw):
    buses = [f"b{number}" for number in range(draw.randint(3, 9))]
    return {
        "buses": {bus: {"kv": 0.4} for bus in buses},
        "sources": {"utility": {"bus": "b0", "voltage_pu": draw.uniform(0.995, 1.02)}},
        "lines": {
            f"to_{bus}": line(
                draw.choice(buses[:number]),
                bus,
                draw.uniform(0.03, 0.25),
                max_current_a=draw.choice([80, 150, 400]),
            )
            for number, bus in enumerate(buses[1:], 1)
        },
        "loads": {f"at_{bus}": {"bus": bus, "p_kw": -draw.uniform(1, 4)} for bus in buses},
        "min_voltage_pu": 0.95,
        "max_voltage_pu": 1.05,
    }


def random_site(seed):
    draw = random.Random(seed)
    network, devices, values = random_network(draw), {}, {}
    for number in range(draw.randint(2, 6)):
        name, bus, rating_kw = f"unit{number}", draw.choice(list(network["buses"])), draw.randint(30, 120)
        if draw.random() < 0.25:
            devices[name] = pv_at(bus, rating_kw, draw.uniform(0, rating_kw))
            continue
        keys = draw.choice(list(MANNERS.values()))
        values[name] = {"p_kw": [draw.uniform(-1, 1) * rating_kw for _ in range(STEPS)]}
        if draw.random() < 0.3:
            keys = keys | {"min_kvar": -20, "max_kvar": 20}
            values[name]["q_kvar"] = [draw.uniform(-20, 20) for _ in range(STEPS)]
        devices[name] = battery_at(bus, rating_kw, **keys)
    site = Trial(network=network, **devices)
    if values:
        policy = draw.choice(["correct", "correct", "reject", "fallback"])
        site.plan(values, step_s=STEP_S, on_violation=policy)
    return site, network


def worst_excess(site, network):
    """In per unit of voltage, and as a share of a current limit."""
    flow = site.feeder.flow
    return (
        max(abs(voltage - 1) - 0.05 for voltage in flow.voltages_pu.values()),
        max(flow.current_a(name) / table["max_current_a"] - 1 for name, table in network["lines"].items()),
    )


HARD_SEEDS = (29, 42, 146, 183, 197, 201, 210, 298)  # here a move must wait for its room


@pytest.mark.parametrize("seed", [*range(29), *HARD_SEEDS])
def test_no_limit_is_passed_on_the_way_through_a_plan(seed):
    site, network = random_site(seed)
    for voltage_pu, current in site.run(STEPS * STEP_S - 0.1, lambda: worst_excess(site, network)):
        assert voltage_pu < 5e-4
        assert current < 5e-3
