"""Between register words and values."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edge.site.profile import Point, Register

_MAX_READ_WORDS = 125
_SIGNIFICANT_DIGITS = 12  # 1500 * 0.001 is 1.5, not 1.5000000000000002
_RAW_ROUNDING = 1e-3


@dataclass
class Block:
    """Points that one request reads."""

    table: str
    addresses: range
    points: dict[str, Point]

    def decode(self, words: Sequence[int]) -> dict[str, float | None]:
        start = self.addresses.start
        return {
            name: decode(point, words[point.address - start : point.addresses.stop - start])
            for name, point in self.points.items()
        }


def plan_reads(points: Mapping[str, Point]) -> list[Block]:
    """Merges points that touch. A gap is never read across, since a device may refuse it."""
    blocks: list[Block] = []
    for name, point in sorted(points.items(), key=lambda item: (item[1].table, item[1].address)):
        last = blocks[-1] if blocks else None
        if last and last.table == point.table and point.address <= last.addresses.stop:
            merged = range(last.addresses.start, max(last.addresses.stop, point.addresses.stop))
            if len(merged) <= _MAX_READ_WORDS:
                last.addresses, last.points[name] = merged, point
                continue
        blocks.append(Block(point.table, point.addresses, {name: point}))
    return blocks


def decode(point: Point, words: Sequence[int]) -> float | None:
    data = struct.pack(f">{len(words)}H", *(words if point.word_order == "big" else reversed(words)))
    (raw,) = struct.unpack(point.struct_format, data)
    value = raw * point.scale
    if raw in point.no_value or int.from_bytes(data) in point.no_value or not math.isfinite(value):
        return None
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") + 0.0


def encode(register: Register, value: float, away_from_zero: bool = False) -> list[int]:
    """A value between two raw steps takes the one nearer zero, so that rounding never adds power."""
    raw = value / register.scale
    if register.type != "f32":
        size = math.ceil(abs(raw) - _RAW_ROUNDING) if away_from_zero else math.floor(abs(raw) + _RAW_ROUNDING)
        low, high = register.raw_range
        raw = min(max(size if raw > 0 else -size, low), high)
    words = list(struct.unpack(f">{len(register.addresses)}H", struct.pack(register.struct_format, raw)))
    return words if register.word_order == "big" else words[::-1]
