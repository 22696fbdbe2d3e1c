"""Narrowing a device's path for a rule that makes it wait. How deep that goes is the rule's rank."""

from edge.control.belief import counted
from edge.control.image import Cause, Device, Policy
from edge.control.kernel import ROUNDING_KW, between, clip, kernel
from edge.control.nearest import Variable
from edge.control.verdicts import rule_on

# The outermost box that is narrowed, by its first stop.
OVER_SITE_LIMITS, OVER_PERMIT, WITHIN_PERMIT = range(3)


@kernel
def must_get_safe(device: Device) -> bool:
    """It is stopping, or can no longer be watched over, so that no limit would act while it waited."""
    return device.output.cause not in (Cause.NONE.value, Cause.NO_PLAN.value)


@kernel
def restrain(
    device: Device,
    variable: Variable,
    low_kw: float,
    high_kw: float,
    box: int,
    finding: tuple[int, float, float],
) -> None:
    """Ratings, live limits and state of charge outrank every such rule."""
    demand, base_kw = device.demand, device.demand.base_kw
    least_kw, most_kw = demand.hard_low_kw, demand.hard_high_kw
    if box == WITHIN_PERMIT and demand.commands_p:
        least_kw, most_kw = demand.low_kw, demand.high_kw
    low_kw, high_kw = clip(low_kw, least_kw, most_kw), clip(high_kw, least_kw, most_kw)
    demand.base_kw = clip(base_kw, low_kw, high_kw)
    lead_kw = clip(base_kw + demand.lead_kw, low_kw, high_kw) - demand.base_kw
    demand.lead_kw = between(0.0, lead_kw, demand.lead_kw)  # a curve that is held needs no room
    demand.ramp_low_kw = clip(demand.ramp_low_kw, low_kw, high_kw)
    demand.ramp_high_kw = clip(demand.ramp_high_kw, low_kw, high_kw)
    if box == OVER_SITE_LIMITS:
        demand.least_kw = clip(demand.least_kw, low_kw, high_kw)
        demand.most_kw = clip(demand.most_kw, low_kw, high_kw)
    demand.least_kw, demand.most_kw = (
        min(demand.least_kw, demand.base_kw),
        max(demand.most_kw, demand.base_kw),
    )
    if abs(demand.base_kw - base_kw) > ROUNDING_KW and device.output.verdict.policy == Policy.CORRECT:
        rule_on(device.output.verdict, finding[0], finding[1], finding[2])
    if not device.power.fresh:
        return

    path, low_kw, high_kw = variable.path, counted(device.belief, low_kw), counted(device.belief, high_kw)
    variable.rest, demand.sheds_to_kw = clip(variable.rest, low_kw, high_kw), demand.most_kw
    for stop in range(box, len(path) - box):
        path[stop] = clip(path[stop], low_kw, high_kw)
    for stop in range(box - 1, -1, -1):
        path[stop], path[5 - stop] = min(path[stop], path[stop + 1]), max(path[5 - stop], path[4 - stop])
