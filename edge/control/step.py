"""The control path, from top to bottom."""

import math

from edge.control.bounds import bound_by_device, bound_by_permit
from edge.control.correction import correct, reactive_kvar
from edge.control.energy import book_energy
from edge.control.headroom import hand_out_headroom, take_setpoint
from edge.control.image import Cycle, Day, Device, Node, Plan, Policy, Term
from edge.control.kernel import NONE, kernel
from edge.control.ladder import choose, follow_curve, look_up_steps
from edge.control.nearest import Variable
from edge.control.observe import observe
from edge.control.policy import fall_back, judge_band, judge_together, reject_if_asked
from edge.control.records import Floats, Table
from edge.control.stages import note_stage
from edge.control.totals import hold_total
from edge.control.tracking import track


@kernel
def step(
    cycles: Table[Cycle],
    devices: Table[Device],
    nodes: Table[Node],
    variables: Table[Variable],
    plans: Table[Plan],
    terms: Table[Term],
    days: Table[Day],
    values: Floats,
) -> None:
    cycle = cycles[0]
    cycle.elapsed_s = cycle.period_s if math.isnan(cycle.previous_s) else cycle.now_s - cycle.previous_s
    cycle.previous_s = cycle.now_s
    observe(cycle, devices, nodes)

    look_up_steps(plans, values, cycle.now_ms)
    for _ in range(len(plans) * len(devices) + 1):  # each further round follows a plan that fell
        if not _take_requests(cycle, devices, nodes, plans, terms, days, values):
            break
        judge_together(cycle, devices, nodes, plans)
        if not fall_back(devices, plans, terms, cycle.now_ms):
            break
    for device in devices:
        reject_if_asked(device)
        follow_curve(device, cycle.now_s)
    for rank in range(len(plans) - 1, -1, -1):
        if plans[rank].has_band:
            track(cycle, plans[rank], rank, devices, nodes, variables)
    for rank, plan in enumerate(plans):
        if plan.total_holder == rank:
            hold_total(cycle, devices, plans, rank, variables)

    correct(cycle, devices, nodes, variables)
    hand_out_headroom(cycle, devices, nodes, variables)
    for index, device in enumerate(devices):
        _put_out(cycle, device, variables[index])
        book_energy(cycle, device, index, plans, terms, days)


@kernel
def _take_requests(
    cycle: Cycle,
    devices: Table[Device],
    nodes: Table[Node],
    plans: Table[Plan],
    terms: Table[Term],
    days: Table[Day],
    values: Floats,
) -> bool:
    """Returns whether any is under another policy than `correct`."""
    any_strict = False
    for index, device in enumerate(devices):
        choose(cycle, device, index, plans, terms, days, values)
        bound_by_device(device)
        if device.output.plan != NONE:
            plan = plans[device.output.plan]
            bound_by_permit(device, terms[plan.first_term + index])
            if device.demand.pooled:
                judge_band(device, plan, nodes[len(nodes) - 1], len(nodes) - 1)
            any_strict |= plan.policy != Policy.CORRECT
    return any_strict


@kernel
def _put_out(cycle: Cycle, device: Device, variable: Variable) -> None:
    p_kw, now_s = take_setpoint(cycle, device, variable), cycle.now_s
    if device.spec.level_count:
        note_stage(device, p_kw, now_s)
    if p_kw != device.output.p_kw:
        device.output.p_kw, device.changed_s = p_kw, now_s
    if device.spec.max_kva < math.inf:
        device.output.q_kvar = reactive_kvar(variable, p_kw)
