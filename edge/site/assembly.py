"""Puts the network's file, its tables and the site's switchgear together as one model."""

import math
from collections.abc import Mapping
from pathlib import Path

from edge.site.device import Device
from edge.site.network import Branch, Network, Source, Switch, transformer
from edge.site.network_tables import NetworkSection, TransformerTable
from edge.site.reading import check_known
from edge.site.section import Contradiction
from edge.site.switchgear import JOINING_KINDS

MAX_ELEMENTS = 4096  # of buses, of branches, and of switches
_MAX_RATED_KV_ERROR = 0.2


def assemble(section: NetworkSection, devices: Mapping[str, Device], nominal_hz: float) -> Network:
    """Raises Contradiction, with a key from the top of the site file."""
    return _Assembly(section, devices).build(nominal_hz)


def check_bus(network: Network, key: str, bus: str) -> str:
    check_known(key, bus, network.buses_kv, "a bus of the network")
    return bus


class _Assembly:
    def __init__(self, section: NetworkSection, devices: Mapping[str, Device]) -> None:
        self._section, self._devices = section, devices
        self._network = network = _read_file(section.file) if section.file else Network()
        elements: list[Source | Switch | Branch] = [*network.sources, *network.switches, *network.branches]
        names = (*network.injection_names, *(element.name for element in elements))
        self._owners = dict.fromkeys(names, "an element of the network's file")
        self._owners |= {name: f"devices.{name}" for name, device in devices.items() if device.is_switchgear}

    def build(self, nominal_hz: float) -> Network:
        self._add_buses()
        self._add_sources()
        self._add_lines(nominal_hz)
        for name, table in self._section.transformers.items():
            self._add_transformer(name, table)
        self._add_heat()
        self._add_powers()
        self._drop_replaced()
        self._add_switches()
        self._check_size()
        return self._network

    def _key(self, table: str, name: str) -> str:
        """Claims the name too: a verdict names an element by it alone."""
        key = f"network.{table}.{name}"
        if (owner := self._owners.setdefault(name, key)) != key:
            raise Contradiction(key, f"has the same id as {owner}; choose another id")
        return key

    def _need_file(self, key: str, other_mend: str) -> None:
        if self._section.file is None:
            complaint = "names a row of a pandapower file, and the network has none"
            raise Contradiction(key, f"{complaint}; add network.file, or {other_mend}")

    def _bus(self, key: str, bus: str) -> str:
        return check_bus(self._network, key, bus)

    def _ends_kv(self, key: str, buses: tuple[str, str]) -> tuple[float, float]:
        first_kv, second_kv = (self._network.buses_kv[self._bus(f"{key}.buses", bus)] for bus in buses)
        if buses[0] == buses[1]:
            raise Contradiction(f"{key}.buses", f'names "{buses[0]}" twice; give the bus at each end')
        return first_kv, second_kv

    def _one_level(self, key: str, buses: tuple[str, str]) -> tuple[str, str]:
        first_kv, second_kv = self._ends_kv(key, buses)
        if first_kv != second_kv:
            mend = "correct a bus, or put a transformer between them"
            raise Contradiction(f"{key}.buses", f"joins {first_kv:g} kV to {second_kv:g} kV; {mend}")
        return buses

    def _add_buses(self) -> None:
        section, network = self._section, self._network
        limits_pu = dict.fromkeys(network.buses_kv, (section.min_voltage_pu, section.max_voltage_pu))
        for name, bus in section.buses.items():
            key = f"network.buses.{name}"
            if bus.kv is None and name not in network.buses_kv:
                mend = "add it, or name a bus of the file by its index" if section.file else "add it"
                raise Contradiction(f"{key}.kv", f"is missing; {mend}")
            if bus.kv is not None and network.buses_kv.setdefault(name, bus.kv) != bus.kv:
                complaint = f"is not the {network.buses_kv[name]:g} kV that the file gives this bus"
                raise Contradiction(f"{key}.kv", f"{complaint}; remove it, or choose another id")
            low_pu = bus.min_voltage_pu or section.min_voltage_pu
            high_pu = bus.max_voltage_pu or section.max_voltage_pu
            if low_pu >= high_pu:
                complaint = f"allows no voltage, from {low_pu:g} to {high_pu:g} pu"
                raise Contradiction(key, f"{complaint}; put min_voltage_pu below max_voltage_pu")
            limits_pu[name] = low_pu, high_pu
        if not network.buses_kv:
            raise Contradiction("network", "has no buses; add [network.buses.ID] tables, or a file")
        network.voltage_limits_pu = {bus: limits_pu[network.stubs.get(bus, bus)] for bus in network.buses_kv}

    def _add_sources(self) -> None:
        for name, source in self._section.sources.items():
            bus = self._bus(f"{self._key('sources', name)}.bus", source.bus)
            self._network.sources.append(Source(name, bus, source.voltage_pu))
        if not self._network.sources:
            raise Contradiction("network.sources", "is missing; add one at the bus where the grid connects")

    def _add_lines(self, nominal_hz: float) -> None:
        for name, line in self._section.lines.items():
            buses = self._one_level(self._key("lines", name), line.buses)
            series_ohm = complex(line.r_ohm_per_km, line.x_ohm_per_km) * line.length_km / line.parallel
            farads = 1e-9 * line.c_nf_per_km * line.length_km * line.parallel
            rating_a = (line.max_current_a or math.inf) * line.parallel
            self._network.branches.append(
                Branch(name, buses, series_ohm, 1j * math.pi * nominal_hz * farads, 1.0, (rating_a, rating_a))
            )

    def _add_transformer(self, name: str, table: TransformerTable) -> None:
        key = self._key("transformers", name)
        buses_kv = self._ends_kv(key, table.buses)
        if buses_kv[0] < buses_kv[1]:
            first, second = (f'"{bus}" at {kv:g} kV' for bus, kv in zip(table.buses, buses_kv, strict=True))
            complaint = f"has the low-voltage bus first, {first} before {second}"
            raise Contradiction(f"{key}.buses", f"{complaint}; swap them, or give each kv in kV, not in V")
        high_kv, low_kv = rated_kv = table.rated_kv or buses_kv
        for winding_kv, bus_kv in zip(rated_kv, buses_kv, strict=True):
            if abs(winding_kv / bus_kv - 1) > _MAX_RATED_KV_ERROR:
                complaint = f"has {winding_kv:g} for a bus of {bus_kv:g} kV"
                raise Contradiction(f"{key}.rated_kv", f"{complaint}; give [high, low] in kV, line to line")
        boost = 1 + table.tap * table.tap_step_pct / 100
        branch = transformer(
            name,
            table.buses,
            rating_kva=table.rating_kva * table.parallel,
            rated_kv=rated_kv,
            tapped_kv=(high_kv * boost, low_kv) if table.tap_side == "high" else (high_kv, low_kv * boost),
            short_circuit_pu=table.short_circuit_pu,
            no_load_pu=table.no_load_pu,
            allowed_share=1.0,
        )
        self._network.branches.append(branch)
        self._network.transformers.append(name)

    def _add_heat(self) -> None:
        network = self._network
        for name in self._section.heat:
            check_known("network.heat", name, network.transformers, "a transformer of the network")
        for index, branch in enumerate(network.branches):
            if table := self._section.heat.get(branch.name):
                network.heat[branch.name] = table.for_rating(branch.ratings_a[1])
                high_a, low_a = (rating_a * table.max_load_pct / 100 for rating_a in branch.ratings_a)
                network.branches[index] = branch._replace(ratings_a=(high_a, low_a))

    def _add_powers(self) -> None:
        section, network = self._section, self._network
        for name, shunt in section.shunts.items():
            bus = self._bus(f"{self._key('shunts', name)}.bus", shunt.bus)
            siemens = complex(shunt.loss_kw, shunt.q_kvar) / 1000 / network.buses_kv[bus] ** 2
            network.shunts_siemens.append((bus, siemens))
        for table, powers in (("loads", section.loads), ("generators", section.generators)):
            for name, power in powers.items():
                bus = self._bus(f"{self._key(table, name)}.bus", power.bus)
                network.inject(name, bus, complex(power.p_kw, power.q_kvar), feeds=table == "generators")
        for bus in dict.fromkeys(section.boundaries):
            network.infeeds.append((f"boundary {bus}", self._bus("network.boundaries", bus)))

    def _drop_replaced(self) -> None:
        """Plant that is both a row of the file and a device would count twice."""
        network = self._network
        rows = dict(zip(network.injection_names, network.injections_kva, strict=True))
        in_file = rows.keys() - self._section.loads.keys() - self._section.generators.keys()
        replaced = set()  # several inverters may share one row
        for name, device in self._devices.items():
            key = f"devices.{name}.replaces"
            if (row := device.replaces) is None:
                continue
            self._need_file(key, "remove it")
            check_known(key, row, in_file, "a load, sgen or storage in service in the network's file")
            replaced.add(row)
            device.bus = device.bus or rows[row][0]
            if device.bus != rows[row][0]:
                complaint = f'names {row}, which is at bus {rows[row][0]}, not at "{device.bus}"'
                raise Contradiction(key, f"{complaint}; correct it, or remove bus")
            if device.kind == "load" and (row, rows[row][0]) in network.infeeds:
                raise Contradiction(key, f"names {row}, which can feed in, and a load cannot; correct it")
        network.injection_names = [row for row in rows if row not in replaced]
        network.injections_kva = [rows[row] for row in network.injection_names]
        network.infeeds = [infeed for infeed in network.infeeds if infeed[0] not in replaced]

    def _add_switches(self) -> None:
        switches = self._network.switches
        in_file = {switch.name.removeprefix("switch "): at for at, switch in enumerate(switches)}
        for name, fixed in self._section.switches.items():
            switches.append(
                Switch(name, self._one_level(self._key("switches", name), fixed.buses), fixed.closed)
            )
        for name, device in self._devices.items():
            key = f"devices.{name}"
            if device.switch is not None:
                self._need_file(f"{key}.switch", "give buses in its place")
                what = "the index of a switch between elements in service in the network's file"
                check_known(f"{key}.switch", str(device.switch), in_file, what)
                self._take_over(name, device, in_file[str(device.switch)])
            elif device.kind in JOINING_KINDS and device.buses:
                switches.append(Switch(name, self._one_level(key, device.buses), device.normally == "closed"))

    def _take_over(self, name: str, device: Device, at: int) -> None:
        switch = self._network.switches[at]
        if switch.name != f"switch {device.switch}":
            complaint = f"is {device.switch}, as for devices.{switch.name}; give each its own"
            raise Contradiction(f"devices.{name}.switch", complaint)
        device.buses = switch.buses
        device.normally = device.normally or ("closed" if switch.closed else "open")
        self._network.switches[at] = Switch(name, switch.buses, device.normally == "closed")

    def _check_size(self) -> None:
        network = self._network
        counted = {"buses": network.buses_kv, "branches": network.branches, "switches": network.switches}
        for what, elements in counted.items():
            if len(elements) > MAX_ELEMENTS:
                complaint = f"has {len(elements):,} {what}, and the limit is {MAX_ELEMENTS:,}"
                raise Contradiction("network", f"{complaint}; model only the feeders that the site is on")


def _read_file(path: Path) -> Network:
    from edge.site.pandapower_file import read_pandapower  # few sites have one, and it is slow to import

    return read_pandapower(path)[0]
