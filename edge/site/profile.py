"""A device's register map."""

import struct
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from edge.site.reading import read_toml, suggestion
from edge.site.section import Contradiction, Section, folder_of

_STRUCT_CODES = {"i16": "h", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f"}
_LARGEST_F32 = 3.4e38


class Register(Section):
    """One number in one or more registers: value = raw * scale."""

    address: Annotated[int, Field(ge=0, le=0xFFFF)]
    type: Literal["i16", "u16", "i32", "u32", "i64", "u64", "f32"]
    word_order: Literal["big", "little"] = "big"
    scale: float = 1.0

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.scale == 0:
            raise Contradiction("scale", "is 0, which hides every value; give the worth of one raw unit")
        if self.addresses.stop > 0x10000:
            raise Contradiction("address", f"leaves no room for its {self.type} below 65536; lower it")
        return self

    @property
    def struct_format(self) -> str:
        return ">" + _STRUCT_CODES[self.type]

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + struct.calcsize(self.struct_format) // 2)

    @property
    def raw_range(self) -> tuple[float, float]:
        if self.type == "f32":
            return -_LARGEST_F32, _LARGEST_F32
        count = 1 << 16 * len(self.addresses)
        return (0, count - 1) if self.type.startswith("u") else (-count // 2, count // 2 - 1)

    def holds(self, value: float) -> bool:
        low, high = self.raw_range
        return low - 0.5 < value / self.scale < high + 0.5


class Point(Register):
    table: Literal["holding", "input"] = "holding"
    no_value: list[int] = Field(default_factory=list)

    @model_validator(mode="after")
    def _marks_fit(self) -> Self:
        patterns = 1 << 16 * len(self.addresses)
        if "no_value" not in self.model_fields_set and self.type != "f32":
            # Most devices mark a missing value so, and it must never pass for a huge reading.
            self.no_value = [patterns - 1 if self.type.startswith("u") else patterns // 2]
        for mark in self.no_value:
            if not self.raw_range[0] <= mark < patterns:
                raise Contradiction("no_value", f"has {mark}, which no {self.type} holds; correct it or type")
        return self


class PositionControl(Register):
    """The raw value to write for each position."""

    open: int
    closed: int

    @model_validator(mode="after")
    def _commands_fit(self) -> Self:
        if self.scale != 1:
            raise Contradiction("scale", "does not apply, as open and closed are raw values; remove it")
        for key, raw in (("open", self.open), ("closed", self.closed)):
            if not self.raw_range[0] <= raw <= self.raw_range[1]:
                raise Contradiction(key, f"is {raw}, which no {self.type} holds; correct it or type")
        if self.open == self.closed:
            raise Contradiction("closed", "is the same value as open; give each its own")
        return self


class Controls(Section):
    p_kw: Register | None = None
    q_kvar: Register | None = None
    position: PositionControl | None = None

    @model_validator(mode="after")
    def _apart(self) -> Self:
        if self.p_kw and self.q_kvar and set(self.p_kw.addresses) & set(self.q_kvar.addresses):
            raise Contradiction("q_kvar.address", "overlaps the registers of p_kw; give each its own")
        return self


class Profile(Section):
    name: str
    points: dict[str, Point]
    controls: Controls = Field(default_factory=Controls)


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in Path(str(files("firmware_profiles"))).glob("*.toml")}


def _load(reference: Any, info: ValidationInfo) -> Profile:
    if not isinstance(reference, str):
        raise ValueError("is not a path or a name; write one in quotes")
    if reference == "sunspec":
        raise ValueError("asks for SunSpec discovery, which this version lacks; name a profile file")
    path = folder_of(info) / reference
    if path.is_file():
        return read_toml(Profile, path)
    if reference in _shipped():
        return read_toml(Profile, _shipped()[reference])
    if Path(reference).suffix or "/" in reference:
        raise ValueError(f"names {path}, which does not exist; put the file there or correct the path")
    raise ValueError(f"is neither a file nor a shipped profile; {suggestion(reference, _shipped())}")


NamedProfile = Annotated[Profile, BeforeValidator(_load)]
