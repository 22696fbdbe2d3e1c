"""The sweep against Kirchhoff's laws, and the gains against finite differences."""

import random

import numpy as np
import pytest
from pytest import approx

from edge.control.kernel import NONE
from edge.control.network.image import Branch, Bus, Junction, Limit, Phasors, Switch, Topology
from edge.control.network.layout import lay_out
from edge.control.network.rows import find_rows
from edge.control.network.sweep import solve_typical
from edge.control.network.trial import solve_pair, weigh
from tests.kernel.rows import table
from tests.kernel.street import laid_out, line, street
from tests.mutation.mirror import interpreted


class Solved:
    def __init__(self, buses, branches, switches=()):
        self.buses = table(Bus, *buses)
        self.branches = table(
            Branch, *({"first_bus": a, "second_bus": b, "ratio": 1} | more for a, b, more in branches)
        )
        switches = table(Switch, *({"first_bus": a, "second_bus": b, "closed": on} for a, b, on in switches))
        topologies = table(Topology, {"junction_count": 9, "loop_count": 9})
        self.junctions = table(Junction, *[{"shunt_pu": 9, "branch": 9}] * (len(buses) + 1))
        flow = table(Phasors, *[{}] * (len(buses) + 1))
        self.settled = interpreted(lambda first, *rest: solve_typical(first[0], *rest))(
            topologies, self.buses, switches, self.branches, self.junctions, flow
        )
        self.topology = topologies[0]
        self.voltages_pu = np.array(
            [0 if at == NONE else flow[at].voltage_pu for at in self.buses["junction"]]
        )

    def unbalanced_pu(self):
        """The power that arrives at each bus and goes nowhere."""
        volts = self.voltages_pu
        drawn = self.buses["shunt_pu"] * volts
        for branch in self.branches:
            inner, second = volts[branch.first_bus] / branch.ratio, volts[branch.second_bus]
            through = (inner - second) / branch.series_pu
            drawn[branch.first_bus] += (through + branch.shunt_pu * inner) / branch.ratio
            drawn[branch.second_bus] += branch.shunt_pu * second - through
        return self.buses["typical_pu"] - volts * drawn.conjugate()


