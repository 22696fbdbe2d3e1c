"""From a station's reports to a device's values."""

import math
import time
from collections.abc import Mapping

from edge.field.iec104.asdu import Report
from edge.field.registers import tidy, work_out
from edge.site.profiles.iec104 import Iec104Profile, Monitored

Reports = Mapping[int, tuple[Report, float]]


class _NoValue(Exception):
    """The rest of a sentence about the object."""


class Readings:
    def __init__(self, profile: Iec104Profile) -> None:
        self._monitored, self._formulas = profile.monitored, profile.formulas

    def take(self, reports: Reports) -> tuple[dict[str, float | None], str | None]:
        """Each point's value, and why the first that has none has none."""
        values: dict[str, float | None] = {}
        faults, now_s = [], time.monotonic()
        for name, point in self._monitored.items():
            try:
                values[name] = _value(point, reports, now_s)
            except _NoValue as fault:
                values[name] = None
                faults.append(f"{name} (object {point.address}) {fault}")
        for name, formula in self._formulas.items():
            values[name] = work_out(formula, values)
        others = f", and {len(faults) - 1} more without a value" if len(faults) > 1 else ""
        return values, faults[0] + others if faults else None


def _value(point: Monitored, reports: Reports, now_s: float) -> float | None:
    if point.address not in reports:
        raise _NoValue("is not reported by the station")
    report, at_s = reports[point.address]
    if report.type != point.type:
        raise _NoValue(f'is of type "{report.type}", where the profile has "{point.type}"')
    if report.flaws:
        raise _NoValue(f"is marked {' and '.join(report.flaws)}")
    if point.max_age_s and now_s > at_s + point.max_age_s:
        raise _NoValue(f"was last reported more than {point.max_age_s:g} s ago")
    if not math.isfinite(report.raw):
        raise _NoValue("is not a finite number")
    if not point.map:
        return tidy(report.raw * point.scale + point.offset)
    if report.raw != int(report.raw) or int(report.raw) not in point.map:
        raise _NoValue(f"is {report.raw:g}, which its map lacks")
    return point.map[int(report.raw)]
