"""A network for hand arithmetic: 1 kV, and two lines of half an ohm with no reactance.

    supply --first-- near --second-- far

Per unit, an ohm is 1, 1,000 kW is 1 and 577.35 A is 1. Power P behind R gives V * (V - 1) = P * R, so the
limits of 0.95 and 1.05 allow -47.5 to 52.5 kW at `far`, and twice that at `near`.
"""

import math

import numpy as np

from edge.control.headroom import hand_out_headroom, take_setpoint
from edge.control.image import Cycle, Device, Node, Policy, Rule
from edge.control.kernel import NONE
from edge.control.nearest import Variable
from edge.control.network.image import Net
from edge.control.network.layout import lay_out
from edge.control.network.levers import note_present, put_out_reactive
from edge.control.network.metering import spread_base
from edge.control.network.model import NetworkModel
from edge.control.network.relief import correct_on_network
from edge.control.network.rows import keep_priced_rows
from edge.control.site_tables import SiteTables
from tests.kernel.correcting import NOW_S, limits, settled
from tests.kernel.paper import BATTERY, Desk, found, paper_site
from tests.kernel.rows import put, row, ruling, table
from tests.mutation.mirror import interpreted

BASE_A = 1000 / math.sqrt(3)
FAR = 2  # among the buses
OPEN, CLOSED, BETWEEN, FAULTY = ({"position": position} for position in (1, 2, 0, 3))
_COUNTS = {f"{name}s": f"{name}_count" for name in ("contact", "lever", "gauge", "heat", "row")}
_COUNTS |= {f"{name}es": f"{name}_count" for name in ("bus", "switch", "branch")}
_COUNTS |= {"junctions": "topology__junction_count"}


def voltage_pu(p_kw, ohm=1):
    return (1 + math.sqrt(1 + 4 * ohm * p_kw / 1000)) / 2


def line(first, second, **keys):
    return {"buses": [first, second], "length_km": 1, "r_ohm_per_km": 0.5, "x_ohm_per_km": 0, **keys}


def street(first=None, second=None, **keys):
    lines = {"first": line("supply", "near", **first or {}), "second": line("near", "far", **second or {})}
    network = {"buses": {bus: {"kv": 1} for bus in ("supply", "near", "far")}, "lines": lines}
    network |= {"sources": {"utility": {"bus": "supply"}}, "min_voltage_pu": 0.95, "max_voltage_pu": 1.05}
    for key, value in keys.items():
        network[key] = network.get(key, {}) | value if isinstance(value, dict) else value
    return network


def laid_out(network, *buses, reactive=()):
    """The kernel's record, with a device at each of these buses and nothing else drawing power."""
    kvar = {"min_kvar": -100, "max_kvar": 100}
    devices = {
        str(n): BATTERY | {"bus": bus} | (kvar if n in reactive else {}) for n, bus in enumerate(buses)
    }
    site = paper_site(devices, network=network)
    net = NetworkModel(site, SiteTables(site)).net
    interpreted(lay_out)(net)
    return put(net, modelled=True)


def call(function, *arguments):
    return interpreted(function)(*arguments)


