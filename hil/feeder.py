"""The true network of a simulated site. Its tables are a site file's, but need not be the gateway's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hil.circuit import Circuit, Phasors, TwoPort
from hil.elements import Oil, Table, line, transformer
from hil.switchgear import SWITCHGEAR_KINDS, Switch


@dataclass
class Flow:
    """One solution. A dead bus is at 0 V. Everything is NaN if the voltage collapsed."""

    grid_kva: complex  # into all the sources together, after losses
    _voltages_kv: Phasors
    _circuit: Circuit
    _branches: Mapping[str, TwoPort]

    @property
    def voltages_pu(self) -> dict[str, float]:
        by_node = (abs(self._voltages_kv) / self._circuit.nominal_kv).tolist()
        return {bus: by_node[node] for bus, node in self._circuit.node_of.items()}

    def voltage_v(self, bus: str) -> float:
        """Line to line."""
        return 1000 * float(abs(self._voltages_kv[self._circuit.node_of[bus]]))

    def current_a(self, branch: str, bus: str | None = None) -> float:
        """At its end at `bus`; by default, at its second end."""
        return 1000 / math.sqrt(3) * abs(self._into_ka(branch, bus or self._branches[branch].buses[1]))

    def power_into_kw(self, branch: str, bus: str) -> float:
        """From that one of its buses."""
        voltage_kv = complex(self._voltages_kv[self._circuit.node_of[bus]])
        return 1000 * (voltage_kv * self._into_ka(branch, bus).conjugate()).real

    def _into_ka(self, branch: str, bus: str) -> complex:
        """Times the root of three, as the voltages are line to line."""
        buses, siemens = self._branches[branch]
        ends_kv = self._voltages_kv[[self._circuit.node_of[end] for end in buses]]
        return complex(siemens[buses.index(bus)] @ ends_kv)


class Feeder:
    """`network` and `devices` are a site file's tables of those names. A `Plant` keeps `flow` up to date.

    `sources_pu`, `load_scale`, `powers_kva` (of each load and generator) and `oil[...].top_c` may be set.
    """

    def __init__(self, network: Table, devices: Mapping[str, Table]) -> None:
        if "file" in network:
            raise ValueError("The simulated feeder reads no pandapower file; give it the network as tables.")
        self._network, self._devices = network, devices
        self._buses_kv = {name: bus["kv"] for name, bus in network["buses"].items()}
        hz, transformers = network.get("nominal_hz", 50), self._tables("transformers")
        self._branches = {name: line(table, hz) for name, table in self._tables("lines").items()}
        self._branches |= {name: transformer(table, self._buses_kv) for name, table in transformers.items()}
        self._powers = {**self._tables("loads"), **self._tables("generators")}
        self._state: list[bool] | None = None

        self.sources_pu = {name: table.get("voltage_pu", 1.0) for name, table in network["sources"].items()}
        self.load_scale = 1.0
        self.powers_kva = {
            name: complex(table["p_kw"], table.get("q_kvar", 0)) for name, table in self._powers.items()
        }
        self.oil = {
            name: Oil(heat, transformers[name], self._buses_kv) for name, heat in self._tables("heat").items()
        }
        self.meters = [name for name, device in devices.items() if device["kind"] == "meter"]
        self.switchgear = {
            name: Switch(closed=_is_normally_closed(device))
            for name, device in devices.items()
            if device["kind"] in SWITCHGEAR_KINDS
        }
        self._grid_sides = {
            branch: self._grid_side(branch) for table in devices.values() if (branch := table.get("branch"))
        }
        self.flow = self.solve({})

    def solve(self, units_kva: Mapping[str, complex]) -> Flow:
        """The flow if these devices gave this power, and the others none. It changes nothing."""
        circuit, loads = self._circuit(), self._tables("loads")
        injections_kva = [0j] * circuit.size
        for name, power_kva in self.powers_kva.items():
            scale = self.load_scale if name in loads else 1
            injections_kva[circuit.node_of[self._powers[name]["bus"]]] += scale * power_kva
        for name, power_kva in units_kva.items():
            injections_kva[circuit.node_of[self._devices[name]["bus"]]] += power_kva
        held_pu = {self._network["sources"][name]["bus"]: pu for name, pu in self.sources_pu.items()}
        voltages_kv, grid_mva = circuit.solve(held_pu, np.array(injections_kva) / 1000)
        return Flow(1000 * grid_mva, voltages_kv, circuit, self._branches)

    def dead_devices(self) -> set[str]:
        """Those at a bus that no source reaches: no inverter here can hold up an island."""
        dead = self._buses_kv.keys() - self._circuit().live_buses
        return {name for name, device in self._devices.items() if device.get("bus") in dead}

    def warm(self, step_s: float, ambient_c: float) -> None:
        for name, oil in self.oil.items():
            oil.warm(step_s, self.flow.current_a(name), ambient_c)

    def seen_by(self, meter: str) -> dict[str, float]:
        table, seen = self._devices.get(meter, {}), {}
        if "bus" in table:
            seen["voltage_v"] = self.flow.voltage_v(table["bus"])
        if "branch" in table:
            branch, bus = table["branch"], table["bus"]
            seen["current_a"] = self.flow.current_a(branch, bus)
            seen["p_kw"] = self.flow.power_into_kw(branch, bus) * (
                -1 if bus == self._grid_sides[branch] else 1
            )
        for name, heat in self._tables("heat").items():
            if heat.get("sensor") == meter:
                seen["top_oil_c"] = self.oil[name].top_c
        return seen

    def _tables(self, key: str) -> Mapping[str, Table]:
        tables: Mapping[str, Table] = self._network.get(key, {})
        return tables

    def _circuit(self) -> Circuit:
        state = [switch.closed for switch in self.switchgear.values()]
        if state != self._state:
            self._built, self._state = self._build(list(self._branches.values())), state
        return self._built

    def _grid_side(self, branch: str) -> str:
        """The end that stays live without it; failing that, its first."""
        first, second = self._branches[branch].buses
        others = [port for name, port in self._branches.items() if name != branch]
        return second if second in self._build(others).live_buses else first

    def _build(self, branches: list[TwoPort]) -> Circuit:
        closed = [table for table in self._tables("switches").values() if table["closed"]]
        closed += [self._devices[name] for name, switch in self.switchgear.items() if switch.closed]
        shunts_siemens = [
            (bus, complex(shunt.get("loss_kw", 0), shunt["q_kvar"]) / 1000 / self._buses_kv[bus] ** 2)
            for shunt in self._tables("shunts").values()
            for bus in [shunt["bus"]]
        ]
        return Circuit(
            self._buses_kv,
            branches,
            shunts_siemens,
            [tuple(table["buses"]) for table in closed if "buses" in table],
            [source["bus"] for source in self._network["sources"].values()],
        )


def _is_normally_closed(device: Table) -> bool:
    return bool(
        device.get("normally", "open" if device["kind"] == "earthing_switch" else "closed") == "closed"
    )
