"""One entry of a Modbus profile: where its words lie, and what they mean."""

import math
import struct
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from hil.devices.placement import Table

_CODES = {"i16": "h", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f", "f64": "d"}
_LARGEST_F32 = 3.4e38


class Cell(NamedTuple):
    unit_id: int
    table: str
    address: int  # as on the wire


Memory = dict[Cell, int]


def raw_keys(table: Table) -> dict[int, float]:
    """TOML keys are text, also those that spell a number."""
    return {int(key, 0) if "x" in key or "b" in key else int(key): value for key, value in table.items()}


class Register:
    def __init__(self, keys: Table, profile: Table, unit_id: int, default_table: str = "holding") -> None:
        self.keys, self.type = keys, keys["type"]
        self.scale: float = keys.get("scale", 1)
        self._format = ">" + _CODES.get(self.type, "H")
        size = keys["length"] if self.type == "text" else struct.calcsize(self._format) // 2
        first = keys["address"] - profile.get("address_base", 0)
        place = keys.get("unit_id", unit_id), keys.get("table", default_table)
        self.cells = [Cell(*place, first + at) for at in range(size)]
        is_low_first = keys.get("word_order", profile.get("word_order")) == "little" and self.type != "text"
        self._word_step = -1 if is_low_first else 1
        self._words_format = f"{'<' if keys.get('byte_order') == 'little' else '>'}{size}H"
        self._map = raw_keys(keys.get("map", {}))
        self._is_float = self.type.startswith("f")
        self.lowest, self.highest = self._range(16 * size)

    def _range(self, bits: int) -> tuple[float, float]:
        if self._is_float:
            return -_LARGEST_F32, _LARGEST_F32
        if self.type.startswith("i"):
            return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        return 0, 1 if self.type == "bit" else 2**bits - 1

    def raw_in(self, memory: Mapping[Cell, int]) -> float:
        words = [memory[cell] for cell in self.cells][:: self._word_step]
        raw: float = struct.unpack(self._format, struct.pack(self._words_format, *words))[0]
        return raw

    def holds(self, memory: Mapping[Cell, int], raw: float) -> bool:
        return [memory[cell] for cell in self.cells] == self.words_of_raw(raw)

    def store(self, memory: Memory, raw: float) -> None:
        memory.update(zip(self.cells, self.words_of_raw(raw), strict=True))

    def words_of_raw(self, raw: float) -> list[int]:
        raw = min(max(raw, self.lowest), self.highest)
        return self._words(struct.pack(self._format, raw + 0.0 if self._is_float else round(raw)))

    def words_of_text(self, text: str) -> list[int]:
        size = 2 * len(self.cells)
        return self._words(text.encode()[:size].ljust(size, b"\0"))

    def words_of(self, value: float, exponent: float = 0) -> Sequence[int] | None:
        """A point's words. None if it should show no value, and has no way to."""
        raw = self._raw_of(value, exponent)
        if not math.isfinite(raw):
            return self._no_value()
        if not self._is_float:
            raw = round(raw)
        if mask := self.keys.get("mask"):
            return self._words((int(raw) * (mask & -mask) & mask).to_bytes(2 * len(self.cells)))
        if self.keys.get("counter") and not self._is_float:
            raw %= self.highest + 1
        # Noise around zero does not overflow an unsigned register.
        if raw > self.highest or raw < self.lowest < 0:
            return self._no_value() or self.words_of_raw(raw)
        return self.words_of_raw(raw)

    def _raw_of(self, value: float, exponent: float) -> float:
        if not self._map:
            raw: float = (value - self.keys.get("offset", 0)) / self.scale / 10.0**exponent
            return raw
        listed = [raw for raw, meaning in self._map.items() if meaning == value]
        if listed:
            return listed[0]
        return self._unlisted() if value == self.keys.get("otherwise") else math.nan

    def _unlisted(self) -> int:
        return next(
            raw for raw in count() if raw not in self._map and raw not in self.keys.get("no_value", ())
        )

    def _no_value(self) -> list[int] | None:
        if self._is_float:
            return self._words(struct.pack(self._format, math.nan))
        by_default = [] if self.type == "bit" else [self.lowest or self.highest]
        size = 2 * len(self.cells)
        if patterns := self.keys.get("no_value", by_default):
            return self._words((int(patterns[0]) % 256**size).to_bytes(size))
        if self._map and "otherwise" not in self.keys:
            mask = self.keys.get("mask", 1)
            return self.words_of_raw(self._unlisted() * (mask & -mask))
        return None

    def _words(self, data: bytes) -> list[int]:
        return list(struct.unpack(self._words_format, data))[:: self._word_step]
