"""Writes the site file for a simulated site."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edge.plane import Key
from edge.site.toml_text import inline, key_of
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
    return {
        "mqtt": {"url": broker_url},
        "console": {"listen": "127.0.0.1:0"},
        **site,
        "trust": trust,
        "devices": devices,
    }


def default_profile(site: Mapping[str, Any], name: str, grid_meter: str = METER) -> str:
    device = site["devices"][name]
    if device["kind"] != "meter":
        return "simulated-switch" if device["kind"] in SWITCHGEAR_KINDS else "simulated-inverter"
    if name == grid_meter:
        return "simulated-grid-meter" if site.keys() & {"network", "frequency"} else "simulated-meter"
    return "simulated-feeder-meter" if "bus" in device else "simulated-thermometer"


def write_site(path: Path, site: Mapping[str, Any]) -> None:
    """With a heading for each table and each device, since people read it in a report."""
    plain = {key: value for key, value in site.items() if not isinstance(value, Mapping)}
    sections: dict[str, Mapping[str, Any]] = {"": plain}
    for key, table in site.items():
        if key == "devices" and table:
            sections |= {f"\n[devices.{key_of(name)}]\n": device for name, device in table.items()}
        elif isinstance(table, Mapping):
            sections[f"\n[{key_of(key)}]\n"] = table
    text = "".join(
        heading + "".join(f"{key_of(key)} = {inline(value)}\n" for key, value in table.items())
        for heading, table in sections.items()
    )
    path.write_text(text, encoding="utf-8")
