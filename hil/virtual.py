"""The real authority and checker against a plant, in virtual time and without sockets."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge.authority.authority import Authority
from edge.control.checker import Checker, Measurement
from edge.control.outcome import Outcome
from edge.site.site import load_site
from hil.plant import Plant, Unit
from hil.site_file import Signers, wire_up, write_site

EPOCH_MS = 1_800_000_000_000


class VirtualSite:
    def __init__(self, site: Mapping[str, Any], plant: Plant, epoch_ms: int = EPOCH_MS) -> None:
        self.plant, self.signers, self._epoch_ms = plant, Signers(), epoch_ms
        with tempfile.TemporaryDirectory() as folder:
            unused_ports = {name: port for port, name in enumerate(site["devices"], 1)}
            write_site(
                Path(folder, "site.toml"), wire_up(site, self.signers, "mqtt://127.0.0.1", unused_ports)
            )
            self.site = load_site(Path(folder))
        self.authority, self.checker = Authority(self.site), Checker(self.site)
        self.stopped = False
        self.outcomes: dict[str, Outcome] = {}
        self.measurements = dict.fromkeys(self.site.devices, Measurement())
        self._devices = plant.devices
        self._points = {
            name: [point for point in device.profile.points if point in Measurement._fields]
            for name, device in self.site.devices.items()
            if name in self._devices
        }

    @property
    def now_ms(self) -> int:
        return self._epoch_ms + round(self.plant.now_s * 1000)

    def admit(self, order: bytes) -> None:
        """Raises a Refusal."""
        if ruling := self.authority.judge(order, self.now_ms):
            self.authority.apply(ruling)
        self.checker.hold(self.authority.plans)

    def measure(self, elapsed_s: float | None = None) -> None:
        """Lets time pass, by default one cycle's. Then reads the devices that are online."""
        plant = self.plant
        plant.advance(self.site.cycle_s if elapsed_s is None else elapsed_s)
        for name, points in self._points.items():
            if (device := self._devices[name]).online:
                readings = device.readings
                values = {point: readings.get(point, math.nan) for point in points}
                values |= device.says if isinstance(device, Unit) else {}
                self.measurements[name] = Measurement(plant.now_s, **values)

    def freeze(self) -> None:
        self.checker.freeze(self.measurements, self.plant.now_s, self.now_ms, self.stopped)

    def write(self) -> None:
        self.outcomes = self.checker.outcomes()
        for name, outcome in self.outcomes.items():
            if (unit := self.plant.units[name]).online:
                unit.setpoint_kw, unit.setpoint_kvar = outcome.p_kw, outcome.q_kvar

    def decide(self) -> None:
        self.freeze()
        self.checker.step()
        self.write()
