"""The rig file: what is real on this bench, and the engineer's commands for what the rig cannot reach."""

from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from edge.site.bus import DeviceAddress
from edge.site.connection import BrokerAddress
from edge.site.device import Device
from edge.site.reading import check_known, parse_toml, validate
from edge.site.section import Contradiction, Section
from hil.trial.events import ACTS

HOOKS = (*ACTS, "status", "set", "restore", "power_cycle")


class RealDevice(Section):
    """Its keys take the place of the site file's, which checks them."""

    url: DeviceAddress
    profile: Any = None
    firmware: Any = None
    unit: Any = None
    witness: dict[str, Any] | None = None


class RigTable(Section):
    broker: BrokerAddress | None = None
    devices: dict[str, RealDevice] = Field(default_factory=dict)
    serial_ports: dict[str, str] = Field(default_factory=dict)
    hooks: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.broker and self.broker.scheme != "mqtt":
            raise Contradiction("broker", "needs TLS, which the rig does not speak; give an mqtt:// address")
        for name, command in self.hooks.items():
            check_known("hooks", name, HOOKS, "a hook")
            if not command.strip():
                raise Contradiction(f"hooks.{name}", "is empty, so it would do nothing; remove it")
        return self


class Bench(NamedTuple):
    table: RigTable
    path: Path
    witnesses: dict[str, Device]  # meters that only the rig reads, by the device that each measures
    listen: str | None = None  # where the gateway finds the rig. None if the rig runs the daemon itself
    writes_real_devices: bool = False

    @property
    def is_remote(self) -> bool:
        return self.listen is not None


def load_bench(path: Path | None, listen: str | None = None, writes_real_devices: bool = False) -> Bench:
    """Raises BadFile. With no file, everything is simulated."""
    raw, path = (parse_toml(path), path) if path else ({}, Path("rig.toml"))
    table = validate(RigTable, raw, path)
    witnesses = {
        name: validate(Device, {**real.witness, "kind": "meter"}, path, f"devices.{name}.witness")
        for name, real in table.devices.items()
        if real.witness is not None
    }
    return Bench(table, path, witnesses, listen, writes_real_devices)
