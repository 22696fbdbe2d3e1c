"""A scenario's site file, rewired so that its gateway trusts the rig's keys and reaches only the rig."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from edge.plane import Key
from edge.protocol.messages import GRID, MAX_SIGNATURES
from edge.site.bus import BusAddress, SerialAddress
from edge.site.device import Device
from edge.site.profiles.catalogue import locate, shipped_paths
from edge.site.reading import BadFile, parse_toml, validate
from edge.site.site import Site
from hil.devices import Bus, Placement
from hil.processes import free_port
from hil.site_file import default_profile, write_site
from hil.trial.rig_file import Bench

Table = dict[str, Any]


class TrialSite:
    """`site` is checked and typed, for the rig to go by. Its simulated devices' addresses are never used."""

    def __init__(self, tables: Table, path: Path, under: str, bench: Bench) -> None:
        """Raises BadFile. `under` is the site's key in the file at `path`."""
        self.folder, self._bench = path.absolute().parent, bench
        self.permit_key, self._approver_keys = Key(), [Key() for _ in range(MAX_SIGNATURES)]
        self.tables = deepcopy(tables)
        # What is not even a table is left for the site file's own check to name.
        with suppress(AttributeError, KeyError, TypeError):
            self._complete()
        self.site = validate(Site, self.tables, path, under)
        self.real = [name for name in self.site.devices if name in bench.table.devices]
        for name in self.real:
            self._make_real(name)
        if self.real:
            self.site = validate(Site, self.tables, path, under)

    @property
    def grid_meter(self) -> str:
        meters = (name for name, device in self.site.devices.items() if device.kind == "meter")
        return self.site.grid.meter if self.site.grid else next(meters, GRID)

    def approvers(self, switches: bool) -> Sequence[Key]:
        trust = self.site.trust
        return self._approver_keys[: trust.switching_approvals_needed if switches else trust.approvals_needed]

    def simulated_buses(self) -> dict[BusAddress, Bus]:
        """Devices that share an address in the site file share a bus of the same kind."""
        sharing: dict[BusAddress, list[Placement]] = {}
        for name, device in self.site.devices.items():
            if name not in self.real:
                table = self.tables["devices"][name]
                placement = Placement(name, table, parse_toml(self._profile_path(table)), device.unit)
                sharing.setdefault(device.url, []).append(placement)
        return {url: self._bus(url, placements) for url, placements in sharing.items()}

    def write(self, folder: Path, broker_url: str, urls: Mapping[str, str]) -> Path:
        """The folder gets all that the gateway needs, so it can be copied to another host."""
        tables = deepcopy(self.tables)
        tables["mqtt"] = {"url": broker_url, "allow_plaintext": True}
        for number, (name, table) in enumerate(tables["devices"].items(), 1):
            table["url"] = urls.get(name, table["url"])
            if (profile := self._profile_path(table)) not in shipped_paths().values():
                table["profile"] = shutil.copyfile(profile, folder / f"profile-{number}.toml").name
        if file := tables.get("network", {}).get("file"):
            tables["network"]["file"] = shutil.copyfile(self.folder / file, folder / "network.json").name
        if "dispatch" in tables:  # no real centre must find it
            tables["dispatch"] |= {"listen": f"127.0.0.1:{free_port()}", "allow_from": ["127.0.0.1"]}
        path = folder / "site.toml"
        write_site(path, tables)
        return path

    def _complete(self) -> None:
        tables = self.tables
        tables.pop("state_dir", None)  # the folder and the port of a gateway in service must not be touched
        tables["console"] = {"listen": "127.0.0.1:0"}
        tables.setdefault("id", "trial")
        tables["mqtt"] = {"url": "mqtt://127.0.0.1"}
        trust = tables.setdefault("trust", {})
        trust.pop("root_threshold", None)
        needed = max(1, *(_count(trust.get(f"{kind}approvals_needed")) for kind in ("", "switching_")))
        trust["keys"] = [{"id": "rig-plane", "role": "permit", "public_key": self.permit_key.public_hex}] + [
            {"id": f"rig-approver-{number}", "role": "approver", "public_key": key.public_hex}
            for number, key in enumerate(self._approver_keys[:needed], 1)
        ]
        for number, (name, table) in enumerate(tables["devices"].items(), 1):
            if "profile" not in table:
                table["profile"] = default_profile(tables, name, tables.get("grid", {}).get("meter"))
            table.setdefault("url", f"{self._scheme(table)}://device-{number}.invalid")

    def _scheme(self, table: Table) -> str:
        with suppress(BadFile, ValueError):
            if parse_toml(self._profile_path(table)).get("protocol") == "iec104":
                return "iec104"
        return "modbus-tcp"

    def _make_real(self, name: str) -> None:
        bench, table = self._bench, self.tables["devices"][name]
        real = bench.table.devices[name]
        table["profile"] = str(self._profile_path(table))
        table |= real.model_dump(exclude={"url", "witness"}, exclude_none=True) | {"url": str(real.url)}
        validate(Device, table, bench.path, f"devices.{name}")
        table["profile"] = str(locate(table["profile"], table["kind"], bench.path.absolute().parent))

    def _profile_path(self, table: Table) -> Path:
        return locate(table["profile"], table["kind"], self.folder)

    def _bus(self, url: BusAddress, placements: list[Placement]) -> Bus:
        if not isinstance(url, SerialAddress):
            return Bus(url.scheme, placements)
        if wired_to := self._bench.table.serial_ports.get(url.path):
            return Bus(url.scheme, placements, serial_path=wired_to, serial_query=str(url).partition("?")[2])
        # A pseudo-terminal takes no parity.
        return Bus(url.scheme, placements, serial_query=f"baud={url.baud}")


def _count(value: object) -> int:
    return value if isinstance(value, int) else 1
