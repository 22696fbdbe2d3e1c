"""The last resort: all that pushes the wrong way goes toward zero by one share, the least that will do."""

from edge.control.image import Device, Rule
from edge.control.kernel import NONE, clip, kernel
from edge.control.lanes import total
from edge.control.levels import fix_level
from edge.control.nearest import Variable
from edge.control.network.image import Limit, Net
from edge.control.network.levers import try_answer
from edge.control.network.trial import solve_range, weigh
from edge.control.records import Table
from edge.control.stages import level_at_or_above
from edge.control.verdicts import rule_on

_HALVINGS = 6


@kernel
def retreat(devices: Table[Device], variables: Table[Variable], net: Net, rule: int) -> bool:
    """For NO_FLOW, until the flow converges; else until it passes. Returns whether it got there."""
    side = net.trial.collapse_side if rule == Rule.NO_FLOW else _side_of_worst(net)
    for variable in variables:
        variable.goal = variable.at
    enough, too_little, reached = 1.0, 0.0, False
    for attempt in range(_HALVINGS + 2):  # the whole way first, and the share that was found last
        share = enough if attempt in (0, _HALVINGS + 1) else (enough + too_little) / 2
        _step_back(devices, variables, side, share)
        try_answer(variables, net)
        reached = solve_range(net, net.trial) and (weigh(net) or rule == Rule.NO_FLOW)
        if attempt == 0 and not reached:
            break
        enough, too_little = (share, too_little) if reached else (enough, share)
    for index, device in enumerate(devices):
        if device.spec.level_count and variables[index].at != variables[index].goal:
            fix_level(device, variables[index], variables[index].at)
            device.staging.forced = True
    rule_on(net.shortfall, rule, 0.0, enough)
    return reached


@kernel
def _side_of_worst(net: Net) -> float:
    """Current comes before voltage."""
    worst, side = 0.0, 1.0
    for index, station in enumerate(net.stations[: net.topology.junction_count]):
        for limit in range(len(station.excess)):
            excess = station.excess[limit]
            if (
                excess > 0
                and net.junctions[index].parent != NONE
                and excess + (limit == Limit.CURRENT) > worst
            ):
                worst = excess + (limit == Limit.CURRENT)
                exports = total(net.trial.junctions[index].amps_re + station.misplaced_pu) < 0
                side = 1.0 if (exports if limit == Limit.CURRENT else limit == Limit.HIGH_VOLTAGE) else -1.0
    return side


@kernel
def _step_back(devices: Table[Device], variables: Table[Variable], side: float, share: float) -> None:
    for index, variable in enumerate(variables):
        way = clip(0.0, variable.path[0], variable.path[5]) - variable.goal
        if side * way < 0:
            variable.at = variable.goal + share * way
            if index < len(devices):
                variable.at = level_at_or_above(devices[index], variable.at)
