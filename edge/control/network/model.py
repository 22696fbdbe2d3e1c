"""A site's network as Python sees it: fills the kernel's record, feeds it readings, and reads it back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edge.control.image import Rule
from edge.control.kernel import NONE
from edge.control.measurement import Measurement
from edge.control.network import image
from edge.control.network.image import BASE_KVA, HORIZONS, Quantity
from edge.control.network.tables import base_a, fill_elements
from edge.control.records import fill, new_table
from edge.control.site_tables import POLL_CYCLES, SiteTables
from edge.site.device import Device
from edge.site.network import Heat
from edge.site.radial import is_fed_backwards
from edge.site.site import Site

_POINTS = {
    Quantity.VOLTAGE: "voltage_v",
    Quantity.CURRENT: "current_a",
    Quantity.ACTIVE: "p_kw",
    Quantity.REACTIVE: "q_kvar",
    Quantity.AMBIENT: "ambient_c",
    Quantity.TOP_OIL: "top_oil_c",
    Quantity.BRANCH_POWER: "p_kw",
}
_PLAUSIBLE = {
    Quantity.VOLTAGE: (0.5, 1.5),
    Quantity.AMBIENT: (-60.0, 80.0),
    Quantity.TOP_OIL: (-60.0, 250.0),
}
_PLAUSIBLE_RATINGS = 20.0
_GRIP_IN_STRIDES = 2.5
_GRIP_OF_RADIUS = 0.5
_GRIP_RANGE = (0.02, 0.5)
_HEAT_STATE = ("top_oil_c", "winding_k", "flow_k", "load")


class NetworkModel:
    def __init__(self, site: Site, tables: SiteTables) -> None:
        assert site.network is not None
        assert site.grid is not None
        self._site, self._network = site, site.network.model
        network = self._network
        self.bus_names = [network.stubs.get(name, name) for name in network.buses_kv]
        self.branch_names = [branch.name for branch in network.branches]
        self._buses = {name: index for index, name in enumerate(network.buses_kv)}
        self.nets = new_table(image.Net, 1)
        net = self.net = self.nets[0]
        fill_elements(network, net.buses, net.switches, net.branches)
        typical_kva = sum(power for _, power in network.injections_kva if power.real < 0)
        fill(
            net,
            bus_count=len(network.buses_kv),
            switch_count=len(network.switches),
            branch_count=len(network.branches),
            max_loop_s=site.network.max_loop_s,
            kvar_per_kw=typical_kva.imag / typical_kva.real if typical_kva else 0.0,
        )
        self._contacts: list[str] = []
        self._gauges: list[tuple[str, int]] = []
        self._add_contacts(site.network.ties)
        self._add_levers(tables)
        range_pu = tables.cycles[0].meter_range_kw / BASE_KVA
        for quantity in (Quantity.ACTIVE, Quantity.REACTIVE):
            self._add_gauge(site.grid.meter, quantity, (-range_pu, range_pu), bus=NONE, scale=1 / BASE_KVA)
        for name, heat in network.heat.items():
            self._add_heat(self.branch_names.index(name), heat)
        for name, device in site.devices.items():
            if device.kind == "meter":
                self._add_gauges(name, device, range_pu)
        self._sensed_heats = [heat for name, heat in self._heats() if network.heat[name].sensor]
        self._positions = net.contacts[: net.contact_count][["position", "at_s"]]
        self._readings = net.gauges[: net.gauge_count][["reading", "at_s"]]

    def freeze(self, measurements: Mapping[str, Measurement]) -> None:
        self._positions[:] = [
            (measurements[name].position, measurements[name].at_s) for name in self._contacts
        ]
        self._readings[:] = [
            (measurements[name][point], measurements[name].at_s) for name, point in self._gauges
        ]

    def memory(self) -> dict[str, list[float]]:
        """Nothing for a transformer whose state is still a guess, so that what was saved before stands."""
        return {
            name: [float(getattr(heat, field)) for field in _HEAT_STATE]
            for name, heat in self._heats()
            if math.isfinite(heat.top_oil_c)
        }

    def resume(self, memory: Mapping[str, Sequence[float]], down_s: float | None) -> None:
        for name, heat in self._heats():
            if name in memory:
                fill(heat, **dict(zip(_HEAT_STATE, memory[name], strict=True)))
                fill(heat, unaccounted_s=down_s or 0.0, history_unknown=down_s is None)

    def row_names(self) -> dict[str, list[str]]:
        """For each of the record's tables that has a row for each element of some kind."""
        return {
            "buses": list(self._buses),
            "switches": [switch.name for switch in self._network.switches],
            "contacts": self._contacts,
            "branches": self.branch_names,
            "gauges": [
                f"{name}/{Quantity(gauge.quantity).name.lower()}/{self._gauged(gauge)}"
                for (name, _), gauge in zip(self._gauges, self.net.gauges, strict=False)
            ],
            "heats": list(self._network.heat),
        }

    def status(self) -> dict[str, Any]:
        net, own = self.net, [name for name in self._buses if name not in self._network.stubs]
        junctions = net.buses[: net.bus_count]["junction"].tolist()
        status: dict[str, Any] = {
            "dead_buses": [name for name in own if junctions[self._buses[name]] == NONE],
            "unknown_position": None if net.lost_contact == NONE else self._contacts[net.lost_contact],
            "looped": bool(net.topology.loop_count),
            "voltages_pu": {},
            "loadings_pct": {},
            "transformers": {name: _temperatures(heat) for name, heat in self._heats()},
        }
        if net.modelled and net.present.converged:
            voltages_pu = self._voltages_pu()
            status["voltages_pu"] = {
                name: voltages_pu[at] for name in own if (at := junctions[self._buses[name]]) != NONE
            }
            status["loadings_pct"] = self._loadings_pct()
        return status

    def unmet(self) -> Iterator[tuple[Any, ...]]:
        """The rule, element, limit and value of each limit that the last step could not meet."""
        net = self.net
        for heat in self._sensed_heats:
            if heat.measured_oil_c > heat.max_top_oil_c:
                yield Rule.TOP_OIL, heat.branch, heat.max_top_oil_c, heat.measured_oil_c
        if not net.any_unmet:
            return
        if net.wrongly_looped:
            yield Rule.LOOP, net.topology.loop_branch, net.max_loop_s, net.looped_s
        verdicts = [net.shortfall, *(row.verdict_now for row in net.rows[: net.row_count])]
        for verdict in verdicts:
            if verdict.rule:
                yield verdict.rule, verdict.node, verdict.limit, verdict.value

    def _gauged(self, gauge: image.Gauge) -> str:
        """One thermometer may serve several transformers."""
        is_of_heat = gauge.quantity in (Quantity.AMBIENT, Quantity.TOP_OIL)
        return list(self._network.heat)[gauge.element] if is_of_heat else ""

    def _mean_of_present(self, phasor: str) -> Any:
        flows = self.net.present.junctions[: self.net.topology.junction_count]
        return (flows[f"{phasor}_re"] + 1j * flows[f"{phasor}_im"]).mean(axis=1)

    def _voltages_pu(self) -> list[float]:
        stations = self.net.stations[: self.net.topology.junction_count]
        offsets_pu = (stations["low_offset_pu"] + stations["high_offset_pu"]) / 2
        voltages_pu: list[float] = np.round(abs(self._mean_of_present("volts")) + offsets_pu, 5).tolist()
        return voltages_pu

    def _loadings_pct(self) -> dict[str, float]:
        """Of the current limit, at the end away from the source."""
        net, count = self.net, self.net.topology.junction_count
        charging_pu = net.stations[:count]["far_shunt_pu"] * self._mean_of_present("volts")
        misplaced_pu = net.stations[:count]["misplaced_pu"]
        currents_pu = abs(self._mean_of_present("amps") + misplaced_pu - charging_pu).tolist()
        far_ends = net.junctions[:count]["far_end"].tolist()
        rows = net.branches[: net.branch_count][["junction", "offset_pu", "ratings_pu"]].tolist()
        return {
            name: round(100 * max(currents_pu[at] + offset_pu, 0.0) / float(ratings_pu[far_ends[at]]), 1)
            for name, (at, offset_pu, ratings_pu) in zip(self.branch_names, rows, strict=True)
            if at != NONE and math.isfinite(ratings_pu[0])
        }

    def _heats(self) -> Iterator[tuple[str, image.Heat]]:
        return zip(self._network.heat, self.net.heats, strict=False)

    def _add_contacts(self, ties: list[str]) -> None:
        for index, switch in enumerate(self._network.switches):
            self.net.switches[index].is_tie = switch.name in ties
            if device := self._site.switchgear.get(switch.name):
                contact = self.net.contacts[len(self._contacts)]
                fill(contact, switch=index, stale_after_s=device.stale_after_s, travel_s=device.travel_s)
                contact.known_until_s = contact.travels_until_s = -math.inf
                self._contacts.append(switch.name)
        self.net.contact_count = len(self._contacts)

    def _add_levers(self, tables: SiteTables) -> None:
        net, count = self.net, len(tables.device_names)
        for index, at in enumerate([*range(count), *tables.reactive_devices]):
            bus = self._site.devices[tables.device_names[at]].bus
            fill(net.levers[index], owner=at, bus=self._buses[str(bus)], reactive=index >= count)
            net.levers[index].weight = tables.variables[index].weight
        for sent, at in zip(net.sent_kvar, tables.reactive_devices, strict=False):
            sent.span_s = tables.devices[at].belief.setpoints.span_s
        net.lever_count = count + len(tables.reactive_devices)
        # With a grip of many strides, every device would be at one edge of its ramp or the other.
        specs = tables.devices["spec"]
        strides_kw = np.minimum(specs["ramp_kw_per_s"] * self._site.cycle_s, specs["rating_kw"])
        stride = strides_kw.sum() / specs["rating_kw"].sum() if count else 1.0
        grip = _GRIP_IN_STRIDES * stride
        if reactive_kw := specs["rating_kw"][tables.reactive_devices].sum():
            # To kW and kvar a current limit is a circle, and long strides along it would zigzag for good.
            radius_kva = BASE_KVA * net.branches[: net.branch_count]["ratings_pu"].min(initial=math.inf)
            grip = min(grip, _GRIP_OF_RADIUS * radius_kva / reactive_kw)
        net.grip = np.clip(grip, *_GRIP_RANGE)

    def _add_heat(self, branch: int, heat: Heat) -> None:
        net, index = self.net, self.net.heat_count
        row, rated_pu = net.heats[index], heat.rated_a / net.branches[branch].base_a[1]
        times_s = {
            "oil_s": heat.k11 * heat.oil_time_s,
            "winding_s": heat.k22 * heat.winding_time_s,
            "flow_s": heat.oil_time_s / heat.k22,
        }
        shared = {name: value for name, value in heat._asdict().items() if name in image.Heat.__annotations__}
        fill(row, **shared, **times_s, branch=branch, rated_pu=rated_pu)
        fill(row, measured_oil_c=math.nan, top_oil_c=-math.inf, history_unknown=True)
        row.most_load = row.allowed_load = net.branches[branch].ratings_pu[1] / rated_pu
        row.horizons[["oil", "winding", "flow"]][:] = [
            tuple(math.exp(-heat.look_ahead_s / 2**nearer / time_s) for time_s in times_s.values())
            for nearer in range(HORIZONS)
        ]
        net.branches[branch].heat, net.heat_count = index, index + 1
        for quantity in (Quantity.AMBIENT, Quantity.TOP_OIL) if heat.sensor else ():
            self._add_gauge(str(heat.sensor), quantity, _PLAUSIBLE[quantity], element=index)

    def _add_gauges(self, name: str, meter: Device, range_pu: float) -> None:
        network = self._network
        if meter.bus is not None:
            scale = 1 / (1000 * network.buses_kv[meter.bus])
            self._add_gauge(name, Quantity.VOLTAGE, _PLAUSIBLE[Quantity.VOLTAGE], scale=scale)
        if meter.branch is not None:
            index = self.branch_names.index(meter.branch)
            end = network.own_ends(network.branches[index]).index(meter.bus)
            place = {"element": index, "end": end}
            scale = (1 if is_fed_backwards(network, network.branches[index]) else -1) / BASE_KVA
            self._add_gauge(name, Quantity.BRANCH_POWER, (-range_pu, range_pu), scale=scale, **place)
            most_pu = min(_PLAUSIBLE_RATINGS * self.net.branches[index].ratings_pu[end], range_pu)
            scale = 1 / base_a(network, str(meter.bus))
            self._add_gauge(name, Quantity.CURRENT, (-most_pu, most_pu), scale=scale, **place)

    def _add_gauge(
        self, name: str, quantity: Quantity, plausible: tuple[float, float], **fields: object
    ) -> None:
        meter = self._site.devices[name]
        if _POINTS[quantity] not in meter.profile.points:
            return
        gauge = self.net.gauges[len(self._gauges)]
        fill(gauge, quantity=quantity, low=plausible[0], high=plausible[1], scale=1.0)
        fill(
            gauge,
            bus=NONE if meter.bus is None else self._buses[meter.bus],
            stale_after_s=meter.stale_after_s,
            settle_s=meter.settle_s,
        )
        fill(gauge, **fields)
        gauge.signal.at_s = gauge.signal.usable_from_s = gauge.shows_switches_s = -math.inf
        gauge.modelled.span_s = meter.settle_s + POLL_CYCLES * self._site.cycle_s
        self._gauges.append((name, Measurement._fields.index(_POINTS[quantity])))
        self.net.gauge_count = len(self._gauges)


def _temperatures(heat: image.Heat) -> dict[str, float] | None:
    if not math.isfinite(heat.top_oil_c):
        return None
    figures = {
        "top_oil_c": heat.top_oil_c,
        "hot_spot_c": heat.top_oil_c + heat.winding_k - heat.flow_k,
        "load_pct": 100 * heat.load,
        "allowed_load_pct": 100 * heat.allowed_load,
    }
    return {name: round(float(figure), 2) for name, figure in figures.items()}
