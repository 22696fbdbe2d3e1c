"""What the permits allow each device now, and what they ask of it where that is beyond doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hil.simulation.messages import GRID, Fields, Permit, Proposal
from hil.simulation.oracle.clock import Doubt
from hil.simulation.oracle.ledger import Ledger
from hil.simulation.world import World


class Span(NamedTuple):
    low: float
    high: float

    def widened(self, low: float, high: float) -> "Span":
        return Span(min(self.low, low), max(self.high, high))

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class Duty(NamedTuple):
    """One step of the plan that must govern a device. With no value of its own, it serves `grid`."""

    permit: Permit
    step: int
    p_kw: float | None
    q_kvar: float | None


@dataclass
class Prospect:
    kw: Span
    kvar: Span
    duty: Duty | None = None
    is_in_doubt: bool = False  # which plan governs, if any
    permits: list[Permit] = field(default_factory=list)  # that may give it a value
    is_revoked: bool = False  # a revoked plan would have a value for it


def safe_kw(unit: Fields) -> float:
    return float(unit["min_kw"]) if unit["kind"] == "load" else 0.0


def unplanned_kw(unit: Fields) -> float:
    default = unit.get("default_kw", safe_kw(unit))
    return float(unit["max_kw"] if default == "free" else default)


class Outlook:
    """It stands until `until_ms`, or until the gateway hears or says something."""

    def __init__(self, world: World, ledger: Ledger, doubt: Doubt) -> None:
        self.until_ms = math.inf
        self.grid_plans = 0  # that may have a value for `grid`, and a device to serve it
        self._now_ms, self._span_ms = world.now_ms, doubt.span_ms
        self.prospects = {name: _unplanned(unit, world) for name, unit in world.setting.units.items()}
        if world.is_stopped:
            return
        for proposal, account in ledger.current():
            steps, is_revoked = self._steps(proposal), ledger.is_revoked(proposal)
            certain = None if ledger.may_be_revoked(proposal) or len(steps) > 1 else account.certain
            for permit in account.possible:
                if self._may_be_before(permit.hold_until_ms):
                    is_sure = permit is certain and self._span_ms[1] < permit.hold_until_ms
                    for step in steps:
                        self._take(permit, step, is_sure, is_revoked)

    def _may_be_before(self, time_ms: int) -> bool:
        for edge_ms in self._span_ms:
            if edge_ms < time_ms:
                self.until_ms = min(self.until_ms, self._now_ms + time_ms - edge_ms)
        return self._span_ms[0] < time_ms

    def _steps(self, proposal: Proposal) -> Sequence[int]:
        """That the gateway's time may lie in; -1 is before the first."""
        if not proposal.step_count:
            return ()
        first, last = (
            min(max((edge_ms - proposal.start_ms) // proposal.step_ms, -1), proposal.step_count)
            for edge_ms in self._span_ms
        )
        for step in (first, last):
            self._may_be_before(proposal.start_ms + (step + 1) * proposal.step_ms)
        return range(first, last + 1)

    def _take(self, permit: Permit, step: int, is_sure: bool, is_revoked: bool) -> None:
        proposal = permit.proposal
        if not 0 <= step < proposal.step_count:
            return
        values = {
            key: value for key, series in proposal.series.items() if (value := series[step]) is not None
        }
        has_grid_value = any(target == GRID for target, _ in values)
        is_free = (each.duty is None for name, each in self.prospects.items() if name in permit.limits)
        self.grid_plans += has_grid_value and not is_revoked and any(is_free)
        for name, prospect in self.prospects.items():
            p_kw, q_kvar, limits = (
                values.get((name, "p_kw")),
                values.get((name, "q_kvar")),
                permit.limits.get(name),
            )
            if limits is None or (p_kw is None and q_kvar is None and not has_grid_value):
                continue
            if is_revoked:
                prospect.is_revoked = True
                continue
            prospect.permits.append(permit)
            if "min_kw" in limits and (p_kw is not None or has_grid_value):
                prospect.kw = prospect.kw.widened(limits["min_kw"], limits["max_kw"])
            if "min_kvar" in limits:
                prospect.kvar = prospect.kvar.widened(limits["min_kvar"], limits["max_kvar"])
            if prospect.duty is None and not prospect.is_in_doubt:
                prospect.duty = Duty(permit, step, p_kw, q_kvar) if is_sure else None
                prospect.is_in_doubt = not is_sure


def _unplanned(unit: Fields, world: World) -> Prospect:
    """Its safe value and default, and the moves that a site limit may make with no permit."""
    rest_kw = safe_kw(unit) if world.is_stopped else unplanned_kw(unit)
    span = Span(rest_kw, rest_kw).widened(safe_kw(unit), safe_kw(unit))
    if unit.get("shed_for_site_limits"):
        span = span.widened(unit["max_kw"], unit["max_kw"])
    return Prospect(span, Span(0.0, 0.0))
