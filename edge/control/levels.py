"""The nearest point where some loads can only be shed in whole stages."""

import math

from edge.control.belief import counted
from edge.control.image import Cycle, Device, Node, Policy
from edge.control.kernel import NONE, ROUNDING_KW, clip, kernel
from edge.control.nearest import Variable, find_nearest, pin
from edge.control.records import Table
from edge.control.stages import level_at_or_above, level_at_or_below, must_dwell
from edge.control.verdicts import rule_on_node


@kernel
def find_nearest_levels(
    cycle: Cycle, devices: Table[Device], nodes: Table[Node], variables: Table[Variable]
) -> None:
    """Staged loads are rounded outward one at a time, so that few are interrupted."""
    for node in nodes:
        node.asked_kw = math.nan  # summed only if a verdict needs it
    for _ in range(2 * len(devices) + 1):
        find_nearest(variables, nodes)
        if not cycle.any_staged:
            return
        chosen = most_shifted_stage(devices, variables, by_groups=True)
        if chosen != NONE:
            blame_group(devices[chosen], variables[chosen], nodes, variables)
            round_outward(devices[chosen], variables[chosen])
        elif not _hold_back_releases(devices, variables, cycle.now_s):
            return


@kernel
def most_shifted_stage(devices: Table[Device], variables: Table[Variable], by_groups: bool) -> int:
    chosen, largest_kw = NONE, ROUNDING_KW
    for index, device in enumerate(devices):
        variable = variables[index]
        if device.spec.level_count and (variable.moved_by != NONE or not by_groups):
            shift_kw = abs(variable.at - counted(device.belief, device.demand.base_kw))
            if shift_kw > largest_kw and variable.path[0] < variable.path[5]:
                chosen, largest_kw = index, shift_kw
    return chosen


@kernel
def round_outward(device: Device, variable: Variable) -> None:
    if variable.at < counted(device.belief, device.demand.base_kw):
        fix_level(device, variable, level_at_or_below(device, variable.at))
    else:
        fix_level(device, variable, level_at_or_above(device, variable.at))
        device.staging.forced = True


@kernel
def blame_group(device: Device, variable: Variable, nodes: Table[Node], variables: Table[Variable]) -> None:
    node = nodes[variable.moved_by]
    side = 1.0 if variable.at < variable.rest else -1.0
    if math.isnan(node.asked_kw):
        # What was asked for, not the stride that the ramps allow toward it; unless the ramps are at fault.
        asked_kw = ramped_kw = 0.0
        for member in variables[node.first : node.end]:
            asked_kw += clip(member.want, member.path[1], member.path[4])
            ramped_kw += member.rest
        node.asked_kw = side * max(side * asked_kw, side * ramped_kw)
    if device.output.verdict.policy == Policy.CORRECT:  # a rejection keeps the verdict that led to it
        rule_on_node(device.output.verdict, node, variable.moved_by, side, node.asked_kw)


@kernel
def fit_range_to_levels(device: Device) -> None:
    """Where the range holds no stage, the load is shed less than asked, never more than permitted."""
    demand = device.demand
    demand.high_kw = level_at_or_below(device, demand.high_kw)
    demand.low_kw = min(level_at_or_above(device, demand.low_kw), demand.high_kw)


@kernel
def _hold_back_releases(devices: Table[Device], variables: Table[Variable], now_s: float) -> bool:
    any_held = False
    for index, device in enumerate(devices):
        demand, last_kw = device.demand, device.output.p_kw
        is_release = device.spec.level_count > 0 and demand.base_kw < last_kw <= demand.sheds_to_kw
        if is_release and must_dwell(device, now_s):
            fix_level(device, variables[index], last_kw)
            device.staging.forced = any_held = True
    return any_held


@kernel
def fix_level(device: Device, variable: Variable, level_kw: float) -> None:
    device.demand.base_kw = device.demand.least_kw = device.demand.most_kw = level_kw
    pin(variable, counted(device.belief, level_kw))
