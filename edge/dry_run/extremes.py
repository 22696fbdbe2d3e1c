"""Stands in for the advisors, and asks for the most that they could."""

from typing import Literal

from edge.authority.plan import Plan
from edge.control.plan_tables import Request
from edge.dry_run.ideal_site import IdealSite
from edge.protocol.messages import Limit, Strategy

Way = Literal["discharges", "charges"]


class ExtremeAdvisor:
    """Holds each battery at one end of its range for a whole window, as if it never ran empty or full.

    So each step meets the most power, an energy cap the most throughput, and later steps the furthest charge.
    """

    def __init__(self, ideal: IdealSite, plan: Plan, way: Way) -> None:
        self._ideal, self._plan, self._way = ideal, plan, way
        self._strategy: Strategy | None = None
        self._end_socs_pct: dict[str, float] = {}

    def attend(self, now_ms: int) -> None:
        """To be called at each window's start and end, at least."""
        strategy = self._plan.proposal.payload.strategy_at(now_ms)
        if strategy is self._strategy:
            return
        for name, soc_pct in self._end_socs_pct.items():
            self._ideal.unpin_charge(name, soc_pct)
        self._strategy, self._end_socs_pct = strategy, {}
        if strategy:
            self._advise(strategy, now_ms)

    def _advise(self, strategy: Strategy, now_ms: int) -> None:
        ideal, powers_kw = self._ideal, self._powers_kw(strategy)
        for name, p_kw in powers_kw.items():
            # Not by what the checker lets through: the real load may leave more room than the assumed one.
            self._end_socs_pct[name] = ideal.soc_pct_after(name, p_kw, (strategy.to_ms - now_ms) / 1000)
            ideal.pin_charge(name)
        ideal.checker.advise(self._plan.digest, Request(now_ms, strategy.to_ms, powers_kw))

    def _powers_kw(self, strategy: Strategy) -> dict[str, float]:
        powers_kw = {}
        for name in strategy.targets:
            if range_kw := self._plan.permit.body.effect_limits.get(name, Limit()).range_kw:
                device, (low_kw, high_kw) = self._ideal.site.devices[name], range_kw
                p_kw = high_kw if self._way == "discharges" else low_kw
                powers_kw[name] = min(max(p_kw, device.min_kw), device.max_kw)
        return powers_kw
