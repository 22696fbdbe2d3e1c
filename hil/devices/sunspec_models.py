"""A SunSpec model on a device's registers, laid out from the definition that pysunspec2 ships."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files

from hil.devices.gauges import finest_exponent
from hil.devices.placement import Table
from hil.devices.registers import Cell, Memory, Register

_TYPES: dict[str, Table] = {
    **{f"int{bits}": {"type": f"i{bits}"} for bits in (16, 32)},
    **{f"{name}{bits}": {"type": f"u{bits}"} for name in ("uint", "enum", "bitfield") for bits in (16, 32)},
    "uint64": {"type": "u64"},
    "acc32": {"type": "u32", "no_value": [0]},
    "sunssf": {"type": "i16"},
    "pad": {"type": "i16"},
}


@cache
def _definition(model_id: int) -> Table:
    group: Table = json.loads((files("sunspec2") / f"models/json/model_{model_id}.json").read_bytes())[
        "group"
    ]
    return group


def _points(group: Table, prefix: str = "") -> Iterator[tuple[str, Table]]:
    """None of the models that are served has a group that repeats."""
    yield from ((prefix + point["name"], point) for point in group["points"])
    for inner in group.get("groups", ()):
        yield from _points(inner, f"{prefix}{inner['name']}.")


class Model:
    def __init__(self, model_id: int, unit_id: int, address: int) -> None:
        self._definitions = dict(_points(_definition(model_id)))
        self.points: dict[str, Register] = {}
        self.stop = address
        for name, point in self._definitions.items():
            keys = (
                {"type": "text", "length": point["size"]}
                if point["type"] == "string"
                else _TYPES[point["type"]]
            )
            self.points[name] = Register({"address": self.stop, **keys}, {}, unit_id)
            self.stop += point["size"]
        self._blank: Memory = {}  # every point as not implemented
        self._blank = self.shown(
            {name: "" if point.type == "text" else math.nan for name, point in self.points.items()}
            | {"ID": model_id, "L": self.stop - address - 2}
        )
        self.cells: set[Cell] = set(self._blank)

    def code(self, name: str, symbol: str) -> int:
        return int(
            next(each["value"] for each in self._definitions[name]["symbols"] if each["name"] == symbol)
        )

    def shown(self, values: Mapping[str, float | str]) -> Memory:
        """All of its words. A scale factor that is not given is the finest that fits its points."""
        numbers = {name: value for name, value in values.items() if not isinstance(value, str)}
        exponents: dict[str, float] = {}
        for name, value in numbers.items():
            if factor := self._definitions[name].get("sf"):
                exponents[factor] = max(
                    finest_exponent(self.points[name], value), exponents.get(factor, -math.inf)
                )
        shown = dict(self._blank)
        for name, given in {**exponents, **values}.items():
            point, factor = self.points[name], self._definitions[name].get("sf", "")
            exponent = numbers.get(factor, exponents.get(factor, 0))
            words = point.words_of_text(given) if isinstance(given, str) else point.words_of(given, exponent)
            shown.update(zip(point.cells, words or (), strict=True))
        return shown
