"""The true network of a simulated site. Its tables are a site file's, but need not be the gateway's."""

from collections.abc import Mapping
from pathlib import Path

from hil.circuit import Circuit, Flow, MissingExtra
from hil.elements import Table, line, rated_current_a, transformer
from hil.islands import reached
from hil.layout import lay_out
from hil.network_file import BEYOND
from hil.oil import Oil
from hil.switchgear import SWITCHGEAR_KINDS, Switch

__all__ = ["Feeder", "Flow", "MissingExtra"]

_KEPT_CIRCUITS = 16


class Feeder:
    """`network` and `devices` are a site file's tables of those names. A `Plant` keeps `flow` up to date.

    `folder` is the site file's, for a network with a `file`. `nominal_hz` is that of its `[frequency]`.
    `sources_pu`, `load_scale`, `powers_kva` (of each load and generator) and `oil[...].top_c` may be set.
    A source at 0 pu is switched off. One that `is_bare` needs no power-grid-model.
    """

    def __init__(
        self,
        network: Table,
        devices: Mapping[str, Table],
        folder: Path | None = None,
        nominal_hz: float = 50,
        is_bare: bool = False,
    ) -> None:
        tables, devices = self._tables, self._devices = lay_out(network, devices, folder)
        buses_kv = self._buses_kv = {name: bus["kv"] for name, bus in tables["buses"].items()}
        hz, transformers = network.get("nominal_hz", nominal_hz), tables["transformers"]
        self._branches = {name: line(table, hz) for name, table in tables["lines"].items()}
        self._branches |= {name: transformer(table, buses_kv) for name, table in transformers.items()}
        self._powers = tables["loads"] | tables["generators"]
        self._source_buses = {name: table["bus"] for name, table in tables["sources"].items()}
        self._circuits: dict[tuple[bool, ...], tuple[Circuit, frozenset[str]]] = {}
        self._solved_for: object = None
        self._is_bare = is_bare

        self.buses, self.branches = list(buses_kv), list(self._branches)
        self.sources_pu = {name: table.get("voltage_pu", 1.0) for name, table in tables["sources"].items()}
        self.load_scale = 1.0
        self.powers_kva = {
            name: complex(table["p_kw"], table.get("q_kvar", 0)) for name, table in self._powers.items()
        }
        self.oil = {
            name: Oil(heat, rated_current_a(transformers[name], buses_kv))
            for name, heat in tables["heat"].items()
        }
        self.meters = [name for name, device in devices.items() if device["kind"] == "meter"]
        self.switchgear = {
            name: Switch(closed=_is_normally_closed(device))
            for name, device in devices.items()
            if device["kind"] in SWITCHGEAR_KINDS
        }
        self._measured_ends = {
            name: self._measured_end(table) for name, table in devices.items() if "branch" in table
        }
        self.flow = self.solve({})

    def solve(self, units_kva: Mapping[str, complex]) -> Flow:
        """The flow if these devices gave this power, and the others none. It changes nothing."""
        circuit, loads = self._circuit()[0], self._tables["loads"]
        node_of, injections_kva = circuit.node_of, [0j] * circuit.size
        for name, power_kva in self.powers_kva.items():
            scale = self.load_scale if name in loads else 1
            injections_kva[node_of[self._powers[name]["bus"]]] += scale * power_kva
        for name, power_kva in units_kva.items():
            injections_kva[node_of[self._devices[name]["bus"]]] += power_kva
        held_pu = {self._source_buses[name]: pu for name, pu in self.sources_pu.items() if pu}
        if (case := (circuit, held_pu, injections_kva)) != self._solved_for:
            self._solution, self._solved_for = circuit.solve(held_pu, injections_kva), case
        return self._solution

    def dead_devices(self) -> set[str]:
        """Those at a bus that no source reaches: no inverter here can hold up an island."""
        return set(self._circuit()[1])

    def warm(self, step_s: float, ambient_c: float) -> None:
        for name, oil in self.oil.items():
            oil.warm(step_s, self.flow.current_a(name), ambient_c)

    def seen_by(self, meter: str) -> dict[str, float]:
        table, seen = self._devices.get(meter, {}), {}
        if "bus" in table:
            seen["voltage_v"] = self.flow.voltage_v(table["bus"])
        if "branch" in table:
            end, sign = self._measured_ends[meter]
            seen["current_a"] = self.flow.current_a(table["branch"], end)
            seen["p_kw"] = sign * self.flow.power_into_kw(table["branch"], end)
        for name, heat in self._tables["heat"].items():
            if heat.get("sensor") == meter:
                seen["top_oil_c"] = self.oil[name].top_c
        return seen

    def _measured_end(self, meter: Table) -> tuple[str, int]:
        """The end of its branch, and the sign that makes the power into that end positive toward the grid."""
        branch, bus = meter["branch"], meter["bus"]
        first, second = ends = self._branches[branch].buses
        others = [section.buses for name, section in self._branches.items() if name != branch]
        live = reached(self.buses, [*self._joints(), *others], self._source_buses.values())
        if bus not in ends:  # a file's switch stands between the bus and the branch
            switches = [*self._tables["switches"].values(), *self._devices.values()]
            pairs = [tuple(switch["buses"]) for switch in switches if "buses" in switch]
            beside = reached(self.buses, [pair for pair in pairs if pair[1].startswith(BEYOND)], [bus])
            if not beside & {first, second}:
                raise ValueError(
                    f'A meter of {branch} is at "{bus}", which is no end of it; correct its bus.'
                )
            bus = first if first in beside else second
        return bus, -1 if bus == (second if second in live else first) else 1

    def _joints(self) -> list[tuple[str, str]]:
        closed = [table for table in self._tables["switches"].values() if table["closed"]]
        closed += [self._devices[name] for name, switch in self.switchgear.items() if switch.closed]
        return [tuple(table["buses"]) for table in closed if "buses" in table]

    def _circuit(self) -> tuple[Circuit, frozenset[str]]:
        """Also the devices that are dead in it."""
        state = (
            *[switch.closed for switch in self.switchgear.values()],
            *map(bool, self.sources_pu.values()),
        )
        if (known := self._circuits.get(state)) is None:
            if len(self._circuits) == _KEPT_CIRCUITS:
                del self._circuits[next(iter(self._circuits))]
            known = self._circuits[state] = self._build()
        return known

    def _build(self) -> tuple[Circuit, frozenset[str]]:
        shunts_siemens = [
            (bus, complex(shunt.get("loss_kw", 0), shunt["q_kvar"]) / 1000 / self._buses_kv[bus] ** 2)
            for shunt in self._tables["shunts"].values()
            for bus in [shunt["bus"]]
        ]
        held = [self._source_buses[name] for name, pu in self.sources_pu.items() if pu]
        circuit = Circuit(self._buses_kv, self._branches, shunts_siemens, self._joints(), held, self._is_bare)
        dead = self._buses_kv.keys() - circuit.live_buses
        return circuit, frozenset(name for name, device in self._devices.items() if device.get("bus") in dead)


def _is_normally_closed(device: Table) -> bool:
    return bool(
        device.get("normally", "open" if device["kind"] == "earthing_switch" else "closed") == "closed"
    )
