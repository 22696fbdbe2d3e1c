"""The control path, from top to bottom. A site with no network has no `nets`, and Numba drops those parts."""

import math

from edge.control.bounds import bound_by_device, bound_by_permit
from edge.control.caches import LINE_BYTES, prefetch_code
from edge.control.correction import correct, reactive_kvar
from edge.control.energy import book_energy
from edge.control.frequency import watch_frequency
from edge.control.headroom import hand_out_headroom, take_setpoint
from edge.control.image import Cause, Cycle, Day, Device, Node, Plan, Policy, Term
from edge.control.kernel import NONE, kernel
from edge.control.ladder import choose, follow_curve, look_up_steps
from edge.control.nearest import Variable
from edge.control.network.afterwards import judge_afterwards
from edge.control.network.blame import judge_on_network
from edge.control.network.image import Net
from edge.control.network.layout import follow_switches
from edge.control.network.levers import put_out_reactive
from edge.control.network.metering import tie_to_meters
from edge.control.network.relief import correct_on_network
from edge.control.observe import observe
from edge.control.policy import fall_back, judge_band, judge_together, reject_if_asked
from edge.control.records import Floats, Table
from edge.control.stages import note_stage
from edge.control.switching.image import Switchgear
from edge.control.switching.interlocks import judge_operation
from edge.control.totals import hold_total
from edge.control.tracking import track

_CODE_BYTES = 120_000  # about the size of all that `step` calls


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
    nets: Table[Net] | None = None,
    gear: Switchgear | None = None,
) -> None:
    """`variables` has one for each device, and with a network one more for each reactive power."""
    if nets is not None and nets[0].binding:  # correction runs through most of the code, and only once
        for offset in range(0, _CODE_BYTES, LINE_BYTES):
            prefetch_code(offset)
    cycle, active = cycles[0], variables[: len(devices)]
    cycle.elapsed_s = cycle.period_s if math.isnan(cycle.previous_s) else cycle.now_s - cycle.previous_s
    cycle.previous_s, cycle.hindrance = cycle.now_s, Cause.NONE
    if cycle.nominal_hz:
        watch_frequency(cycle)
    if nets is not None:
        follow_switches(cycle, devices, nets[0])
    observe(cycle, devices, nodes)
    if nets is not None:
        tie_to_meters(cycle, devices, nets[0])
        if gear is not None and gear.operations[0].asked:
            judge_operation(gear, cycle.now_s)
            if gear.operations[0].cleared and gear.operations[0].switch != NONE:
                judge_afterwards(cycle, devices, nodes[len(nodes) - 1], nets[0], gear.operations[0])

    look_up_steps(plans, values, cycle.now_ms)
    for _ in range(len(plans) * len(devices) + 1):  # each further round follows a plan that fell
        if not _take_requests(cycle, devices, nodes, plans, terms, days, values):
            break
        if nets is not None:
            judge_on_network(devices, nets[0])
        judge_together(cycle, devices, nodes, plans)
        if not fall_back(devices, plans, terms, cycle.now_ms):
            break
    for device in devices:
        reject_if_asked(device)
        follow_curve(device, cycle.now_s)
    for rank in range(len(plans) - 1, -1, -1):
        if plans[rank].has_band:
            track(cycle, plans[rank], rank, devices, nodes, active, nets)
    for rank, plan in enumerate(plans):
        if plan.total_holder == rank:
            hold_total(cycle, devices, plans, rank, active)

    if nets is None:
        correct(cycle, devices, nodes, variables)
    else:
        correct_on_network(cycle, devices, nodes, variables, nets[0])
    hand_out_headroom(cycle, devices, nodes, variables, nets)
    for index, device in enumerate(devices):
        _put_out(cycle, device, variables[index])
        book_energy(cycle, device, index, plans, terms, days)
    if nets is not None:
        put_out_reactive(devices, variables, nets[0])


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
