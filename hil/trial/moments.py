"""A time in a scenario: seconds since the trial began, or since an event that has a name."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

START, END = "start", "end"
NAME = r"[^\W\d]\w*"

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_TERM = re.compile(rf"([+-])\s*({_NUMBER})\s*")
_MOMENT = re.compile(rf"\s*({NAME})\s*((?:{_TERM.pattern})*)")


class Moment(NamedTuple):
    event: str
    after_s: float = 0.0

    def time_s(self, times_s: Mapping[str, float]) -> float:
        """NaN if its event has not happened."""
        return times_s.get(self.event, math.nan) + self.after_s


def _parse(value: Any) -> Moment:
    if type(value) in (int, float) and 0 <= value < 1e12:
        return Moment(START, float(value))
    if isinstance(value, str) and (found := _MOMENT.fullmatch(value)):
        return Moment(found[1], sum(float(sign + number) for sign, number in _TERM.findall(found[2])))
    raise ValueError('is not a time; write seconds without quotes, or a name and seconds, as "cut + 2.5"')


MomentS = Annotated[Moment, PlainValidator(_parse)]