def bare(gains=(), **fields):
    """The kernel's record with only these fields. `gains` are by row, then by lever."""
    net = row(Net, **fields)
    for name, count in _COUNTS.items():
        put(net, **{count: len(fields.get(name, ()))})
    for at, values in enumerate(gains):
        net.blocks[at // 4].gains["rows"][: len(values), at % 4] = values
    return net


def wired(*branches, buses=None, **fields):
    """Laid out per unit, with a source at bus 0. A branch is two buses and its fields."""
    buses = buses or {}
    count = 1 + max(0, *buses, *(bus for *ends, _ in branches for bus in ends))
    usual = {"ratio": 1, "series_pu": 0.5, "ratings_pu": math.inf, "base_a": 1000, "heat": NONE}
    net = bare(
        buses=[{"source_pu": n == 0, "max_pu": 9, "size_pu": 1e-9} | buses.get(n, {}) for n in range(count)],
        branches=[{"first_bus": a, "second_bus": b} | usual | more for a, b, more in branches],
        **{"modelled": True, "lost_contact": NONE} | fields,
    )
    call(lambda net: (lay_out(net), spread_base(net)), net)
    return net


def phasors(volts=1, amps=0):
    """Each is a value for both flows, or one for each."""
    volts, amps = np.array(volts), np.array(amps)
    return {"volts_re": volts.real, "volts_im": volts.imag, "amps_re": amps.real, "amps_im": amps.imag}


def gains_of(net):
    """By row, then by lever."""
    blocks = net.blocks["gains"]["rows"][:, : net.lever_count]
    return blocks.transpose(0, 2, 1).reshape(-1, net.lever_count)[: net.row_count]


class OnStreet:
    """Devices, each a bus and a row, corrected in cycles of a second. They follow their setpoints at once."""

    def __init__(self, *placed, network=None, node=None, **cycle):
        units = [unit for _, unit in placed]
        reactive = [n for n, unit in enumerate(units) if unit["spec__max_kva"] < math.inf]
        self.net = laid_out(network or street(), *(bus for bus, _ in placed), reactive=reactive)
        self.devices = table(Device, *units)
        self.net.levers[: len(units)]["request"] = self.devices["output"]["p_kw"]
        self.nodes = table(
            Node, {"end": len(units), "parent": 1} | (node or limits()), limits(end=len(units), parent=NONE)
        )
        count = len(units) + len(reactive)
        self.variables = table(Variable, *[{"weight": 100, "straight_until": math.inf}] * count)
        times = {"now_s": NOW_S, "unlocked_s": NOW_S, "elapsed_s": 1, "period_s": 1, "longest_settling_s": 99}
        self.cycle = row(Cycle, any_staged=self.devices["spec"]["level_count"].any(), **times | cycle)

    def run(self, cycles=1):
        for _ in range(cycles):
            interpreted(_cycle)(self.cycle, self.devices, self.nodes, self.variables, self.net)
            for device in self.devices:
                put(device, **settled(device.output.p_kw))
        self.setpoints_kw = list(self.devices["output"]["p_kw"])
        self.setpoints_kvar = list(self.devices["output"]["q_kvar"])
        self.verdicts = [ruling(device.output.verdict) for device in self.devices]
        self.unmet = [
            ruling(each.verdict_now) for each in self.net.rows[: self.net.row_count] if each.verdict_now.rule
        ]
        return self


def _cycle(cycle, devices, nodes, variables, net):
    cycle.now_s, net.any_unmet, net.shortfall.rule = cycle.now_s + 1, False, Rule.NONE
    for device in devices:
        if device.output.verdict.policy == Policy.CORRECT:
            device.output.verdict.rule = Rule.NONE
    note_present(cycle, devices, net)
    keep_priced_rows(net)
    correct_on_network(cycle, devices, nodes, variables, net)
    hand_out_headroom(cycle, devices, nodes, variables, [net])
    for index, device in enumerate(devices):
        device.output.p_kw = take_setpoint(cycle, device, variables[index])
    put_out_reactive(devices, variables, net)


class Street(Desk):
    """The whole step. Readings last until they are changed. The grid meter starts at no power."""

    def __init__(self, network, devices=None, **readings):
        super().__init__({"battery": BATTERY | {"bus": "far"}} | (devices or {}), network=network)
        self.readings = {"meter": {"p_kw": 0, "q_kvar": 0, "voltage_v": 1000}}
        self.read(0, **readings)

    def read(self, cycles=1, elapsed_s=1, **readings):
        for name, fields in readings.items():
            self.readings[name] = fields and (self.readings.get(name) or {}) | fields
        for _ in range(cycles):
            self.cycle(elapsed_s, **self.readings)
        return self

    def as_if_long_asked(self, *powers):
        """By lever. The correction keeps a wider margin in a cycle in which the requests have moved."""
        self.checker.arguments[-2][0].levers[: len(powers)]["request"] = powers
        return self

    @property
    def status(self):
        return self.checker.network_status()

    @property
    def cause(self):
        return self.outcomes["battery"].cause

    @property
    def unmet(self):
        return [found(finding) for finding in self.checker.unmet_limits()]


def breaker(*buses, **keys):
    return {"kind": "breaker", "buses": list(buses), "stale_after_s": 5, "travel_s": 10, **keys}


def yard(network=None, devices=None, **readings):
    """far --out-- yard --deep-- shed, and supply --spare-- end --tie-- far."""
    buses = {bus: {"kv": 1} for bus in ("yard", "shed", "end")}
    keys = {"buses": buses, "lines": {"spare": line("supply", "end")}, "ties": ["tie"], "max_loop_s": 3}
    for key, value in (network or {}).items():
        keys[key] = keys.get(key, {}) | value if isinstance(value, dict) else value
    gear = {
        "out": breaker("far", "yard"),
        "deep": breaker("yard", "shed"),
        "tie": breaker("end", "far", normally="open"),
    }
    return Street(
        street(**keys), gear | (devices or {}), **{"out": CLOSED, "deep": CLOSED, "tie": OPEN} | readings
    )
