"""The sweep against Kirchhoff's laws, and the gains against finite differences."""

import dataclasses
import math
import random

import numpy as np
import pytest
from pytest import approx
from scipy.sparse.csgraph import connected_components

from edge.control.kernel import NONE
from edge.control.network.flow import NoSolution, NotRadial, solve_network
from edge.control.network.image import (
    SPARE_JUNCTIONS,
    Branch,
    Bus,
    Junction,
    Limit,
    Phasors,
    Switch,
    Topology,
)
from edge.control.network.layout import lay_out
from edge.control.network.rows import find_rows
from edge.control.network.sweep import solve_typical, sweep
from edge.control.network.trial import solve_range, weigh
from edge.site import network as described
from tests.kernel.paper import paper_site
from tests.kernel.rows import row, table
from tests.kernel.street import BASE_A, call, gains_of, laid_out, line, phasors, street
from tests.mutation.mirror import interpreted

STALE = {"shunt_pu": 9, "series_pu": 9, "gain": 9, "branch": 9}


class Solved:
    def __init__(self, buses, branches, switches=()):
        self.buses = table(Bus, *buses)
        self.branches = table(
            Branch, *({"first_bus": a, "second_bus": b, "ratio": 1} | more for a, b, more in branches)
        )
        switches = table(Switch, *({"first_bus": a, "second_bus": b, "closed": on} for a, b, on in switches))
        topologies = table(Topology, {"junction_count": 9, "loop_count": 9})
        self.junctions = table(Junction, *[STALE] * (len(buses) + SPARE_JUNCTIONS))
        flow = table(Phasors, *[{}] * (len(buses) + SPARE_JUNCTIONS))
        self.settled = interpreted(lambda first, *rest: solve_typical(first[0], *rest))(
            topologies, self.buses, switches, self.branches, self.junctions, flow
        )
        self.topology = topologies[0]
        assert self.junctions[-1].shunt_pu == 9  # NONE is never taken for the last row
        assert not flow[-1].p_pu.any()
        assert self.topology.loop_count or not flow[-1].amps_re.any()
        low_pu, high_pu = (flow["volts_re"] + 1j * flow["volts_im"]).T
        assert list(low_pu) == list(high_pu)
        self.voltages_pu = np.array([0 if at == NONE else low_pu[at] for at in self.buses["junction"]])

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
        {"typical_pu": -9, "shunt_pu": 1},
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


@pytest.mark.parametrize("seed", range(6))
def test_what_is_live_is_what_closed_switches_connect_to_the_source(seed):
    pairs = np.random.default_rng(seed).integers(12, size=(10, 2))
    flow = Solved([{"source_pu": bus == pairs[0, 0]} for bus in range(12)], [], [(*p, True) for p in pairs])
    links = np.zeros((12, 12))
    links[*pairs.T] = 1
    parts = connected_components(links, directed=False)[1]
    assert (list(flow.voltages_pu), flow.topology.loop_count) == (list(parts == parts[pairs[0, 0]]), 0)


def test_a_second_loop_counts_the_same_wherever_it_is():
    """A switching step is refused if it raises the count."""
    beside, apart = ([(0, bus, OHM) for bus in buses] for buses in ((1, 1, 1), (2, 2, 1, 1)))
    buses = [{"source_pu": 1}, {}, {}]
    assert Solved(buses, beside).topology.loop_count == Solved(buses, apart).topology.loop_count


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
    assert Solved([{"source_pu": 1}, {"source_pu": 1}], [(0, 1, OHM)]).topology.loop_pu == 1


@pytest.mark.parametrize(("gap_pu", "square"), [(0.3 + 0.4j, 0.25), (math.nan, math.inf)])
def test_a_sweep_has_not_settled_while_a_loops_cut_gapes_or_a_voltage_is_no_number(gap_pu, square):
    topology = row(Topology, cut_end=2, cut_from=0, loop_pu=1)
    junctions = table(Junction, {"parent": NONE}, {"parent": NONE}, {"parent": 1, "gain": 1})
    flows = table(Phasors, phasors(), phasors(1 + gap_pu), phasors(1 + gap_pu), {})
    assert call(sweep, topology, junctions, flows) == approx(square)


@pytest.mark.parametrize(("load_pu", "voltage_pu"), [(0.24, 0.6), (0.26, None)])
def test_a_line_carries_no_more_than_a_quarter_of_its_short_circuit_power(load_pu, voltage_pu):
    flow = Solved([{"source_pu": 1}, {"typical_pu": -load_pu}], [(0, 1, OHM)])
    assert (flow.settled, flow.voltages_pu[1]) == (bool(voltage_pu), approx(voltage_pu or 1))


def solved(network):
    return solve_network(paper_site({}, network=network).network.model)


