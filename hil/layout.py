"""A site's network as tables alone, with what its file has, and the devices placed on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hil.elements import Table
from hil.network_file import Tables, read_tables

_KEYS = ("buses", "sources", "lines", "transformers", "shunts", "loads", "generators", "switches", "heat")


def lay_out(
    network: Table, devices: Mapping[str, Table], folder: Path | None
) -> tuple[Tables, dict[str, Table]]:
    """Every key of the tables is there. A device's `replaces` and `switch` become its `bus` and `buses`."""
    filed: Tables = {}
    if "file" in network:
        path = Path(network["file"])
        if folder is None and not path.is_absolute():
            raise ValueError(f"{path} is relative to the site file; give the simulated feeder its folder.")
        filed = read_tables((folder or Path()) / path)
    tables = {key: filed.get(key, {}) for key in _KEYS}
    for key, merged in tables.items():
        for name, table in network.get(key, {}).items():
            merged[str(name)] = {**merged.get(str(name), {}), **_with_named_buses(table)}

    powers, switches = tables["loads"] | tables["generators"], dict(tables["switches"])
    placed: dict[str, Table] = {}
    for name, table in devices.items():
        device = placed[name] = _with_named_buses(table)
        if row := device.get("replaces"):
            device.setdefault("bus", _row(powers, row, name)["bus"])
            tables["loads"].pop(row, None)
            tables["generators"].pop(row, None)
        if (index := device.get("switch")) is not None:
            switch = _row(switches, f"switch {index}", name)
            device["buses"] = switch["buses"]
            device.setdefault("normally", "closed" if switch["closed"] else "open")
            tables["switches"].pop(f"switch {index}", None)
    return tables, placed


def _row(rows: Mapping[str, Table], row: str, device: str) -> Table:
    if row not in rows:
        raise ValueError(f"devices.{device} names {row}, which the network has not in service; correct it.")
    return rows[row]


def _with_named_buses(table: Table) -> dict[str, Any]:
    """A file's bus may be given as a bare number."""
    named = dict(table)
    if "bus" in table:
        named["bus"] = str(table["bus"])
    if "buses" in table:
        named["buses"] = [str(bus) for bus in table["buses"]]
    return named
