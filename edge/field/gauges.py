"""A profile's points, as they were last read."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from edge.field.blocks import Blocks, Span
from edge.field.registers import decode, decode_raw, decode_text, work_out
from edge.field.station import Station
from edge.site.profiles.modbus import ModbusProfile
from edge.site.profiles.points import MAX_READ_WORDS, Point
from edge.site.profiles.profile import matches_any

SERIAL_GAP_WORDS = 10  # on a serial line, a longer gap takes more time than another request
_RETRY_S = 5.0


@dataclass
class _Pace:
    """The points that are read equally often."""

    every_s: float
    blocks: Blocks
    due_s: float = -math.inf
    read_at_s: float = -math.inf


class Gauges:
    def __init__(self, profile: ModbusProfile, is_serial: bool = False) -> None:
        self.values: dict[str, float | None] = dict.fromkeys(profile.points)
        self.texts: dict[str, str] = {}
        self.words: dict[str, list[int]] = {}
        self.errors: list[str] = []
        self._points, self._formulas = profile.registers, profile.formulas
        usual_gap_words = SERIAL_GAP_WORDS if is_serial else MAX_READ_WORDS
        gap_words = usual_gap_words if profile.max_gap_words is None else profile.max_gap_words
        spans: dict[float, list[Span]] = {}
        for name, point in self._points.items():
            spans.setdefault(point.every_s, []).append(Span(point.table, profile.span_of(point), name))
        self._paces = [
            _Pace(every_s, Blocks(spans[every_s], profile.max_read_words, gap_words))
            for every_s in sorted(spans, reverse=True)  # the live points last, so they are the freshest
        ]

    def forget(self) -> None:
        """Every point is read afresh next time."""
        self.values, self.texts, self.words = dict.fromkeys(self.values), {}, {}
        for pace in self._paces:
            pace.due_s = -math.inf

    async def read(self, station: Station) -> None:
        """Reads the points that are due. Raises NoAnswer; other failures are in `errors`."""
        for pace in self._paces:
            if (now_s := time.monotonic()) >= pace.due_s:
                await pace.blocks.read(station)
                is_whole = self._take(pace.blocks)
                pace.read_at_s = now_s
                pace.due_s = now_s + (pace.every_s if is_whole else min(pace.every_s, _RETRY_S))
        self.errors = [
            str(block.error) for pace in self._paces for block in pace.blocks.blocks if block.error
        ]
        for name, formula in self._formulas.items():
            self.values[name] = work_out(formula, self.values)

    def _take(self, blocks: Blocks) -> bool:
        """Returns whether every request was answered."""
        for block in blocks.blocks:
            for span in block.spans:
                if block.words is None:
                    self.values[span.name] = None
                    self.words.pop(span.name, None)
                    self.texts.pop(span.name, None)
                else:
                    self._decode(span.name, block.words, block.addresses.start)
        return all(block.words is not None for block in blocks.blocks)

    def _decode(self, name: str, words: list[int], start: int) -> None:
        point, exponent = self._points[name], None
        self.words[name] = own = _words_of(point, words, start)
        if point.type == "text":
            self.texts[name] = decode_text(point, own)
        elif point.scale_factor:
            factor = self._points[point.scale_factor]
            exponent = decode(factor, _words_of(factor, words, start))
            self.values[name] = decode(point, own, exponent)
        else:
            self.values[name] = decode(point, own)

    def age_s(self, name: str) -> float | None:
        """Of a point that is not read in every cycle, and has been read."""
        if name not in self.words or not (every_s := self._points[name].every_s):
            return None
        return time.monotonic() - next(pace.read_at_s for pace in self._paces if pace.every_s == every_s)

    def text_of(self, name: str) -> str | None:
        """A text point's own, or the name that its enum gives a number."""
        point = self._points.get(name)
        if point is None or not point.enum or name not in self.words:
            return self.texts.get(name)
        raw = decode_raw(point, self.words[name])
        return point.enum.get(int(raw)) if raw is not None and math.isfinite(raw) else None

    def found(self, name: str) -> str | float | None:
        return self.texts.get(name, self.values[name])

    def unexpected(self, points: Mapping[str, Point]) -> str | None:
        """The first of these that is not what the profile expects."""
        for name, point in points.items():
            found = self.found(name)
            is_expected = (
                matches_any(found, point.expect) if isinstance(found, str) else found in point.expect
            )
            if point.expect and not is_expected:
                return name
        return None


def _words_of(point: Point, words: list[int], start: int) -> list[int]:
    return words[point.address - start : point.address - start + point.word_count]