def test_a_network_in_physical_units():
    """A transformer with a resistance of 0.5 per unit feeds a resistor that draws 100 kW at 0.5 kV."""
    transformer = {
        "buses": ["supply", "low"],
        "rating_kva": 100,
        "impedance_pct": 5,
        "load_loss_kw": 4.99999999,
    }
    network = street(
        buses={"low": {"kv": 0.5}}, shunts={"heater": {"bus": "low", "q_kvar": 0, "loss_kw": 100}}
    )
    network["buses"]["dead"], network["loads"] = {"kv": 1}, {"mill": {"bus": "far", "p_kw": -47.5}}
    network["lines"]["first"]["max_current_a"] = 0.1 * BASE_A
    network |= {
        "transformers": {"t": transformer},
        "switches": {"open": {"buses": ["far", "dead"], "closed": False}},
    }
    flow = solved(network)
    assert flow.voltages_pu == approx({"supply": 1, "near": 0.975, "far": 0.95, "low": 1 / 1.05})
    assert flow.loadings_pct == approx({"first": 50, "second": 0, "t": 100 / 1.05})
    assert flow.losses_kw == approx(2.5 + 5 / 1.05**2)


def test_a_tap_and_an_iron_loss_show_at_the_right_end():
    transformer = {"buses": ["supply", "low"], "rating_kva": 100, "impedance_pct": 0.5, "load_loss_kw": 1e-3}
    transformer |= {"rated_kv": [1, 0.55], "no_load_loss_kw": 0.4, "no_load_current_pct": 0.4}
    flow = solved(
        street(
            buses={"low": {"kv": 0.5}},
            transformers={"t": transformer},
            loads={"mill": {"bus": "low", "p_kw": -50}},
        )
    )
    assert flow.voltages_pu["low"] == approx(1.1, abs=1e-4)
    assert (flow.loadings_pct["t"], flow.losses_kw) == approx((50.4, 0.4), abs=0.01)


def test_a_transformer_may_be_fed_from_its_low_side():
    transformer = {
        "buses": ["high", "supply"],
        "rating_kva": 100,
        "impedance_pct": 5,
        "load_loss_kw": 4.99999999,
    }
    network = street(buses={"high": {"kv": 2}}, transformers={"t": transformer | {"rated_kv": [2.2, 1]}})
    flow = solved(network | {"loads": {"mill": {"bus": "high", "p_kw": -95}}})
    assert (flow.voltages_pu["high"], flow.loadings_pct["t"], flow.losses_kw) == approx((1.1 * 0.95, 100, 5))


@pytest.mark.parametrize("end", [0, 1])
def test_a_pi_section_behind_a_ratio_as_a_linear_circuit(end):
    """A siemens is 1 per unit at 1 kV. The source's 1.5 * 2 kV become 1.2 kV behind the ratio."""
    ohm, siemens, bank_siemens, ratings_a = 0.2 + 0.5j, 0.1 + 0.2j, 0.3 - 0.1j, [math.inf] * 2
    ratings_a[end] = 400
    branch = described.Branch("t", ("a", "b"), ohm, siemens, 2.5, ratings_a)
    flow = solve_network(
        described.Network(
            {"a": 2, "b": 1, "c": 1, "d": 1},
            [described.Source("utility", "a", 1.5)],
            branches=[branch, branch._replace(name="dead", buses=("c", "d"))],
            shunts_siemens=[("b", bank_siemens)],
        )
    )
    far_pu = 1.2 / (1 + ohm * (siemens + bank_siemens))
    through_pu = far_pu * (siemens + bank_siemens)
    ends_pu = (through_pu + 1.2 * siemens) / 2.5, far_pu * bank_siemens
    assert flow.voltages_pu == approx({"a": 1.5, "b": abs(far_pu)})
    assert flow.loadings_pct == approx({"t": abs(ends_pu[end]) * BASE_A / 4})
    assert flow.losses_kw == approx(100 * (1.2**2 + abs(far_pu) ** 2) + 200 * abs(through_pu) ** 2)


def test_a_network_with_no_flow_says_why():
    with pytest.raises(NoSolution):
        solved(street(loads={"mill": {"bus": "far", "p_kw": -260}}))
    model = paper_site({}, network=street()).network.model
    (source,), first = model.sources, model.branches[0]
    faults = {
        "closes a loop": {"branches": [*model.branches, first]},
        "take utility out of service": {"sources": [source, source]},
        "open a switch between them": {
            "sources": [source, source._replace(bus="far")],
            "switches": [described.Switch("link", ("supply", "far"), True)],
            "branches": [first],
        },
    }
    for words, changes in faults.items():
        with pytest.raises(NotRadial, match=words):
            solve_network(dataclasses.replace(model, **changes))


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
    interpreted(lambda net: solve_range(net, net.trial) and weigh(net))(net)
    return net.stations[: net.topology.junction_count]["excess"].clip(-9)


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
    for each, gains in zip(rows, gains_of(net), strict=True):
        assert max(abs(gains)) == approx(1, abs=1e-3)
        assert gains == approx([slope[each.junction, each.limit] / each.scale for slope in slopes], abs=0.05)
