"""Sums the site's load and PV up by the half-hour, from the readings that the checker has accepted."""

import math
from typing import NamedTuple

from edge.advisors.history import STEP_MS
from edge.advisors.history_store import HalfHour
from edge.control.image import Kind
from edge.control.site_tables import SiteTables

_LEAST_SEEN_S = 600.0
_SMOOTHING_S = 60.0


class Sums(NamedTuple):
    from_ms: int = 0
    seen_s: float = 0.0
    load_kws: float = 0.0
    pv_kws: float = 0.0
    import_kws: float = 0.0


class Tally:
    """A device without a reading counts as idle, as PV often is then. The meter still has the sum right."""

    def __init__(self, tables: SiteTables) -> None:
        self.base_kw = math.nan  # the connection point without the batteries, smoothed
        devices, cycles = tables.devices, tables.cycles
        kinds = devices["spec"]["kind"]
        self._is_battery, self._is_pv = kinds == Kind.BATTERY, kinds == Kind.PV
        self._powers_kw, self._are_fresh = devices["power"]["value"], devices["power"]["fresh"]
        self._meter_kw, self._meter_is_usable = cycles["meter"]["value"], cycles["meter"]["usable"]
        self._elapsed_s, self._longest_s = cycles["elapsed_s"], 3 * float(cycles[0].period_s)
        self.sums = Sums()

    def follow(self, now_ms: int) -> HalfHour | None:
        """After each step. Returns the half-hour that has just ended, if enough of it was seen."""
        ended, sums = None, self.sums
        if (from_ms := now_ms - now_ms % STEP_MS) != sums.from_ms:
            ended, self.sums = _half_hour_of(sums), (sums := Sums(from_ms))
        if not self._meter_is_usable[0]:
            self.base_kw = math.nan
            return ended
        span_s, meter_kw = min(float(self._elapsed_s[0]), self._longest_s), float(self._meter_kw[0])
        powers_kw = self._powers_kw * self._are_fresh
        base_kw, pv_kw = meter_kw - float(powers_kw @ self._is_battery), float(powers_kw @ self._is_pv)
        self.sums = Sums(
            from_ms,
            sums.seen_s + span_s,
            sums.load_kws + (pv_kw - base_kw) * span_s,
            sums.pv_kws + pv_kw * span_s,
            sums.import_kws - meter_kw * span_s,
        )
        old_kw = base_kw if math.isnan(self.base_kw) else self.base_kw
        self.base_kw = base_kw + (old_kw - base_kw) * math.exp(-span_s / _SMOOTHING_S)
        return ended


def _half_hour_of(sums: Sums) -> HalfHour | None:
    """Unseen time counts as no import: too high a peak would be the threshold for the rest of its window."""
    if sums.seen_s < _LEAST_SEEN_S:
        return None
    import_kw = sums.import_kws / max(sums.seen_s, STEP_MS / 1000)
    means_kw = sums.load_kws / sums.seen_s, sums.pv_kws / sums.seen_s, import_kw
    return HalfHour(sums.from_ms, *(round(each, 4) for each in means_kw))
