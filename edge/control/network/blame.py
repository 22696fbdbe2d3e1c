"""Which limit of the network a request has broken, or a correction was made for."""

from edge.control.correction import outrun_ramp
from edge.control.image import Device, Kind, Policy, Rule
from edge.control.kernel import NONE, ROUNDING_KW, clip, inlined_kernel, kernel
from edge.control.nearest import Variable
from edge.control.network.gains import block_count, gain, rows_of, zeros
from edge.control.network.image import BASE_KVA, Lever, Limit, Net, Row
from edge.control.network.rows import find_rows, forget_gains, rule_on_collapse, rule_on_limit
from edge.control.network.trial import solve_range, weigh
from edge.control.policy import settled_kw
from edge.control.records import Table
from edge.control.verdicts import copy_finding

_LEAST_SHARE_AT_FAULT = 0.05  # of the best device's effect on a voltage, or of a current's own power


@kernel
def judge_on_network(devices: Table[Device], net: Net) -> None:
    """Blames the requests that push against a broken limit, for `on_violation` to act on."""
    if not net.modelled:
        return
    levers = net.levers[: net.lever_count]
    for lever in levers:
        device = devices[lever.owner]
        demand = device.demand
        if lever.reactive:
            lever.low = lever.high = clip(demand.q_kvar, demand.low_kvar, demand.high_kvar)
        elif demand.pooled:  # it gives way
            lever.low = lever.high = clip(0.0, demand.low_kw, demand.high_kw)
        else:
            lever.low, lever.high = (
                settled_kw(device, -1.0) - lever.under,
                settled_kw(device, 1.0) + lever.over,
            )
    if not solve_range(net, net.trial):
        for lever in levers:
            if _pushes(devices[lever.owner], lever, net.trial.collapse_side):
                rule_on_collapse(devices[lever.owner].output.verdict)
    elif not weigh(net):
        find_rows(net)
        for at, row in enumerate(net.rows[: net.row_count]):
            least_gain = _least_gain_at_fault(net, row)
            for index, lever in enumerate(levers):
                device, effect = devices[lever.owner], gain(net, at, index)
                if row.excess > 0 and abs(effect) > least_gain and _pushes(device, lever, effect):
                    rule_on_limit(device.output.verdict, net, row.limit, row.junction, row.excess)
        forget_gains(net)  # the requests may be far from where the correction will look


@inlined_kernel
def _least_gain_at_fault(net: Net, row: Row) -> float:
    """Through the voltage, every device has a little effect on every limit."""
    if row.limit != Limit.CURRENT or row.scale == 0:
        return _LEAST_SHARE_AT_FAULT
    return _LEAST_SHARE_AT_FAULT * net.stations[row.junction].per_rating / (BASE_KVA * row.scale)


@kernel
def _pushes(device: Device, lever: Lever, effect: float) -> bool:
    demand = device.demand
    if device.output.verdict.rule != Rule.NONE or demand.policy == Policy.CORRECT or demand.pooled:
        return False
    if lever.reactive:
        return demand.commands_q and effect * demand.q_kvar > 0
    idle_kw = device.spec.free_kw if device.spec.kind == Kind.LOAD else 0.0
    return demand.commands_p and effect * (demand.p_kw - idle_kw) > 0


@kernel
def blame_rows(devices: Table[Device], variables: Table[Variable], net: Net) -> None:
    """After a correction: names the row behind each move that no group had more to do with."""
    levers, retreated = net.levers[: net.lever_count], net.shortfall.rule != Rule.NONE
    net.any_unmet |= retreated
    for lever in levers:
        lever.push, lever.pushed_by = 0.0, NONE
    for block in range(block_count(net)):
        gains, asked = net.blocks[block].gains, zeros()
        for index, lever in enumerate(levers):
            asked += gains[index].rows * (lever.asked - lever.last_at)
        for at in rows_of(net, block):
            _word_row(net, net.rows[at], asked[at & 3])
            net.binding |= net.rows[at].was_priced
    for at, row in enumerate(net.rows[: net.row_count]):
        for index in range(len(levers) if row.was_priced or not net.binding or retreated else 0):
            push = -levers[index].last_side * gain(net, at, index) * (row.price + ROUNDING_KW)
            if push > levers[index].push:
                levers[index].push, levers[index].pushed_by = push, at

    for index, lever in enumerate(levers):
        by_group = lever.moved_by != NONE and lever.push < net.grip / 2 and not retreated
        if by_group or not lever.last_side:
            continue
        net.binding, variables[index].moved_by = True, NONE
        verdict = devices[lever.owner].output.verdict
        if not lever.reactive:
            outrun_ramp(devices[index], variables[index])
        if verdict.policy != Policy.CORRECT:  # a rejection keeps the verdict that led to it
            continue
        if lever.pushed_by != NONE:
            copy_finding(net.rows[lever.pushed_by].verdict, verdict)
        elif retreated:
            copy_finding(net.shortfall, verdict)


@kernel
def _word_row(net: Net, row: Row, asked: float) -> None:
    excess = net.stations[row.junction].excess[row.limit]
    rule_on_limit(row.verdict, net, row.limit, row.junction, excess + row.scale * max(asked, 0.0))
    if excess > 0 and net.trial.converged:
        rule_on_limit(row.verdict_now, net, row.limit, row.junction, excess)
        net.any_unmet = True
