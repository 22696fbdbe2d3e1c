"""What one proposal has come to while it was held: energy by step, corrections and hindrances."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from edge.authority.plan import Schedule
from edge.control.records import Floats
from edge.store.intervals import DECIMALS, ENERGY_DECIMALS

_MAX_FIGURES = 20_000  # of each kind, so that a report fits a message
_HOURS_PER_MS = 1 / 3_600_000
_LARGEST_KWH = 1e15  # any finite power may be signed
_HEAD = -1  # the part that holds all but the energies; the others are numbered by step


class Execution:
    def __init__(
        self, schedule: Schedule, targets: Sequence[str], now_ms: int, saved: Mapping[int, Any]
    ) -> None:
        """`saved` are the parts that an earlier run left."""
        self._schedule, self._targets, self._payload = schedule, targets, schedule.proposal.payload
        self._merged_steps = max(math.ceil(self._payload.step_count * len(targets) / _MAX_FIGURES), 1)
        self._step_ms = self._merged_steps * self._payload.step_ms
        shape = (math.ceil(self._payload.step_count / self._merged_steps), len(targets))
        self._metered_kwh, self._metered_s = np.zeros(shape), np.zeros(shape)
        self._unsaved: set[int] = {_HEAD}
        self.figure_count = self._metered_s.size
        self._standing: Collection[tuple[str, str]] = ()

        head = saved.get(_HEAD, {})
        self._from_ms: int = head.get("from_ms", now_ms)
        self._reached_ms: int = head.get("reached_ms", 0)
        self._unhindered_s: float = head.get("unhindered_s", 0.0)
        self._hindrance: str | None = head.get("hindrance")
        self._hindered_s: Counter[str] = Counter(head.get("hindered_s", {}))
        self._corrections = {(device, rule): rest for device, rule, *rest in head.get("corrections", ())}
        for step, state in saved.items():
            for column, name in enumerate(targets if step != _HEAD else ()):
                kwh, span_s = state.get(name, (0, 0))
                self._metered_kwh[step // self._merged_steps, column] += kwh
                self._metered_s[step // self._merged_steps, column] += span_s
        self.is_laid_out_anew = head.get("merged_steps", self._merged_steps) != self._merged_steps
        if self.is_laid_out_anew:  # the site has changed its number of devices
            self._unsaved |= set(np.flatnonzero(self._metered_s.any(axis=1)).tolist())

    def meter(self, from_ms: float, to_ms: int, powers_kw: Floats) -> None:
        payload = self._payload
        from_ms, to_ms = max(from_ms, payload.start_ms), min(to_ms, payload.series_end_ms)
        if from_ms >= to_ms:
            return
        is_known = ~np.isnan(powers_kw)
        known_kw = np.where(is_known, powers_kw, 0.0)
        self._reached_ms = to_ms
        while from_ms < to_ms:
            row = int(from_ms - payload.start_ms) // self._step_ms
            until_ms = min(payload.start_ms + (row + 1) * self._step_ms, to_ms)
            self._metered_kwh[row] += known_kw * ((until_ms - from_ms) * _HOURS_PER_MS)
            self._metered_s[row] += is_known * ((until_ms - from_ms) / 1000)
            self._unsaved |= {_HEAD, row}
            from_ms = until_ms

    def note(
        self, elapsed_s: float, corrections: Collection[tuple[str, str]], hindrances: Collection[str]
    ) -> None:
        """For a cycle in which it governed a device, or was kept from one. Corrections are (device, rule)."""
        for correction in sorted(corrections):  # a set's own sequence differs from one process to the next
            count, span_s = self._corrections.get(correction, (0, 0.0))
            self._corrections[correction] = [count + (correction not in self._standing), span_s + elapsed_s]
        self._standing, self._hindrance = corrections, min(hindrances, default=None)
        self._unhindered_s += 0.0 if hindrances else elapsed_s
        self._hindered_s.update(dict.fromkeys(sorted(hindrances), elapsed_s))

    def shortfall(self, ending: str) -> str | None:
        """Why its series did not run to their end, given why it is no longer held."""
        if not self._payload.step_count:
            return None
        if self._reached_ms < self._payload.series_end_ms:
            return "interrupted" if ending == "finished" else ending
        mostly = (cause for cause, span_s in self._hindered_s.most_common(1) if span_s > self._unhindered_s)
        return self._hindrance or next(mostly, None)

    def take_unsaved(self) -> dict[int, object]:
        parts: dict[int, object] = {
            row * self._merged_steps: {
                name: [round(kwh, ENERGY_DECIMALS), round(span_s, DECIMALS)]
                for name, kwh, span_s in zip(
                    self._targets, self._metered_kwh[row].tolist(), self._metered_s[row].tolist(), strict=True
                )
            }
            for row in self._unsaved - {_HEAD}
        }
        if self._unsaved:
            parts[_HEAD] = {
                "from_ms": self._from_ms,
                "reached_ms": self._reached_ms,
                "merged_steps": self._merged_steps,
                "hindrance": self._hindrance,
                "hindered_s": self._hindered_s,
                "unhindered_s": self._unhindered_s,
                "corrections": [[*key, *figures] for key, figures in self._corrections.items()],
            }
        self._unsaved, self.is_laid_out_anew = set(), False
        return parts

    def as_fields(self) -> dict[str, object]:
        return {
            "from_ms": self._from_ms,
            "start_ms": self._payload.start_ms,
            "step_ms": min(self._step_ms, 2**63 - 1),
            "energy": {
                name: {
                    "planned_kwh": _listed(self._planned_kwh(name), ENERGY_DECIMALS),
                    "metered_kwh": _listed(np.where(spans_s > 0, metered_kwh, np.nan), ENERGY_DECIMALS),
                    "metered_s": _listed(spans_s, DECIMALS),
                }
                for name, metered_kwh, spans_s in zip(
                    self._targets, self._metered_kwh.T, self._metered_s.T, strict=True
                )
            },
            "corrections": [
                {"device": device, "rule": rule, "count": count, "duration_s": round(span_s, DECIMALS)}
                for (device, rule), (count, span_s) in self._corrections.items()
            ],
            "hindered_s": {cause: round(span_s, DECIMALS) for cause, span_s in self._hindered_s.items()},
        }

    def _planned_kwh(self, target: str) -> Floats:
        """NaN where it has no value."""
        values_kw = np.full((len(self._metered_s), self._merged_steps), np.nan)
        if (column := self._schedule.columns.get((target, "p_kw"))) is not None:
            largest_kw = _LARGEST_KWH / (self._step_ms * _HOURS_PER_MS)
            values_kw.flat[: self._payload.step_count] = self._schedule.values[:, column].clip(
                -largest_kw, largest_kw
            )
        sums_kwh = np.nansum(values_kw, axis=1) * (self._payload.step_ms * _HOURS_PER_MS)
        return np.where(np.isnan(values_kw).all(axis=1), np.nan, sums_kwh)


def _listed(figures: Floats, decimals: int) -> list[float | None]:
    return [None if math.isnan(each) else each for each in figures.round(decimals).tolist()]
