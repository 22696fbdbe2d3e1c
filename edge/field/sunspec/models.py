"""The SunSpec Alliance's model definitions, laid over a device's registers."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from edge.field.registers import decode, decode_text
from edge.site.profiles.points import MAX_READ_WORDS, Point

HEADER_WORDS = 2  # a model's id and length
_MAX_LAID_OUT_WORDS = 250  # so that a wrong length costs few requests

Group = Mapping[str, Any]

_TYPES: dict[str, dict[str, Any]] = {
    **{f"int{bits}": {"type": f"i{bits}"} for bits in (16, 32, 64)},
    **{f"{name}{bits}": {"type": f"u{bits}"} for name in ("uint", "enum", "bitfield") for bits in (16, 32)},
    # The standard marks a missing counter with zero. Devices also send all ones.
    **{f"acc{bits}": {"type": f"u{bits}", "no_value": [0, (1 << bits) - 1]} for bits in (16, 32, 64)},
    **{f"float{bits}": {"type": f"f{bits}"} for bits in (32, 64)},
    "uint64": {"type": "u64"},
    "count": {"type": "u16"},
    "sunssf": {"type": "i16"},
    "string": {"type": "text"},
}


@cache
def definition(model_id: int) -> Group | None:
    """None for a model that is not public, such as a maker's own."""
    path = files("sunspec2") / "models" / "json" / f"model_{model_id}.json"
    return json.loads(path.read_bytes())["group"] if path.is_file() else None


@dataclass
class Model:
    """One model of a chain. Its points are named as in `key`, and the words are those of discovery."""

    id: int
    address: int
    length: int
    points: dict[str, Point] = field(default_factory=dict)
    words: dict[int, int] = field(default_factory=dict)

    @property
    def stop(self) -> int:
        return self.address + HEADER_WORDS + self.length

    @property
    def is_as_defined(self) -> bool:
        """For a model whose groups do not repeat. Drafts of some had other lengths, and other offsets."""
        group = definition(self.id)
        return group is not None and self.address + _word_count(group) == self.stop

    def key(self, name: str) -> str:
        """Such as "_103.W" or "_160.module2.DCW". The underscore keeps it out of the status."""
        return f"_{self.id}.{name}"

    def point(self, name: str) -> Point | None:
        return self.points.get(self.key(name))

    def value(self, name: str) -> float | None:
        return self._decode(self.point(name))

    def text(self, name: str) -> str:
        point = self.point(name)
        return decode_text(point, words) if point and (words := self._words_of(point)) else ""

    def exponent(self, point: Point) -> float | None:
        """The value of its scale factor.

        pysunspec2 takes one that is not implemented for 1. So do the times of curves here, as control uses
        none of them; a power or a limit read like that could be wrong by any power of ten.
        """
        exponent = self._decode(self.points.get(point.scale_factor)) if point.scale_factor else 0
        return 0 if exponent is None and point.unit == "Secs" else exponent

    def _decode(self, point: Point | None) -> float | None:
        if point is None or not (words := self._words_of(point)):
            return None
        return decode(point, words, self.exponent(point))

    def was_read(self, point: Point) -> bool:
        return all(address in self.words for address in point.addresses)

    def _words_of(self, point: Point) -> list[int] | None:
        return [self.words[address] for address in point.addresses] if self.was_read(point) else None

    def lay_out(self) -> None:
        """A group that one of the model's points counts is laid out only once that point has been read."""
        if group := definition(self.id):
            self._lay_out(group, "", self.address, {})

    def _lay_out(self, group: Group, prefix: str, address: int, outer_keys: Mapping[str, str]) -> int:
        """Returns the address after the group."""
        entries, stop = group.get("points", ()), min(self.stop, self.address + _MAX_LAID_OUT_WORDS)
        keys = {**outer_keys, **{entry["name"]: self.key(prefix + entry["name"]) for entry in entries}}
        for entry in entries:
            if entry["type"] in _TYPES and address + entry["size"] <= stop:
                self.points[keys[entry["name"]]] = _point(entry, address, keys)
            address += entry["size"]
        for inner in group.get("groups", ()):
            for name in self._repeats(inner):
                if address >= stop:
                    break
                address = self._lay_out(inner, f"{prefix}{name}.", address, keys)
        return address

    def _repeats(self, group: Group) -> Iterator[str]:
        match group.get("count"):
            case None:
                yield group["name"]
                return
            case str(counter):
                count = int(self.value(counter) or 0)
            case fixed:
                count = fixed or self.length  # 0: as many as there is room for
        yield from (f"{group['name']}{number}" for number in range(1, count + 1))


def _word_count(group: Group) -> int:
    own: int = sum(entry["size"] for entry in group.get("points", ()))
    return own + sum(map(_word_count, group.get("groups", ())))


def _point(entry: Mapping[str, Any], address: int, keys: Mapping[str, str]) -> Point:
    table = {"address": address, "unit": entry.get("units", "").strip(), **_TYPES[entry["type"]]}
    match entry.get("sf"):
        case str(name):
            table["scale_factor"] = keys.get(name, name)
        case int(exponent):
            table["scale"] = 10.0**exponent
    if entry["type"] == "string":
        table["length"] = min(entry["size"], MAX_READ_WORDS)
    elif entry["type"].startswith("enum"):
        table["enum"] = {str(symbol["value"]): symbol["name"].lower() for symbol in entry.get("symbols", ())}
    return Point.model_validate(table)
