"""An envelope's `total_kw`: the summed size of the moves that all its plans make."""

import math

from edge.control.belief import counted
from edge.control.image import Device, Kind, Plan, Rule
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable, spread
from edge.control.records import Table
from edge.control.verdicts import rule_on


@kernel
def shares_total(device: Device, plans: Table[Plan], holder: int) -> bool:
    plan = device.output.plan
    return plan != NONE and device.demand.commands_p and plans[plan].total_holder == holder


@kernel
def move_kw(device: Device) -> float:
    """Tracking sets a cap beyond the device's reach for no need of its own, so that part claims nothing."""
    demand, belief, origin_kw = device.demand, device.belief, device.spec.unplanned_kw
    asked_kw = clip(demand.p_kw, demand.low_kw, demand.high_kw)
    if demand.pooled and device.spec.kind != Kind.BATTERY and belief.side * asked_kw >= belief.reach_kw:
        asked_kw = belief.side * max(belief.side * counted(belief, asked_kw), belief.side * origin_kw)
        asked_kw = clip(asked_kw, demand.low_kw, demand.high_kw)
    return abs(asked_kw - origin_kw)


@kernel
def hold_total(devices: Table[Device], plans: Table[Plan], holder: int, variables: Table[Variable]) -> None:
    """Shares the total out as an allowance a device, so that no later correction can exceed it either."""
    total_kw = plans[holder].total_kw
    moves_kw = ratings_kw = 0.0
    for index, device in enumerate(devices):
        shares, variable = shares_total(device, plans, holder), variables[index]
        variable.want = variable.high = variable.found = move_kw(device) if shares else 0.0
        variable.low, variable.straight_until = 0.0, math.inf
        moves_kw += variable.want
        ratings_kw += device.spec.rating_kw if shares else 0.0
    if moves_kw > total_kw:
        spread(variables, total_kw, (total_kw - moves_kw) / ratings_kw, ROUNDING_KW / 2)

    for index, device in enumerate(devices):
        if shares_total(device, plans, holder):
            demand, verdict, origin_kw = device.demand, device.output.verdict, device.spec.unplanned_kw
            spare_kw = max(total_kw - moves_kw, 0.0) * device.spec.rating_kw / ratings_kw
            allowance_kw = variables[index].found + spare_kw
            if move_kw(device) > allowance_kw + ROUNDING_KW and verdict.rule == Rule.NONE:
                rule_on(verdict, Rule.ENVELOPE_TOTAL, total_kw, moves_kw)
            low_kw = clip(origin_kw - allowance_kw, demand.hard_low_kw, demand.hard_high_kw)
            high_kw = clip(origin_kw + allowance_kw, demand.hard_low_kw, demand.hard_high_kw)
            demand.low_kw = clip(demand.low_kw, low_kw, high_kw)
            demand.high_kw = clip(demand.high_kw, low_kw, high_kw)
