"""One cycle's readings as a vector. A lost reply is bridged, as in control; a stale reading is NaN."""

from collections.abc import Mapping

import numpy as np

from edge.control.records import Floats
from edge.control.switching.tables import Reply
from edge.protocol.messages import GRID
from edge.site.site import Site

_POINTS = ("p_kw", "q_kvar", "soc_pct", "voltage_v", "current_a", "frequency_hz", "top_oil_c")
_LARGEST = 1e12  # a register can hold any float, and sums of these must stay finite


class Samples:
    def __init__(self, site: Site, replies: Mapping[str, Reply]) -> None:
        self.series = [
            (name, point) for name in site.devices for point in _POINTS if point in replies[name].values
        ]
        self.targets = [*site.controlled, *([GRID] if site.grid else [])]
        self.values: Floats = np.full(len(self.series), np.nan)
        self.elapsed_s = 0.0  # for which the values are taken to have stood
        self._sources = [(replies[name], point) for name, point in self.series]
        metered = [*site.controlled, *([site.grid.meter] if site.grid else [])]
        self._powers = [self.series.index((name, "p_kw")) for name in metered]
        self._stale_after_s = np.array([site.devices[name].stale_after_s for name, _ in self.series])
        self._longest_gap_s = max(site.cycle_s * 3, self._stale_after_s.max(initial=0))
        self._held, self._held_at_s = self.values.copy(), np.full(len(self.series), -np.inf)
        self._taken_s: float | None = None

    @property
    def powers_kw(self) -> Floats:
        """Of the `targets`."""
        return self.values[self._powers]

    def by_series(self) -> dict[tuple[str, str], float]:
        return dict(zip(self.series, self.values.tolist(), strict=True))

    def age_s(self, now_s: float) -> float:
        """For how long the values can be taken to have stood."""
        return 0.0 if self._taken_s is None else min(now_s - self._taken_s, self._longest_gap_s)

    def take(self, now_s: float) -> None:
        raw = np.array([reply.values.get(point) for reply, point in self._sources], float)
        is_good = np.abs(raw) < _LARGEST
        np.copyto(self._held, raw, where=is_good)
        np.copyto(self._held_at_s, [reply.read_at_s for reply, _ in self._sources], where=is_good)
        self.values = np.where(now_s <= self._held_at_s + self._stale_after_s, self._held, np.nan)
        self.elapsed_s, self._taken_s = self.age_s(now_s), now_s
