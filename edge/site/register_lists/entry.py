"""One row of a list, understood, and the points that read it."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from edge.site.profiles.points import Table
from edge.site.register_lists.cells import BadCell, flag, number
from edge.site.register_lists.layouts import Layout
from edge.site.register_lists.sheet import Row
from edge.site.toml_text import Hex

Access = Literal["read", "write", "both"]
Keys = dict[str, Any]

_DIVISORS = {10**exponent: 10.0**-exponent for exponent in range(5)}
# For each of VOLTTRON's transforms, and its `reverse`: the power of 10,000 of each word, high word first.
_MOD_10K = {
    ("mod10k", False): (1, 0),
    ("mod10k", True): (0, 1),
    ("mod10k48", False): (0, 1, 2, None),
    ("mod10k48", True): (None, 0, 1, 2),
    ("mod10k64", False): (0, 1, 2, 3),
    ("mod10k64", True): (3, 2, 1, 0),
}


class Transform(NamedTuple):
    scale: float = 1.0
    exponent_row: str = ""
    divisor_row: str = ""
    word_powers: tuple[int | None, ...] = ()
    has_sign_bit: bool = False

    @property
    def other_row(self) -> str:
        return self.exponent_row or self.divisor_row

    @property
    def needs_formula(self) -> bool:
        return bool(self.divisor_row or self.word_powers or self.has_sign_bit)


def transform_of(text: str, layout: Layout) -> Transform:
    """VOLTTRON's look like calls. They are matched, and never run."""
    found = re.fullmatch(r"(\w+) ?\( ?([^()]*?) ?\)", text)
    name, argument = (found[1].lower(), found[2]) if found else ("", "")
    is_whole = layout.type[0] in "iu"
    match name:
        case "scale" | "scale_int":
            return Transform(number("scale", argument, None if "," in argument else "."))
        case "scale_reg_pow_10" if argument:
            return Transform(exponent_row=argument)
        case "scale_reg" if argument:
            return Transform(divisor_row=argument)
        case "scale_decimal_int_signed" if layout.type == "i16":
            return Transform(number("scale", argument, None if "," in argument else "."), has_sign_bit=True)
        case "mod10k" | "mod10k48" | "mod10k64" if is_whole and len(_MOD_10K[name, False]) == layout.words:
            return Transform(word_powers=_MOD_10K[name, flag("argument", argument)])
    mend = "write one such as scale(0.1), or remove it"
    raise BadCell("transform", text, f"which is not one of VOLTTRON's for a {layout.type}; {mend}")


@dataclass
class Entry:
    row: Row
    table: Table
    address: int
    layout: Layout
    bit: int | None
    scale: float
    offset: float
    unit: str
    access: Access | None
    transform: Transform
    name: str = ""
    other: "Entry | None" = None  # the row that its transform names

    @property
    def place(self) -> Keys:
        return {"table": self.table, "address": self.address, **self.layout.keys}

    def points(self, name: str, factor: float = 1.0, offset: float = 0.0) -> dict[str, Keys]:
        """`name` gives its value * factor + offset. Any others serve that one."""
        scale, offset = self.scale * factor, self.offset * factor + offset
        scaled = {
            key: value for key, value, idle in (("scale", scale, 1), ("offset", offset, 0)) if value != idle
        }
        if self.transform.word_powers:
            words = self._words(name)
            return {name: {"add": list(words), **scaled}, **words}
        if self.transform.has_sign_bit:
            size, sign = f"_{name}_size", f"_{name}_sign"
            formula = {"add": [size], **scaled, "negative_if": [sign]}
            return {name: formula, size: self._bits(0x7FFF), sign: self._bits(0x8000)}
        if self.other and self.transform.divisor_row:
            raw, factor_name = f"_{name}_raw", f"_{name}_factor"
            formula = {"multiply": [raw, factor_name], **scaled}
            return {name: formula, raw: self.place, factor_name: self.other.place | {"map": _DIVISORS}}
        keys = self.place if self.bit is None else self._bits(1 << self.bit)
        return {name: keys | scaled | ({"scale_factor": self.other.name} if self.other else {})}

    def _bits(self, mask: int) -> Keys:
        return self.place | {"mask": Hex(mask), "no_value": []}

    def _words(self, name: str) -> dict[str, Keys]:
        """Each word of a signed value is signed."""
        powers = self.transform.word_powers[:: -1 if self.layout.swaps_words else 1]
        word = Layout(f"{self.layout.type[0]}16", 1, swaps_bytes=self.layout.swaps_bytes)
        return {
            f"_{name}_word{at}": {"table": self.table, "address": self.address + at, **word.keys}
            | ({"scale": 10_000**power} if power else {})
            for at, power in enumerate(powers)
            if power is not None
        }