@pytest.mark.parametrize("loops", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_power_balances_at_every_bus(seed, loops):
    chance = random.Random(seed)
    names = chance.sample(range(8), 8)
    sources = names[: 1 + seed % 2]
    pairs = [(names[n], chance.choice(names[:n])) for n in range(len(sources), 8)] + [names[-3::2]] * loops
    branches = [
        (*chance.sample(pair, 2), {"ratio": chance.choice([1, 0.95, 1.04]), "shunt_pu": 0.01 + 0.03j})
        for pair in pairs
    ]
    for *_, fields in branches:
        fields["series_pu"] = complex(chance.uniform(0.01, 0.05), chance.uniform(0.01, 0.05))
    buses = [
        {"source_pu": 1.02}
        if bus in sources
        else {"typical_pu": complex(chance.uniform(-0.3, 0.2), -0.1), "shunt_pu": 0.02j}
        for bus in range(8)
    ]
    flow = Solved(buses, branches)
    assert (flow.settled, flow.topology.loop_count) == (True, loops)
    assert flow.voltages_pu[sources] == approx(1.02)
    assert np.delete(flow.unbalanced_pu(), sources) == approx(0, abs=2e-7)


OHM = {"series_pu": 1}


def test_closed_switches_merge_buses_in_any_order_and_an_open_one_leaves_the_rest_dead():
    buses = [
        {},
        {"typical_pu": -0.04},
        {},
        {},
        {"typical_pu": -0.0075},
        {"source_pu": 1},
        {"typical_pu": -9},
        {},
    ]
    switches = [(3, 4, True), (2, 3, True), (1, 2, True), (4, 0, True), (0, 1, True), (4, 6, False)]
    flow = Solved(buses, [(5, 3, OHM), (6, 7, OHM)], switches)
    assert flow.voltages_pu == approx([0.95] * 5 + [1, 0, 0])
    assert (flow.topology.loop_count, flow.topology.loop_branch, flow.topology.doubled_source) == (
        0,
        NONE,
        NONE,
    )
    assert (list(flow.branches["junction"]), flow.junctions[0].branch) == ([1, NONE], NONE)


def test_loops_and_doubled_sources_are_counted_and_named():
    flow = Solved([{"source_pu": 1}, {}, {"source_pu": 1}], [(0, 1, OHM)], [(0, 2, True)])
    assert (flow.topology.loop_count, flow.topology.doubled_source, flow.topology.loop_branch) == (1, 2, NONE)
    flow = Solved([{"source_pu": 1}, {}], [(0, 1, OHM)] * 3)
    assert (flow.topology.loop_count > 1, flow.topology.loop_branch, flow.topology.junction_count) == (
        True,
        1,
        3,
    )


def test_the_impedance_around_a_loop_leaves_out_what_feeds_it_and_counts_through_ratios():
    """A transformer halves the voltage on each way round, so 8 and 16 ohms above it count as 2 and 4."""
    halves = {"ratio": 2, "series_pu": 1}
    branches = [
        (0, 1, {"series_pu": 99}),
        (1, 2, {"series_pu": 8}),
        (1, 3, {"series_pu": 16}),
        (2, 4, halves),
        (3, 4, halves),
    ]
    assert Solved([{"source_pu": 1}, {}, {}, {}, {}], branches).topology.loop_pu == 8


@pytest.mark.parametrize(("load_pu", "voltage_pu"), [(0.24, 0.6), (0.26, None)])
def test_a_line_carries_no_more_than_a_quarter_of_its_short_circuit_power(load_pu, voltage_pu):
    flow = Solved([{"source_pu": 1}, {"typical_pu": -load_pu}], [(0, 1, OHM)])
    assert (flow.settled, flow.voltages_pu[1]) == (bool(voltage_pu), approx(voltage_pu or 1))


CABLE = {"x_ohm_per_km": 0.3, "max_current_a": 5}
TRANSFORMER = {
    "buses": ["far", "low"],
    "rating_kva": 10,
    "impedance_pct": 0.5,
    "load_loss_kw": 0.01,
    "rated_kv": [1, 0.44],
}


def excess_at(net, powers):
    for lever, power in zip(net.levers, powers, strict=False):
        lever.low = lever.high = power
    interpreted(lambda net: solve_pair(net, net.trial) and weigh(net))(net)
    return net.stations[: net.topology.junction_count]["excess"].copy()


@pytest.mark.parametrize("looped", [False, True], ids=["radial", "looped"])
@pytest.mark.parametrize("side", [1, -1])
def test_a_gain_is_the_derivative_of_its_excess(side, looped):
    network = street(CABLE, CABLE, buses={"low": {"kv": 0.4, "min_voltage_pu": 1.08, "max_voltage_pu": 1.12}})
    network |= {"transformers": {"t": TRANSFORMER}, "shunts": {"bank": {"bus": "far", "q_kvar": 40}}}
    network["lines"]["spare"] = line("supply", "end", **CABLE)
    network["buses"]["end"], network["switches"] = (
        {"kv": 1},
        {"tie": {"buses": ["end", "far"], "closed": False}},
    )
    net = laid_out(network, "near", "low", reactive=[1])
    net.switches[0].closed = looped
    interpreted(lay_out)(net)
    powers = side * np.array([30.0, 70, 40]) * (1 + looped)
    excess_at(net, powers)
    assert interpreted(find_rows)(net)
    rows = net.rows[: net.row_count]
    assert {Limit.CURRENT, Limit.HIGH_VOLTAGE if side > 0 else Limit.LOW_VOLTAGE} == set(rows["limit"])
    slopes = [(excess_at(net, powers + nudge) - excess_at(net, powers - nudge)) / 2 for nudge in np.eye(3)]
    for each, gains in zip(rows, net.gains, strict=False):
        assert max(abs(gains)) == 1
        assert gains[:3] == approx(
            [slope[each.junction, each.limit] / each.scale for slope in slopes], abs=0.05
        )
