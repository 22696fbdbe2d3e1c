"""One device's own limits: ratings, live limits, state of charge, and the permit inside them."""

import math

from edge.control.condition import live_range_kw
from edge.control.image import Device, Kind, Rule, Term
from edge.control.kernel import ROUNDING_KW, clip, kernel
from edge.control.verdicts import rule_on


@kernel
def bound_by_device(device: Device) -> None:
    spec, demand = device.spec, device.demand
    low_kw, high_kw = spec.min_kw, spec.max_kw
    if spec.kind == Kind.BATTERY:
        kw_per_pct = spec.kw_per_pct if device.soc.at_s > -math.inf else 0.0
        low_kw = clip((device.soc.value - spec.max_soc_pct) * kw_per_pct, low_kw, 0.0)
        high_kw = clip((device.soc.value - spec.min_soc_pct) * kw_per_pct, 0.0, high_kw)
    demand.hard_low_kw, demand.hard_high_kw = low_kw, high_kw
    demand.low_kw, demand.high_kw = low_kw, high_kw
    demand.low_kvar, demand.high_kvar = spec.min_kvar, spec.max_kvar
    if not demand.pooled:
        _check(device, Rule.RATING_KW, demand.p_kw, spec.min_kw, spec.max_kw)
    if device.has_condition:
        _bound_by_condition(device)
    if demand.pooled:
        return

    _check(device, Rule.STATE_OF_CHARGE, demand.p_kw, low_kw, high_kw)
    if demand.commands_q:
        _check(device, Rule.RATING_KVAR, demand.q_kvar, spec.min_kvar, spec.max_kvar)
        _check(device, Rule.RATING_KVA, math.sqrt(demand.p_kw**2 + demand.q_kvar**2), 0.0, spec.max_kva)


@kernel
def _bound_by_condition(device: Device) -> None:
    demand, (low_kw, high_kw) = device.demand, live_range_kw(device)
    demand.hard_low_kw = demand.low_kw = max(demand.low_kw, low_kw)
    demand.hard_high_kw = demand.high_kw = min(demand.high_kw, high_kw)
    if device.condition.unavailable:
        demand.low_kvar = demand.high_kvar = 0.0
    if not demand.pooled:
        _check(device, Rule.LIVE_LIMIT, demand.p_kw, low_kw, high_kw)


@kernel
def bound_by_permit(device: Device, term: Term) -> None:
    demand = device.demand
    if demand.commands_p:
        demand.low_kw = clip(term.min_kw, demand.hard_low_kw, demand.hard_high_kw)
        demand.high_kw = clip(term.max_kw, demand.hard_low_kw, demand.hard_high_kw)
        if not demand.pooled:
            _check(device, Rule.PERMIT_KW, demand.p_kw, term.min_kw, term.max_kw)
    if demand.commands_q:
        demand.low_kvar = clip(term.min_kvar, device.spec.min_kvar, device.spec.max_kvar)
        demand.high_kvar = clip(term.max_kvar, device.spec.min_kvar, device.spec.max_kvar)
        _check(device, Rule.PERMIT_KVAR, demand.q_kvar, term.min_kvar, term.max_kvar)


@kernel
def _check(device: Device, rule: int, value: float, low: float, high: float) -> None:
    """The first broken rule gives the verdict."""
    if (value < low - ROUNDING_KW or value > high + ROUNDING_KW) and device.output.verdict.rule == Rule.NONE:
        rule_on(device.output.verdict, rule, clip(value, low, high), value)
