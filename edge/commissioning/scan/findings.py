"""What a scan found, and its text for the site file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from edge.site.bus import BusAddress
from edge.site.profiles.profile import Kind

# So that the block loads. With so small a rating, a real reading is refused as implausible.
_STAND_INS = {
    "battery": {"min_kw": -1, "max_kw": 1, "capacity_kwh": 1},
    "pv": {"max_kw": 1},
    "load": {"min_kw": -1},
}


class ScanFailed(Exception):
    """A sentence without its full stop."""


class Block(NamedTuple):
    """One `[devices.<id>]` table."""

    keys: dict[str, object]
    stand_ins: list[str]  # the keys that the device did not tell

    @classmethod
    def of(cls, kind: Kind, profile: str, url: BusAddress, unit: int, told: Mapping[str, object]) -> "Block":
        stand_ins = {key: value for key, value in _STAND_INS.get(kind, {}).items() if not told.get(key)}
        keys = {"kind": kind, "profile": profile, "url": str(url), "unit": unit, **told, **stand_ins}
        if kind == "pv":
            keys["default_kw"] = "free"  # or it would give nothing until a plan came
        return cls(keys, list(stand_ins))


@dataclass
class Found:
    """One unit that answers."""

    unit: int
    maker: str = ""
    model: str = ""
    firmware: str = ""
    is_identified: bool = False
    notes: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
