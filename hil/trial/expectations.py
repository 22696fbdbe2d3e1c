"""What a scenario expects, and the judging of it by what the plant's terminals showed."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from edge.site.section import Contradiction, NotNegative, Section
from hil.trial.moments import END, START, Moment, MomentS
from hil.trial.result import Band, Check, Samples, Trace, Verdict
from hil.trial.signals import QUANTITIES

_STALL_S = 0.25


class Expectation(Section):
    says: Annotated[str, Field(min_length=1)]
    signal: str
    from_s: MomentS = Moment(START)
    to_s: MomentS = Moment(END)
    min: float | None = None
    max: float | None = None
    near: float | None = None
    within: NotNegative = 0.0
    ever: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        if self.near is not None:
            return self.near - self.within, self.near + self.within
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def signals_among(self, known: Iterable[str]) -> list[str]:
        subject, _, quantity = self.signal.rpartition(".")
        return [
            name for name in known if name == self.signal or (subject == "*" and _quantity(name) == quantity)
        ]

    @model_validator(mode="after")
    def _can_fail_and_pass(self) -> Self:
        if (self.near is None) == (self.min is None and self.max is None):
            raise Contradiction("", "needs either near, or one or both of min and max; give just one form")
        if self.near is None and "within" in self.model_fields_set:
            raise Contradiction("within", "goes with near; remove it, or widen min and max")
        if self.bounds[0] > self.bounds[1]:
            raise Contradiction("min", f"is above max ({self.max:g}); swap them")
        return self


def judge(expectation: Expectation, trace: Trace, times_s: Mapping[str, float]) -> Check:
    """`times_s` has the named events that happened. A window that was not seen whole cannot pass."""
    says, (low, high) = expectation.says, expectation.bounds
    from_s, to_s = expectation.from_s.time_s(times_s), expectation.to_s.time_s(times_s)
    if math.isnan(from_s + to_s) or not trace.times_s.size:
        return Check(says, Verdict.NOT_RUN, "The trial did not get this far.")
    inside = (trace.times_s >= from_s) & (trace.times_s <= to_s)
    window = f"from {from_s:.2f} s " + (f"to {to_s:.2f} s" if math.isfinite(to_s) else "on")
    if not inside.any():
        return Check(says, Verdict.NOT_RUN, f"Nothing was measured {window}.")

    moments_s = trace.times_s[inside]
    candidates = []
    for name in expectation.signals_among(trace.signals):
        values = trace.signals[name][inside]
        excess = np.nan_to_num(np.maximum(low - values, values - high), nan=math.inf, posinf=math.inf)
        sample = int(np.argmin(excess.clip(min=0)) if expectation.ever else np.argmax(excess))
        candidates.append((float(excess[sample]), name, float(moments_s[sample]), float(values[sample])))
    worst_excess, name, at_s, value = max(candidates)

    passes, is_whole = worst_excess <= 0, to_s <= trace.times_s[-1]
    if not is_whole and passes != expectation.ever:
        return Check(says, Verdict.NOT_RUN, f"The trial ended within the window {window}.")
    found = f"{name} {_finding(trace.signals[name][inside], value, at_s, name, passes, expectation.ever)}"
    found += f"; wanted {_wanted(low, high, name)}{' at some time' if expectation.ever else ''} {window}."
    if not passes and (stall_s := _longest_stall_s(trace.times_s, to_s)) > _STALL_S:
        found += f" The rig itself had stalled for {stall_s:.1f} s; try a quieter machine."
    verdict = Verdict.PASS if passes else Verdict.FAIL
    return Check(
        says, verdict, found, Band(name, from_s, min(to_s, trace.times_s[-1]), low, high), (at_s, value)
    )


def _finding(values: Samples, value: float, at_s: float, signal: str, passes: bool, ever: bool) -> str:
    if math.isnan(value):
        return f"had no value at {at_s:.2f} s"
    if passes and not ever:
        lowest, highest = _shown(values.min(), signal), _shown(values.max(), signal)
        return f"stayed at {lowest}" if lowest == highest else f"stayed between {lowest} and {highest}"
    return (
        f"{'came no nearer than' if ever and not passes else 'was'} {_shown(value, signal)} at {at_s:.2f} s"
    )


def _wanted(low: float, high: float, signal: str) -> str:
    if math.isinf(low):
        return f"at most {_shown(high, signal)}"
    if math.isinf(high):
        return f"at least {_shown(low, signal)}"
    return _shown(low, signal) if low == high else f"{_shown(low, signal)} to {_shown(high, signal)}"


def _shown(value: float, signal: str) -> str:
    return f"{round(value, 4) + 0.0:.6g} {QUANTITIES[_quantity(signal)].unit}".rstrip()


def _quantity(signal: str) -> str:
    return signal.rpartition(".")[2]


def _longest_stall_s(times_s: Samples, until_s: float) -> float:
    return float(np.diff(times_s[: np.searchsorted(times_s, until_s) + 1]).max(initial=0))
