"""Writes the site file for a simulated site."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge.plane import Key
from hil.plant import METER
from hil.switchgear import SWITCHGEAR_KINDS


class Signers:
    """The people and programs of a simulated central plane."""

    def __init__(self) -> None:
        self.approver, self.permit = Key(), Key()

    def trusted_keys(self) -> list[dict[str, str]]:
        return [
            {"id": "dispatcher", "role": "approver", "public_key": self.approver.public_hex},
            {"id": "plane", "role": "permit", "public_key": self.permit.public_hex},
        ]


def wire_up(
    site: Mapping[str, Any], signers: Signers, broker_url: str, ports: Mapping[str, int]
) -> dict[str, Any]:
    """Adds to a site the keys, addresses and profiles that it does not give itself."""
    devices = {
        name: {
            "profile": default_profile(site, name),
            "url": f"modbus-tcp://127.0.0.1:{ports[name]}",
            **device,
        }
        for name, device in site["devices"].items()
    }
    trust = {"keys": signers.trusted_keys(), **site.get("trust", {})}
    return {"mqtt": {"url": broker_url}, **site, "trust": trust, "devices": devices}


def default_profile(site: Mapping[str, Any], name: str, grid_meter: str = METER) -> str:
    device = site["devices"][name]
    if device["kind"] != "meter":
        return "simulated-switch" if device["kind"] in SWITCHGEAR_KINDS else "simulated-inverter"
    if name == grid_meter:
        return "simulated-grid-meter" if site.keys() & {"network", "frequency"} else "simulated-meter"
    return "simulated-feeder-meter" if "bus" in device else "simulated-thermometer"


def write_site(path: Path, site: Mapping[str, Any]) -> None:
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in site.items()), encoding="utf-8")


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
