"""What is read from a Modbus device, and what is worked out from that."""

import struct
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from edge.site.section import Contradiction, Section

MAX_READ_WORDS = 125
BIT_TABLES = ("coil", "discrete")

Table = Literal["holding", "input", "coil", "discrete"]
Order = Literal["big", "little"]
NumberType = Literal["i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64", "bit"]

_STRUCT_CODES = {
    "i16": "h",
    "u16": "H",
    "i32": "i",
    "u32": "I",
    "i64": "q",
    "u64": "Q",
    "f32": "f",
    "f64": "d",
    "bit": "H",
}
_WORD_COUNTS = {name: struct.calcsize(code) // 2 for name, code in _STRUCT_CODES.items()}
_LARGEST_F32 = 3.4e38
_FORMULA_KEYS = ("add", "subtract", "largest", "multiply", "at_most", "negative_if", "zero_if")
_NUMBER_KEYS = {"scale", "scale_factor", "offset", "no_value", "mask", "map", "otherwise", "enum", "counter"}


class Register(Section):
    """One number in one or more registers: value = raw * scale."""

    address: Annotated[int, Field(ge=0, le=0xFFFF)]
    table: Table = "holding"
    type: NumberType
    word_order: Order = "big"
    byte_order: Order = "big"
    scale: float = 1.0
    scale_factor: str | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.scale == 0:
            raise Contradiction("scale", "is 0, which hides every value; give the worth of one raw unit")
        if self.addresses.stop > 0x10000:
            raise Contradiction("address", f"leaves no room for its {self.type} below 65536; lower it")
        return self

    @property
    def is_float(self) -> bool:
        return self.type.startswith("f")

    @property
    def struct_format(self) -> str:
        return ">" + _STRUCT_CODES[self.type]

    @property
    def word_count(self) -> int:
        return _WORD_COUNTS[self.type]

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + self.word_count)

    @property
    def raw_range(self) -> tuple[float, float]:
        if self.is_float:
            return -_LARGEST_F32, _LARGEST_F32
        count = 2 if self.type == "bit" else 1 << 16 * self.word_count
        return (-count // 2, count // 2 - 1) if self.type.startswith("i") else (0, count - 1)

    def check_raw(self, key: str, raw: float) -> None:
        low, high = self.raw_range
        if not low <= raw <= high or not (self.is_float or raw == int(raw)):
            raise Contradiction(key, f"is {raw:.12g}, which no {self.type} holds; correct it or type")


def by_raw_value(table: Any) -> Any:
    """TOML's keys are always text."""
    try:
        return {int(key, 16 if "x" in key.lower() else 10): value for key, value in table.items()}
    except (AttributeError, ValueError):
        raise ValueError("is not a table of raw values; write it like { 0 = 1, 0x10 = 2 }") from None


class Point(Register):
    type: Literal[NumberType, "text"]  # type: ignore[assignment]
    length: Annotated[int, Field(ge=1, le=MAX_READ_WORDS)] | None = None
    offset: float = 0.0
    no_value: list[int] = Field(default_factory=list)
    mask: Annotated[int, Field(gt=0)] | None = None
    map: Annotated[dict[int, float], BeforeValidator(by_raw_value)] = Field(default_factory=dict)
    otherwise: float | None = None
    enum: Annotated[dict[int, str], BeforeValidator(by_raw_value)] = Field(default_factory=dict)
    expect: list[Any] = Field(default_factory=list)
    every_s: Annotated[float, Field(ge=0, le=86_400)] = 0.0
    counter: bool = False
    unit: str | None = None

    @property
    def word_count(self) -> int:
        return (self.length or 1) if self.type == "text" else super().word_count

    @property
    def inputs(self) -> list[str]:
        return [self.scale_factor] if self.scale_factor else []

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.type == "text") != (self.length is not None):
            raise Contradiction("length", 'goes with type = "text", as its number of registers; give both')
        wanted, what = ((str,), "text in quotes") if self.type == "text" else ((int, float), "numbers")
        if any(type(value) not in wanted for value in self.expect):
            raise Contradiction("expect", f"does not suit a {self.type} point; list {what}")
        if self.type == "text":
            self._refuse(_NUMBER_KEYS, "to text")
            return self
        if self.is_float:
            self._refuse({"mask"}, "to a float")
        if self.map:
            self._refuse({"scale", "scale_factor", "offset"}, "beside map, which gives the values")
        else:
            self._refuse({"otherwise"}, "without map")
        self._check_patterns()
        return self

    def _refuse(self, keys: set[str], reason: str) -> None:
        for key in sorted(keys & self.model_fields_set):
            raise Contradiction(key, f"does not apply {reason}; remove it")

    def _check_patterns(self) -> None:
        patterns = 1 << 16 * self.word_count
        if "no_value" not in self.model_fields_set and self.type[0] in "iu":
            # Most devices mark a missing value so, and it must never pass for a huge reading.
            self.no_value = [patterns - 1 if self.type.startswith("u") else patterns // 2]
        for mark in self.no_value:
            if not self.raw_range[0] <= mark < patterns:
                raise Contradiction("no_value", f"has {mark}, which no {self.type} holds; correct it or type")
        if self.mask and self.mask >= patterns:
            raise Contradiction("mask", f"has bits that no {self.type} holds; correct it or type")


class Formula(Section):
    """A point that is worked out from others."""

    add: list[str] = Field(default_factory=list)
    subtract: list[str] = Field(default_factory=list)
    largest: list[str] = Field(default_factory=list)
    multiply: list[str] = Field(default_factory=list)
    scale: float = 1.0
    at_most: list[str] = Field(default_factory=list)
    negative_if: list[str] = Field(default_factory=list)
    zero_if: list[str] = Field(default_factory=list)
    counter: bool = False
    unit: str | None = None

    @property
    def inputs(self) -> list[str]:
        return [name for key in _FORMULA_KEYS for name in getattr(self, key)]

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.inputs:
            raise Contradiction("", "names no point to work from; add one")
        if self.scale == 0:
            raise Contradiction("scale", "is 0, which hides every value; correct it or remove it")
        return self


def _point_or_formula(table: Any) -> Point | Formula:
    if isinstance(table, Point | Formula):
        return table
    keys = set(table) if isinstance(table, dict) else set()
    if not (formula_keys := sorted(keys.intersection(_FORMULA_KEYS))):
        return Point.model_validate(table)
    for key in sorted(keys & (Point.model_fields.keys() - Formula.model_fields.keys())):
        mend = "read the register as a point of its own, and name that"
        raise Contradiction(key, f"is for a register, and does not go with {formula_keys[0]}; {mend}")
    return Formula.model_validate(table)


AnyPoint = Annotated[Point | Formula, PlainValidator(_point_or_formula)]
