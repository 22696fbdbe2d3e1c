"""Does the grant cover the plan and its permit? Limits deny by default."""

import math
from collections import Counter

import numpy as np

from edge.authority.plan import Plan
from edge.protocol.messages import Approval, Envelope, Limit, Window
from edge.protocol.refusals import Reason, Refusal
from edge.site.site import Site

_ROUNDING_KW = 1e-9


def check_scope(plan: Plan, site: Site) -> None:
    grant, proposal = plan.grant.body, plan.proposal
    granted_type = grant.scope.effect_type if isinstance(grant, Approval) else grant.scope.proposal_type
    if granted_type != proposal.type:
        raise _outside(f"The grant is for a {granted_type!r}, not a {proposal.type}.")
    _check_values(plan)
    _check_strategies(plan)
    _check_operations(plan)
    for target, limit in plan.permit.body.effect_limits.items():
        _check_effect_limit(target, limit, grant.limits.get(target))
    if isinstance(grant, Envelope):
        if proposal.timescale not in grant.scope.timescales:
            raise _outside(f"The envelope does not cover the timescale {proposal.timescale}.")
        if grant.windows is not None:
            _check_windows(plan, grant.windows)
        if grant.total_kw is not None:
            _check_total(plan, site, grant.total_kw)


def _outside(detail: str) -> Refusal:
    return Refusal(Reason.OUTSIDE_SCOPE, detail)


def _check_values(plan: Plan) -> None:
    for series, values in zip(plan.proposal.payload.series, plan.schedule.values.T, strict=True):
        limit = plan.grant.body.limits.get(series.target, Limit())
        bounds = limit.range_kvar if series.quantity == "q_kvar" else limit.range_kw
        name = f"{series.quantity} of {series.target}"
        if bounds is None:
            if not np.isnan(values).all():
                raise _outside(f"The grant does not give both bounds for {name}.")
            continue
        low, high = bounds
        for step in np.flatnonzero((values < low) | (values > high))[:1]:
            raise _outside(
                f"{name} is {values[step]:g} in step {step}; the grant allows {low:g} to {high:g}."
            )


def _check_strategies(plan: Plan) -> None:
    for strategy in plan.strategies:
        for target in strategy.targets:
            if plan.grant.body.limits.get(target, Limit()).range_kw is None:
                raise _outside(f"The grant does not give both bounds for p_kw of {target}.")


def _check_operations(plan: Plan) -> None:
    """A permit may allow fewer, which is held at run time: refusing it would leave a wider one in force."""
    for target, count in Counter(step.target for step in plan.steps).items():
        granted = plan.grant.body.limits.get(target, Limit()).operations or 0
        if count > granted:
            raise _outside(f"The steps take {count} operations of {target}; the grant allows {granted}.")


def _check_effect_limit(target: str, asked: Limit, granted: Limit | None) -> None:
    if granted is None:
        raise _outside(f"The permit names {target}, and the grant does not.")
    ranges = {
        "min_kw": granted.range_kw,
        "max_kw": granted.range_kw,
        "min_kvar": granted.range_kvar,
        "max_kvar": granted.range_kvar,
        "energy_kwh": (0, math.inf if granted.energy_kwh is None else granted.energy_kwh),
        "operations": (0, granted.operations or 0),
    }
    for key, bounds in ranges.items():
        value = getattr(asked, key)
        if value is not None and (bounds is None or not bounds[0] <= value <= bounds[1]):
            raise _outside(f"The permit's {key} of {value:g} for {target} goes beyond the grant.")


def _check_windows(plan: Plan, windows: list[Window]) -> None:
    payload = plan.proposal.payload
    uncovered = np.count_nonzero(~np.isnan(plan.schedule.values), axis=1) > 0
    for strategy in plan.strategies:
        uncovered[payload.steps_of(strategy)] = True
    from_ms = to_ms = 0
    for window in sorted(windows, key=lambda window: window.from_ms):
        # Windows that touch count as one, since a step may span the join.
        from_ms = from_ms if window.from_ms <= to_ms else window.from_ms
        to_ms = max(to_ms, window.to_ms)
        first_whole_step = -((payload.start_ms - from_ms) // payload.step_ms)
        after_last_step = (to_ms - payload.start_ms) // payload.step_ms
        uncovered[max(first_whole_step, 0) : max(after_last_step, 0)] = False
    if uncovered.any():
        raise _outside(f"Step {uncovered.argmax()} has a value outside the envelope's windows.")


def _check_total(plan: Plan, site: Site, total_kw: float) -> None:
    """The checker holds the same cap across plans, and for values that tracking finds."""
    moves_kw = np.zeros(len(plan.schedule.values))
    for series, values in zip(plan.proposal.payload.series, plan.schedule.values.T, strict=True):
        if series.quantity == "p_kw" and series.target in site.devices:
            moves_kw += np.nan_to_num(np.abs(values - site.devices[series.target].unplanned_kw))
    for step in np.flatnonzero(moves_kw > total_kw + _ROUNDING_KW)[:1]:
        raise _outside(f"Step {step} moves {moves_kw[step]:g} kW in all; the envelope allows {total_kw:g}.")
