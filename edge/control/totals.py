"""An envelope's `total_kw`: the summed size of the moves that all its plans make."""

import math

from edge.control.image import Cycle, Device, Kind, Plan, Rule
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable, spread
from edge.control.ramps import ramp_range_kw
from edge.control.records import Table
from edge.control.verdicts import rule_on

# The turns in which the total is given out.
_RAMPING_BACK, _REQUESTS, _TRACKING_CAPS, _SPARE = range(4)


@kernel
def shares_total(device: Device, plans: Table[Plan], holder: int) -> bool:
    plan = device.output.plan
    return plan != NONE and device.demand.commands_p and plans[plan].total_holder == holder


@kernel
def move_kw(device: Device) -> float:
    demand = device.demand
    return abs(clip(demand.p_kw, demand.low_kw, demand.high_kw) - device.spec.unplanned_kw)


@kernel
def hold_total(
    cycle: Cycle, devices: Table[Device], plans: Table[Plan], holder: int, variables: Table[Variable]
) -> None:
    """Shares the total out as an allowance a device, so that no later correction can exceed it either."""
    left_kw, moves_kw = plans[holder].total_kw, 0.0
    for index, device in enumerate(devices):
        variables[index].found, variables[index].straight_until = 0.0, math.inf
        moves_kw += move_kw(device) if shares_total(device, plans, holder) else 0.0
    for turn in range(_SPARE + 1):
        wanted_kw = given_kw = 0.0
        for index, device in enumerate(devices):
            variable = variables[index]
            wish_kw = _wish_kw(cycle, device, turn) if shares_total(device, plans, holder) else 0.0
            variable.low, variable.want = variable.found, wish_kw
            variable.high = variable.found = max(variable.found, wish_kw)
            wanted_kw, given_kw = wanted_kw + variable.high, given_kw + variable.low
        if wanted_kw - given_kw > left_kw:
            spread(variables, given_kw + left_kw, 0.0, ROUNDING_KW / 2)
            break
        left_kw -= wanted_kw - given_kw

    for index, device in enumerate(devices):
        if shares_total(device, plans, holder):
            demand, verdict, origin_kw = device.demand, device.output.verdict, device.spec.unplanned_kw
            allowance_kw = variables[index].found
            if move_kw(device) > allowance_kw + ROUNDING_KW and verdict.rule == Rule.NONE:
                rule_on(verdict, Rule.ENVELOPE_TOTAL, plans[holder].total_kw, moves_kw)
            low_kw = clip(origin_kw - allowance_kw, demand.hard_low_kw, demand.hard_high_kw)
            high_kw = clip(origin_kw + allowance_kw, demand.hard_low_kw, demand.hard_high_kw)
            demand.low_kw = clip(demand.low_kw, low_kw, high_kw)
            demand.high_kw = clip(demand.high_kw, low_kw, high_kw)


@kernel
def _wish_kw(cycle: Cycle, device: Device, turn: int) -> float:
    origin_kw = device.spec.unplanned_kw
    if turn == _RAMPING_BACK:
        low_kw, high_kw = ramp_range_kw(cycle, device)
        return abs(clip(origin_kw, low_kw, high_kw) - origin_kw)
    if turn == _SPARE:
        return move_kw(device) + 2 * device.spec.rating_kw
    # A cap counts from the default even where the device is idle, so tracking's caps could take it all.
    is_tracking_cap = device.demand.pooled and device.spec.kind != Kind.BATTERY
    return move_kw(device) if turn == (_TRACKING_CAPS if is_tracking_cap else _REQUESTS) else 0.0
