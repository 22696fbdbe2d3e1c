"""How much of each day's peak the advisors take off, beside perfect foresight and fixed thresholds.

The plan, the checker, the advisors and their workers are the gateway's own. Peaks are read at the plant.
"""

from collections import Counter
from typing import Any

import numpy as np

from edge import plane
from edge.advisors.forecast import Quantity
from edge.advisors.history import DAY_MS, DAY_STEPS, STEP_H, STEP_MS, Floats, History, without_gaps
from edge.advisors.isolated import isolated_model
from hil.advised import AdvisedSite, strategy_order
from hil.plant import Battery, Plant, Pv

_CYCLE_S = 10
_CYCLES_A_STEP = STEP_MS // (1000 * _CYCLE_S)
_DEADLINE_S = 10.0
_HALVINGS = 40
_THRESHOLDS = 200


class Trial:
    """Whole days from `from_ms`. Gaps in them are filled."""

    def __init__(self, history: History, from_ms: int, capacity_kwh: float, rating_kw: float) -> None:
        self.days = (history.end_ms - from_ms) // DAY_MS
        self._past, self._capacity_kwh, self._rating_kw = history.before(from_ms), capacity_kwh, rating_kw
        span = history.before(from_ms + self.days * DAY_MS, self.days * DAY_STEPS)
        self._loads_kw, self._suns_kw = without_gaps(span.load_kw), without_gaps(span.pv_kw).clip(0)
        self.imports_kw = (self._loads_kw - self._suns_kw).reshape(self.days, DAY_STEPS)
        self.bare_peaks_kw = self.imports_kw.max(axis=1).clip(0)

    def figures(self, model: bytes, serves: tuple[Quantity, ...]) -> dict[str, Any]:
        best_kw = float((self.bare_peaks_kw - self.perfect_peaks_kw()).mean())

        def share_pct(peaks_kw: Floats) -> float:
            return round(100 * float((self.bare_peaks_kw - peaks_kw).mean()) / best_kw, 1) if best_kw else 0.0

        thresholds_kw = np.linspace(0, self.bare_peaks_kw.max(), _THRESHOLDS)
        peaks_kw = self._under_thresholds_kw(
            np.tile(thresholds_kw, (self.days, 1)), starts_each_day_full=False
        )
        best = int(peaks_kw.sum(axis=0).argmin())
        runs = {"rules": self.advised(), "model": self.advised(model, serves)}
        return {
            "days": self.days,
            "mean_peak_kw": round(float(self.bare_peaks_kw.mean()), 3),
            "perfect_reduction_kw": round(best_kw, 3),
            "hindsight_threshold": {
                "share_pct": share_pct(peaks_kw[:, best]),
                "kw": round(thresholds_kw[best], 3),
            },
            **{
                name: {"share_pct": share_pct(peaks_kw), "pieces": pieces}
                for name, (peaks_kw, pieces) in runs.items()
            },
        }

    def perfect_peaks_kw(self) -> Floats:
        """The least peak of each day, for a battery that starts it full: the lowest threshold that holds."""
        low_kw, high_kw = np.zeros((self.days, 1)), self.bare_peaks_kw[:, np.newaxis]
        for _ in range(_HALVINGS):
            middle_kw = (low_kw + high_kw) / 2
            holds = self._under_thresholds_kw(middle_kw, starts_each_day_full=True) <= middle_kw + 1e-9
            low_kw, high_kw = np.where(holds, low_kw, middle_kw), np.where(holds, middle_kw, high_kw)
        return np.asarray(high_kw[:, 0])

    def advised(
        self, model: bytes | None = None, serves: tuple[Quantity, ...] = ()
    ) -> tuple[Floats, Counter[str]]:
        """Each day's peak, and how many pieces of advice came from which back end with which verdict."""
        battery, pv = (
            Battery(capacity_kwh=self._capacity_kwh, soc_pct=100),
            Pv(setpoint_kw=self._pv_rating_kw),
        )
        plant, imports_kw = Plant({"battery": battery, "pv": pv}), []
        windows = [
            plane.Strategy("peak_shaving", ["battery"], 86_400, day * 86_400) for day in range(self.days)
        ]
        limits = {"battery": plane.Limit(min_kw=-self._rating_kw, max_kw=self._rating_kw)}
        with AdvisedSite(self._site(), plant, self._past) as site:
            if model:
                site.add_backend(isolated_model(model, serves, _DEADLINE_S))
            site.admit(
                strategy_order(site.site.id, site.signers, windows, limits, site.now_ms, step_s=86_400)
            )
            for plant.base_load_kw, pv.sun_kw in zip(
                self._loads_kw.tolist(), self._suns_kw.tolist(), strict=True
            ):
                sum_kw = 0.0
                for _ in range(_CYCLES_A_STEP):
                    site.cycle()
                    sum_kw -= plant.grid_kw
                imports_kw.append(sum_kw / _CYCLES_A_STEP)
            pieces = Counter(f"{record['backend']} {record['verdict']}" for record in site.records)
        return np.reshape(imports_kw, (self.days, DAY_STEPS)).max(axis=1).clip(0), pieces

    @property
    def _pv_rating_kw(self) -> float:
        return max(float(self._suns_kw.max()), self._rating_kw)

    def _site(self) -> dict[str, Any]:
        rating_kw, span_s = self._rating_kw, self.days * 86_400
        charge = {"capacity_kwh": self._capacity_kwh, "min_soc_pct": 0, "max_soc_pct": 100}
        return {
            "id": "trial",
            "cycle_s": _CYCLE_S,
            "trust": {"max_permit_s": span_s, "max_hold_s": span_s},
            "advisors": {},
            "grid": {"meter": "meter"},
            "devices": {
                "meter": {"kind": "meter"},
                "battery": {"kind": "battery", "min_kw": -rating_kw, "max_kw": rating_kw, **charge},
                "pv": {"kind": "pv", "max_kw": self._pv_rating_kw, "default_kw": "free"},
            },
        }

    def _under_thresholds_kw(self, thresholds_kw: Floats, starts_each_day_full: bool) -> Floats:
        """The peaks of an ideal battery that holds import at a threshold. A row a day, a column a try."""
        peaks_kw, stored_kwh = (
            np.zeros(thresholds_kw.shape),
            np.full(thresholds_kw.shape[1], self._capacity_kwh, float),
        )
        for day, imports_kw in enumerate(self.imports_kw):
            if starts_each_day_full:
                stored_kwh[:] = self._capacity_kwh
            for import_kw in imports_kw:
                wanted_kw = (import_kw - thresholds_kw[day]).clip(-self._rating_kw, self._rating_kw)
                drawn_kwh = (wanted_kw * STEP_H).clip(stored_kwh - self._capacity_kwh, stored_kwh)
                stored_kwh -= drawn_kwh
                peaks_kw[day] = np.maximum(peaks_kw[day], import_kw - drawn_kwh / STEP_H)
        return peaks_kw
