"""Between register words and values."""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import cache

from edge.site.profiles.points import Formula, Point, Register

Values = Mapping[str, float | None]

_SIGNIFICANT_DIGITS = 12  # 1500 * 0.001 is 1.5, not 1.5000000000000002
_RAW_ROUNDING = 1e-3
_LARGEST_EXPONENT = 10  # as SunSpec has it

_struct = cache(struct.Struct)


def _words_format(register: Register) -> str:
    return f"{'>' if register.byte_order == 'big' else '<'}{register.word_count}H"


def decode_text(point: Point, words: Sequence[int]) -> str:
    return struct.pack(_words_format(point), *words).partition(b"\0")[0].decode(errors="replace").strip()


def decode_raw(point: Point, words: Sequence[int]) -> float | None:
    data = struct.pack(_words_format(point), *(words if point.word_order == "big" else reversed(words)))
    raw: float = struct.unpack(point.struct_format, data)[0]
    if raw in point.no_value or int.from_bytes(data) in point.no_value:
        return None
    return (int(raw) & mask) // (mask & -mask) if (mask := point.mask) else raw


def decode(point: Point, words: Sequence[int], exponent: float | None = 0) -> float | None:
    """`exponent` is the value of the point's scale factor."""
    raw, factor = decode_raw(point, words), power_of_ten(exponent)
    if raw is None or factor is None or not math.isfinite(raw):
        return None
    if point.map:
        return point.map.get(int(raw), point.otherwise) if raw == int(raw) else None
    return tidy(raw * point.scale * factor + point.offset)


def power_of_ten(exponent: float | None) -> float | None:
    return None if exponent is None or abs(exponent) > _LARGEST_EXPONENT else 10.0**exponent


def work_out(formula: Formula, values: Values) -> float | None:
    """No value if any of its points has none, unless one that has says zero."""
    if any(values[name] for name in formula.zero_if):
        return 0.0
    known = {name: value for name in formula.inputs if (value := values[name]) is not None}
    if not known.keys() >= set(formula.inputs):
        return None
    result = 1.0
    if formula.add or formula.subtract or formula.largest:
        result = sum(known[name] for name in formula.add) - sum(known[name] for name in formula.subtract)
        result += max((abs(known[name]) for name in formula.largest), default=0.0)
    result *= math.prod(known[name] for name in formula.multiply) * formula.scale
    result = min([result, *(known[name] for name in formula.at_most)])
    return tidy(-abs(result) if any(known[name] for name in formula.negative_if) else result)


def tidy(value: float) -> float | None:
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") + 0.0 if math.isfinite(value) else None


class Encoder:
    """A register's format, looked up once: a model's attributes are slow to reach for every setpoint."""

    __slots__ = ("_high", "_is_float", "_low", "_pack", "_scale", "_unpack", "_word_step")

    def __init__(self, register: Register) -> None:
        self._scale, self._is_float = register.scale, register.is_float
        self._low, self._high = register.raw_range
        self._pack, self._unpack = (
            _struct(register.struct_format).pack,
            _struct(_words_format(register)).unpack,
        )
        self._word_step = 1 if register.word_order == "big" else -1

    def words(self, value: float, away_from_zero: bool = False) -> list[int]:
        """A value between two raw steps takes the one nearer zero, so that rounding never adds power."""
        raw = value / self._scale
        if not self._is_float:
            size = (
                math.ceil(abs(raw) - _RAW_ROUNDING)
                if away_from_zero
                else math.floor(abs(raw) + _RAW_ROUNDING)
            )
            raw = size if raw > 0 else -size
        data = self._pack(min(max(raw, self._low), self._high) + 0)  # + 0: no negative zero
        return list(self._unpack(data)[:: self._word_step])


def encode(register: Register, value: float, away_from_zero: bool = False) -> list[int]:
    return Encoder(register).words(value, away_from_zero)
