"""What a plan's advice could do with a battery, as of the last step."""

import math
from collections.abc import Mapping

from edge.advisors.interface import Battery
from edge.authority.plan import Plan
from edge.control.checker import Checker
from edge.control.condition import live_range_kw
from edge.control.image import Cause
from edge.control.kernel import NONE
from edge.control.outcome import Outcome
from edge.protocol.messages import GRID, Limit, Strategy
from edge.site.site import Site


class Steering:
    def __init__(self, site: Site, checker: Checker) -> None:
        self._site, self._checker = site, checker
        self._indices = {name: index for index, name in enumerate(checker.tables.device_names)}

    def batteries(
        self, plan: Plan, strategy: Strategy, outcomes: Mapping[str, Outcome]
    ) -> dict[str, Battery]:
        """Less those that are out of service, spent, or follow a plan of higher rank."""
        ranks = {each.digest: rank for rank, each in enumerate(self._checker.plan_tables.held)}
        if (rank := ranks.get(plan.digest)) is None:
            return {}
        found = {}
        for name in strategy.targets:
            outcome = outcomes[name]
            is_outranked = outcome.plan is not None and ranks.get(outcome.plan.digest, rank) < rank
            is_free = outcome.cause in (Cause.NONE, Cause.NO_PLAN) and not is_outranked
            if is_free and (battery := self._battery(name, plan.permit.body.effect_limits.get(name), rank)):
                found[name] = battery
        return found

    def others_kw(self, steered: Mapping[str, Battery]) -> float:
        """What the site's other batteries give."""
        devices = self._checker.tables.devices
        powers = (
            devices[index].power
            for name, index in self._indices.items()
            if name not in steered and self._site.devices[name].kind == "battery"
        )
        return float(sum(power.value for power in powers if power.usable))

    def grid_range_kw(self, plan: Plan) -> tuple[float, float]:
        grid = self._checker.tables.nodes[-1]
        return _cut((float(grid.min_kw), float(grid.max_kw)), plan.permit.body.effect_limits.get(GRID))

    def _battery(self, name: str, limit: Limit | None, rank: int) -> Battery | None:
        device, row = self._site.devices[name], self._checker.tables.devices[self._indices[name]]
        left_kwh = self._energy_left_kwh(self._indices[name], rank)
        if limit is None or limit.range_kw is None or not row.soc.usable or left_kwh <= 0:
            return None
        low_kw, high_kw = live_range_kw(row) if row.has_condition else (device.min_kw, device.max_kw)
        min_kw, max_kw = _cut((max(float(low_kw), device.min_kw), min(float(high_kw), device.max_kw)), limit)
        kwh_per_pct, span_pct = device.capacity_kwh / 100, device.max_soc_pct - device.min_soc_pct
        return Battery(
            capacity_kwh=span_pct * kwh_per_pct,
            stored_kwh=min(max(float(row.soc.value) - device.min_soc_pct, 0.0), span_pct) * kwh_per_pct,
            min_kw=min_kw,
            max_kw=max_kw,
            throughput_left_kwh=left_kwh,
        )

    def _energy_left_kwh(self, index: int, rank: int) -> float:
        tables = self._checker.plan_tables
        plan, now_ms = tables.plans[rank], self._checker.tables.cycles[0].now_ms
        term, today_kwh = tables.terms[plan.first_term + index], math.inf
        if plan.first_day != NONE:
            day = tables.days[plan.first_day + index]
            today_kwh = day.cap_kwh - (day.used_kwh if now_ms < day.until_ms else 0.0)
        return float(min(term.cap_kwh - term.used_kwh, today_kwh))


def _cut(range_kw: tuple[float, float], limit: Limit | None) -> tuple[float, float]:
    low_kw, high_kw = (limit and limit.range_kw) or range_kw
    return min(max(low_kw, range_kw[0]), range_kw[1]), min(max(high_kw, range_kw[0]), range_kw[1])
