"""What a permit's `on_violation` does with a request that breaks a rule.

A request is judged as it would stand once ramps and curves have run out. A ramp only shapes the way
there: were it a violation, no plan under `reject` could ever change its value.
"""

import math

from edge.control.belief import attainable
from edge.control.image import Cycle, Device, Kind, Node, Plan, Policy, Rule, Term
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.records import Table
from edge.control.totals import move_kw, shares_total
from edge.control.verdicts import copy_verdict, rule_on, rule_on_node


@kernel
def judge_band(device: Device, plan: Plan, grid: Node, grid_index: int) -> None:
    """Tracking keeps inside the limits by itself, so only the `grid` values can be at fault."""
    verdict = device.output.verdict
    if plan.band_low_kw > grid.max_kw:
        rule_on(verdict, Rule.EXPORT_LIMIT, grid.max_kw, plan.band_low_kw)
    elif plan.band_high_kw < grid.min_kw:
        rule_on(verdict, Rule.IMPORT_LIMIT, grid.min_kw, plan.band_high_kw)
    else:
        for edge_kw in (plan.band_low_kw, plan.band_high_kw):
            if math.isfinite(edge_kw) and not plan.grid_min_kw <= edge_kw <= plan.grid_max_kw:
                rule_on(
                    verdict, Rule.PERMIT_GRID_KW, clip(edge_kw, plan.grid_min_kw, plan.grid_max_kw), edge_kw
                )
    verdict.node = grid_index


@kernel
def judge_together(cycle: Cycle, devices: Table[Device], nodes: Table[Node], plans: Table[Plan]) -> None:
    """Blames a broken limit on the requests that push against it. `correct` needs no blame."""
    for index, node in enumerate(nodes):
        members = devices[node.first : node.end]
        for side in (1.0, -1.0):
            sum_kw = 0.0
            for device in members:
                sum_kw += settled_kw(device, side)
            excess_kw = side * sum_kw - (node.high_kw if side > 0 else -node.low_kw)
            if excess_kw <= ROUNDING_KW:
                continue
            in_doubt = node.parent == NONE and excess_kw <= _doubt_kw(cycle, side)
            for device in members:
                idle_kw = device.spec.free_kw if device.spec.kind == Kind.LOAD else 0.0
                if _answerable(device) and side * (device.demand.p_kw - idle_kw) > 0:
                    rule_on_node(device.output.verdict, node, index, side, sum_kw)
                    if in_doubt and device.demand.policy == Policy.FALLBACK:
                        device.demand.policy = Policy.REJECT  # hold still until the readings agree

    for holder, plan in enumerate(plans):
        if plan.total_holder == holder:
            sum_kw = 0.0
            for device in devices:
                if shares_total(device, plans, holder) and not device.demand.pooled:
                    sum_kw += move_kw(device)
            for device in devices:
                at_fault = _answerable(device) and shares_total(device, plans, holder) and move_kw(device) > 0
                if at_fault and sum_kw > plan.total_kw + ROUNDING_KW:
                    rule_on(device.output.verdict, Rule.ENVELOPE_TOTAL, plan.total_kw, sum_kw)


@kernel
def _doubt_kw(cycle: Cycle, side: float) -> float:
    """How much of the base may be no more than a difference in timing between meter and devices."""
    sums = cycle.device_sums
    return side * (cycle.base_kw - cycle.meter.value + (sums.high if side > 0 else sums.low))


@kernel
def settled_kw(device: Device, side: float) -> float:
    demand, power_kw = device.demand, device.power.value
    if not device.power.fresh:
        return power_kw
    asked_kw = -side * math.inf if demand.pooled else demand.p_kw  # a pooled device gives way
    given_kw = attainable(device.belief, clip(asked_kw, demand.low_kw, demand.high_kw))
    if device.spec.kind != Kind.BATTERY and not demand.commands_p and side == device.belief.side:
        return side * min(side * given_kw, side * (power_kw - device.belief.bias_kw))  # what it has shown
    return given_kw


@kernel
def _answerable(device: Device) -> bool:
    demand = device.demand
    unjudged = device.output.verdict.rule == Rule.NONE
    return unjudged and demand.policy != Policy.CORRECT and demand.commands_p and not demand.pooled


@kernel
def fall_back(devices: Table[Device], plans: Table[Plan], terms: Table[Term], now_ms: int) -> bool:
    """Drops a plan for a device until the plan's next step, so it cannot flap. Returns whether any fell."""
    any_fell = False
    for index, device in enumerate(devices):
        verdict = device.output.verdict
        if verdict.rule != Rule.NONE and device.demand.policy == Policy.FALLBACK:
            plan = plans[device.output.plan]
            term = terms[plan.first_term + index]
            step_left_ms = plan.step_ms - (now_ms - plan.start_ms) % plan.step_ms
            term.dropped_until_ms = now_ms + min(step_left_ms, plan.hold_until_ms - now_ms)
            verdict.policy = Policy.FALLBACK
            copy_verdict(verdict, term.dropped_for)
            any_fell = True
    return any_fell


@kernel
def reject_if_asked(device: Device) -> None:
    """The last setpoint takes the request's place, and is then checked like any other."""
    demand, output = device.demand, device.output
    output.verdict.plan = output.plan
    if output.verdict.rule != Rule.NONE and output.plan != NONE and demand.policy != Policy.CORRECT:
        output.verdict.policy, demand.pooled = demand.policy, False
        if demand.commands_p:
            demand.p_kw = output.p_kw
        if demand.commands_q:
            demand.q_kvar = output.q_kvar
