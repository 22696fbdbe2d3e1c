"""How often a setpoint may change, how long a device stays on and off, and how many may move at once."""

import math

from edge.control.energy import end_of_day_ms
from edge.control.image import Cycle, Device, Mode, Rule
from edge.control.kernel import ROUNDING_KW, between, clip, kernel
from edge.control.nearest import Variable
from edge.control.records import Table
from edge.control.restraints import OVER_SITE_LIMITS, WITHIN_PERMIT, must_get_safe, restrain


@kernel
def _side_of_off(device: Device, power_kw: float) -> float:
    away_kw = power_kw - device.restraint.off_kw
    return math.copysign(1.0, away_kw) if abs(away_kw) > ROUNDING_KW else 0.0


@kernel
def note_switching(cycle: Cycle, device: Device) -> None:
    """An operation starts a battery, or switches off PV or a load: it ends the free state."""
    restraint, side = device.restraint, _side_of_off(device, device.output.p_kw)
    if cycle.clock_trusted and cycle.now_ms >= restraint.day_until_ms:
        restraint.day_until_ms, restraint.operations = end_of_day_ms(cycle.now_ms), 0
    if side != restraint.on_side:  # also at a start, since nobody knows how long it has been so
        is_operation = side != _side_of_off(device, device.spec.free_kw) and not math.isnan(restraint.on_side)
        restraint.operations += is_operation
        restraint.on_side, restraint.switched_s = side, cycle.now_s - cycle.elapsed_s


@kernel
def _keep_on_or_off(device: Device, variable: Variable, box: int, finding: tuple[int, float, float]) -> None:
    restraint, last_kw = device.restraint, device.output.p_kw
    side = restraint.on_side
    edge_kw = between(restraint.off_kw + side * restraint.least_on_kw, restraint.off_kw, last_kw)
    restrain(
        device, variable, -math.inf if side < 0 else edge_kw, math.inf if side > 0 else edge_kw, box, finding
    )


@kernel
def hold_for_intervals(cycle: Cycle, device: Device, variable: Variable) -> None:
    restraint, last_kw = device.restraint, device.output.p_kw
    if must_get_safe(device):
        return
    since_s = cycle.now_s - device.changed_s
    if since_s < restraint.min_interval_s:
        finding = Rule.MIN_INTERVAL, restraint.min_interval_s, since_s
        restrain(device, variable, last_kw, last_kw, WITHIN_PERMIT, finding)
    if restraint.operations >= restraint.max_operations:
        finding = Rule.OPERATIONS, restraint.max_operations, restraint.operations + 1.0
        if restraint.on_side == _side_of_off(device, device.spec.free_kw):
            _keep_on_or_off(device, variable, WITHIN_PERMIT, finding)
        elif restraint.on_side:  # a battery may stop, but not turn round
            low_kw, high_kw = (0.0, math.inf) if restraint.on_side > 0 else (-math.inf, 0.0)
            restrain(device, variable, low_kw, high_kw, WITHIN_PERMIT, finding)


@kernel
def hold_for_switch(device: Device, variable: Variable) -> None:
    """The step was checked at these setpoints, and others could be tried only on the network as it was."""
    if not must_get_safe(device):
        last_kw = device.output.p_kw
        restrain(device, variable, last_kw, last_kw, WITHIN_PERMIT, (Rule.SWITCHING, 0.0, 0.0))
        variable.q_low = variable.q_high = clip(device.output.q_kvar, variable.q_low, variable.q_high)


@kernel
def hold_on_or_off(cycle: Cycle, device: Device, variable: Variable) -> None:
    restraint = device.restraint
    least_s, since_s = (
        restraint.min_on_s if restraint.on_side else restraint.min_off_s,
        cycle.now_s - restraint.switched_s,
    )
    if since_s < least_s and device.output.mode != Mode.STOP:
        rule = Rule.MIN_ON_TIME if restraint.on_side else Rule.MIN_OFF_TIME
        _keep_on_or_off(device, variable, OVER_SITE_LIMITS, (rule, least_s, since_s))
    elif restraint.min_off_s and restraint.on_side and device.output.mode != Mode.STOP:
        # A battery that turns round is off in between.
        low_kw = restraint.off_kw if restraint.on_side > 0 else -math.inf
        high_kw = restraint.off_kw if restraint.on_side < 0 else math.inf
        restrain(
            device, variable, low_kw, high_kw, OVER_SITE_LIMITS, (Rule.MIN_OFF_TIME, restraint.min_off_s, 0.0)
        )


@kernel
def _is_moving(cycle: Cycle, device: Device) -> bool:
    return cycle.now_s - device.changed_s <= device.belief.setpoints.span_s


@kernel
def take_turns(cycle: Cycle, devices: Table[Device], variables: Table[Variable]) -> None:
    """A device moves until it has settled. One that never comes to rest gives up its turn if others wait."""
    moving = 0
    for device in devices:
        moving += _is_moving(cycle, device)
    anyone_waited, cycle.anyone_waits, first = cycle.anyone_waits, False, cycle.next_mover
    for offset in range(len(devices)):
        index = (first + offset) % len(devices)
        device, last_kw = devices[index], devices[index].output.p_kw
        if must_get_safe(device):
            continue
        if _is_moving(cycle, device):
            if not anyone_waited or cycle.now_s < device.restraint.turn_ends_s:
                continue
        elif abs(device.demand.base_kw - last_kw) > ROUNDING_KW:
            if moving < cycle.max_moving:
                moving, cycle.next_mover = moving + 1, index + 1
                device.restraint.turn_ends_s = cycle.now_s + device.restraint.longest_turn_s
                continue
            cycle.anyone_waits = True
        finding = Rule.MOVING, float(cycle.max_moving), moving + 1.0
        restrain(device, variables[index], last_kw, last_kw, WITHIN_PERMIT, finding)
