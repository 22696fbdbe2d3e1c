"""What a scenario expects, and the judging of it by what the plant's terminals showed."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from edge.site.section import Contradiction, NotNegative, Section
from hil.trial.moments import END, START, Moment, MomentS
from hil.trial.result import Band, Check, Samples, Trace, Verdict
from hil.trial.signals import QUANTITIES

_STALL_S = 0.25
_LONGEST_UNSEEN_S = 2.0


class Bounded(Section):
    signal: str
    min: float | None = None
    max: float | None = None
    near: float | None = None
    within: NotNegative = 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        if self.near is not None:
            return self.near - self.within, self.near + self.within
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def signals_among(self, known: Iterable[str]) -> list[str]:
        subject, _, quantity = self.signal.rpartition(".")
        return [
            name for name in known if name == self.signal or (subject, _quantity(name)) == ("*", quantity)
        ]

    def excess(self, values: Samples) -> Samples:
        """How far each is outside. One with no value is infinitely far."""
        low, high = self.bounds
        return np.nan_to_num(np.maximum(low - values, values - high), nan=math.inf, posinf=math.inf)

    @model_validator(mode="after")
    def _can_fail_and_pass(self) -> Self:
        if (self.near is None) == (self.min is None and self.max is None):
            raise Contradiction("", "needs either near, or one or both of min and max; give just one form")
        if self.near is None and "within" in self.model_fields_set:
            raise Contradiction("within", "goes with near; remove it, or widen min and max")
        if self.bounds[0] > self.bounds[1]:
            raise Contradiction("min", f"is above max ({self.max:g}); swap them")
        return self


class Expectation(Bounded):
    says: Annotated[str, Field(min_length=1)]
    from_s: MomentS = Moment(START)
    to_s: MomentS = Moment(END)
    ever: bool = False
    whenever: Bounded | None = None

    def signals_used(self, known: Collection[str]) -> list[str]:
        return self.signals_among(known) + (self.whenever.signals_among(known) if self.whenever else [])


def judge(expectation: Expectation, trace: Trace, times_s: Mapping[str, float]) -> Check:
    """`times_s` has the named events that happened. A window that was not seen whole cannot pass."""
    says, (low, high), ever = expectation.says, expectation.bounds, expectation.ever
    from_s, to_s = expectation.from_s.time_s(times_s), expectation.to_s.time_s(times_s)
    if math.isnan(from_s + to_s) or not trace.times_s.size:
        return Check(says, Verdict.NOT_RUN, "The trial did not get this far.")
    inside = (trace.times_s >= from_s) & (trace.times_s <= to_s)
    window = f"from {from_s:.2f} s " + (f"to {to_s:.2f} s" if math.isfinite(to_s) else "on")
    if condition := expectation.whenever:
        names = condition.signals_among(trace.signals)
        inside &= np.any([condition.excess(trace.signals[name]) <= 0 for name in names], axis=0)
        window += f", whenever {condition.signal} was {_wanted(*condition.bounds, condition.signal)}"
    if not inside.any():
        return Check(says, Verdict.NOT_RUN, f"Nothing was measured {window}.")

    moments_s, candidates = trace.times_s[inside], []
    for name in expectation.signals_among(trace.signals):
        values = trace.signals[name][inside]
        excess = expectation.excess(values)
        sample = int(np.argmin(excess.clip(min=0)) if ever else np.argmax(excess))
        candidates.append((float(excess[sample]), name, float(moments_s[sample]), float(values[sample])))
    worst_excess, name, at_s, value = max(candidates)

    passes = worst_excess <= 0
    if passes != ever:  # then the samples that are missing could have said otherwise
        if to_s > trace.times_s[-1]:
            return Check(says, Verdict.NOT_RUN, f"The trial ended within the window {window}.")
        if (stall_s := _longest_stall_s(trace.times_s, from_s, to_s)) > _LONGEST_UNSEEN_S:
            return Check(
                says, Verdict.NOT_RUN, f"The rig stalled for {stall_s:.1f} s in the window {window}."
            )
    found = f"{name} {_finding(trace.signals[name][inside], value, at_s, name, passes, ever)}"
    found += f"; wanted {_wanted(low, high, name)}{' at some time' if ever else ''} {window}."
    if not passes and (stall_s := _longest_stall_s(trace.times_s, 0, to_s)) > _STALL_S:
        found += f" The rig itself had stalled for {stall_s:.1f} s; try a quieter machine."
    if condition:
        from_s, to_s = float(moments_s[0]), float(moments_s[-1])
    band = Band(name, from_s, min(to_s, trace.times_s[-1]), low, high)
    return Check(says, Verdict.PASS if passes else Verdict.FAIL, found, band, (at_s, value))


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


def _longest_stall_s(times_s: Samples, from_s: float, to_s: float) -> float:
    return float(np.diff(times_s.clip(from_s, to_s)).max(initial=0))
