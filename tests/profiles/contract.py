"""What a device is known to say and to expect, as a file in contracts/ with its profile's name.

Words are hexadecimal and in the order of the wire; addresses count from 0. Both are worked out from the
profile's sources, never from the profile or by the gateway's own code.
"""

import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FOLDER = Path(__file__).parent / "contracts"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Registers(_Table):
    """Words by their first address, such as `52 = "4496 0000"`. `"2902 on 100"` is another unit's."""

    holding: dict[str, str] = {}
    input: dict[str, str] = {}


class Case(Registers):
    """Words that differ from the contract's own, and the values that then differ."""

    when: str
    reads: dict[str, float | Literal["none"]]


class Step(_Table):
    """A control cycle, and every write that it causes, such as "FC16 40149 = 0000 07D0"."""

    after_s: float = 0.1
    p_kw: float | None = None
    q_kvar: float = 0.0
    closes: bool | None = None
    writes: list[str]


class Contract(Registers):
    device: dict[str, Any]  # its keys in the site file
    unit: int = 1
    longest_read: int = 125
    read_alone: list[int] = []  # a longer read finds something else there
    write_only: list[int] = []  # it does not read as it was written
    reads: dict[str, float]
    cases: list[Case] = []
    stranger: Registers | None = None  # what makes it another device
    steps: list[Step] = []  # the first takes the device over
    hand_back: list[str] = []  # the writes at an exit that hands it back
    stay: list[str] = []  # and at one that does not


def load_contracts():
    return {path.stem: Contract(**tomllib.loads(path.read_text())) for path in sorted(FOLDER.glob("*.toml"))}
