"""Blaming a broken network limit on the requests that push against it, for `on_violation` to act on."""

from edge.control.image import Device, Kind, Policy, Rule
from edge.control.kernel import clip, kernel
from edge.control.network.image import Lever, Net
from edge.control.network.rows import find_rows, rule_on_collapse, rule_on_limit
from edge.control.network.trial import solve_pair, weigh
from edge.control.policy import settled_kw
from edge.control.records import Table


@kernel
def judge_on_network(devices: Table[Device], net: Net) -> None:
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
    if not solve_pair(net, net.trial):
        for lever in levers:
            if _pushes(devices[lever.owner], lever, net.trial.collapse_side):
                rule_on_collapse(devices[lever.owner].output.verdict)
    elif not weigh(net):
        find_rows(net)
        for at, row in enumerate(net.rows[: net.row_count]):
            for index, lever in enumerate(levers):
                device = devices[lever.owner]
                if row.excess > 0 and _pushes(device, lever, net.gains[at, index]):
                    rule_on_limit(device.output.verdict, net, row.limit, row.junction, row.excess)
            row.up_to_date = False  # the requests may be far from where the correction will look


@kernel
def _pushes(device: Device, lever: Lever, gain: float) -> bool:
    demand = device.demand
    if device.output.verdict.rule != Rule.NONE or demand.policy == Policy.CORRECT or demand.pooled:
        return False
    if lever.reactive:
        return demand.commands_q and gain * demand.q_kvar > 0
    idle_kw = device.spec.free_kw if device.spec.kind == Kind.LOAD else 0.0
    return demand.commands_p and gain * (demand.p_kw - idle_kw) > 0
