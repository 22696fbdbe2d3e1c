"""Plan against actual: a ring of the last samples, and the plans' next steps."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.outcome import Outcome
from edge.protocol.messages import GRID, Limit, Quantity
from edge.site.site import Site

CAPACITY = 900
MAX_DEVICES = 64
MAX_STEPS_AHEAD = 96
_EVERY_S = 1.0
_HORIZON_MS = 86_400_000
_LINES = ("actual_kw", "planned_kw", "setpoint_kw", "min_kw", "max_kw")
_UNLIMITED = Limit()


class Trend:
    def __init__(self, site: Site, checker: Checker) -> None:
        devices = list(site.controlled)
        self.targets = [*([GRID] if site.grid else []), *devices[:MAX_DEVICES]]
        self.omitted = len(devices[MAX_DEVICES:])
        self._site, self._nodes = site, checker.tables.nodes
        self._count, self._second = 0, -math.inf
        self._times_s = np.full(CAPACITY, np.nan)
        self._samples_kw = np.full((CAPACITY, len(self.targets), len(_LINES)), np.nan, np.float32)

    def is_due(self, now_s: float) -> bool:
        return bool(self.targets) and now_s // _EVERY_S > self._second

    def add(
        self,
        powers_kw: Mapping[str, float],
        outcomes: Mapping[str, Outcome],
        plans: Sequence[Plan],
        now_s: float,
        now_ms: int | None,
    ) -> None:
        place, self._count, self._second = self._count % CAPACITY, self._count + 1, now_s // _EVERY_S
        self._times_s[place] = now_s
        rows_kw = []
        for name in self.targets:
            if name == GRID:
                setpoint_kw, range_kw = math.nan, self._grid_range_kw(plans, now_ms)
            else:
                setpoint_kw, range_kw = outcomes[name].p_kw, self._range_kw(name, outcomes[name])
            rows_kw.append((powers_kw[name], _planned_kw(plans, name, now_ms), setpoint_kw, *range_kw))
        with np.errstate(over="ignore"):  # a plan may ask for any float
            self._samples_kw[place] = rows_kw

    def chart(
        self, target: str, plans: Sequence[Plan], now_s: float, now_ms: int | None
    ) -> dict[str, object] | None:
        """For a target that is not kept, of the first that has a plan. Times are seconds from now."""
        if not self.targets:
            return None
        if target not in self.targets:
            target = next((name for name in self.targets if _plans_for(plans, name)), self.targets[0])
        places = np.arange(max(self._count - CAPACITY, 0), self._count) % CAPACITY
        lines_kw = self._samples_kw[places, self.targets.index(target)].T.astype(float).round(2)
        return {
            "target": target,
            "times_s": (self._times_s[places] - now_s).round(2).tolist(),
            **dict(zip(_LINES, lines_kw.tolist(), strict=True)),
            "ahead": [] if now_ms is None else _steps_ahead(plans, target, now_ms),
        }

    def _grid_range_kw(self, plans: Sequence[Plan], now_ms: int | None) -> tuple[float, float]:
        """The site's limits, as an operator's restriction or a plan's band has narrowed them."""
        point = self._nodes[-1]
        return (
            np.fmax(point.min_kw, _planned_kw(plans, GRID, now_ms, "min_kw")),
            np.fmin(point.max_kw, _planned_kw(plans, GRID, now_ms, "max_kw")),
        )

    def _range_kw(self, name: str, outcome: Outcome) -> tuple[float, float]:
        """Its rating, as the permit that it follows has narrowed it."""
        device, plan = self._site.devices[name], outcome.plan
        permitted = plan.permit.body.effect_limits.get(name, _UNLIMITED) if plan else _UNLIMITED
        low_kw, high_kw = permitted.range_kw or (-math.inf, math.inf)
        return max(device.min_kw, low_kw), min(device.max_kw, high_kw)


def _plans_for(plans: Sequence[Plan], target: str) -> list[Plan]:
    return [plan for plan in plans if (target, "p_kw") in plan.schedule.columns]


def _planned_kw(plans: Sequence[Plan], target: str, at_ms: int | None, quantity: Quantity = "p_kw") -> float:
    """By the first plan that has a value, which is the one that governs."""
    if at_ms is not None:
        for plan in plans:
            if not math.isnan(value_kw := plan.schedule.value_at(target, quantity, at_ms)):
                return value_kw
    return math.nan


def _steps_ahead(plans: Sequence[Plan], target: str, now_ms: int) -> list[tuple[float, float]]:
    """From now on: in how many seconds each value begins. NaN ends the last."""
    plans = _plans_for(plans, target)
    edges_ms = {now_ms} if plans else set()
    for payload in (plan.proposal.payload for plan in plans):
        first = max((now_ms - payload.start_ms) // payload.step_ms + 1, 0)
        steps = range(first, payload.step_count + 1)[:MAX_STEPS_AHEAD]
        edges_ms.update(payload.start_ms + step * payload.step_ms for step in steps)
    edges_ms = {min(at_ms, now_ms + _HORIZON_MS) for at_ms in edges_ms}
    return [
        ((at_ms - now_ms) / 1000, _planned_kw(plans, target, at_ms))
        for at_ms in sorted(edges_ms)[: MAX_STEPS_AHEAD + 1]
    ]
