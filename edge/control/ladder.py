"""Which plan governs each device, and what it follows when none does."""

import math

from edge.control.energy import has_energy_left
from edge.control.image import Cause, Cycle, Day, Device, Kind, Mode, Plan, Policy, Rule, Term
from edge.control.kernel import NONE, between, clip, kernel
from edge.control.records import Floats, Table
from edge.control.verdicts import clear_verdict, copy_verdict

# Any finite number may be signed. Beyond this, more only costs the solver precision.
_LARGEST_REQUEST_RATINGS = 1000.0


@kernel
def look_up_steps(plans: Table[Plan], values: Floats, now_ms: int) -> None:
    for plan in plans:
        plan.row, plan.has_band, plan.is_advised = NONE, False, False
        if max(plan.start_ms, plan.from_ms) <= now_ms < plan.hold_until_ms:
            step = (now_ms - plan.start_ms) // plan.step_ms
            if step < plan.step_count:
                plan.row = plan.first_value + step * plan.column_count
                plan.is_advised = plan.advice.from_ms <= now_ms < plan.advice.until_ms
                _look_up_band(plan, values)


@kernel
def _value(plan: Plan, column: int, values: Floats) -> float:
    return math.nan if column == NONE else float(values[plan.row + column])


@kernel
def _look_up_band(plan: Plan, values: Floats) -> None:
    """A tracked value is a band with no width."""
    low_kw = _value(plan, plan.grid_min_column, values)
    high_kw = _value(plan, plan.grid_max_column, values)
    target_kw = _value(plan, plan.grid_column, values)
    if plan.is_advised:
        low_kw, high_kw = plan.advice.low_kw, plan.advice.high_kw
    plan.has_band = not (math.isnan(low_kw) and math.isnan(high_kw) and math.isnan(target_kw))
    plan.band_high_kw = math.inf if math.isnan(high_kw) else high_kw
    plan.band_low_kw = -math.inf if math.isnan(low_kw) else min(low_kw, plan.band_high_kw)
    if not math.isnan(target_kw):
        plan.band_low_kw = plan.band_high_kw = clip(target_kw, plan.band_low_kw, plan.band_high_kw)


@kernel
def choose(
    cycle: Cycle,
    device: Device,
    index: int,
    plans: Table[Plan],
    terms: Table[Term],
    days: Table[Day],
    values: Floats,
) -> None:
    """Sets the mode, and the demand as it would be once ramps and curves have run out."""
    output, demand = device.output, device.demand
    clear_verdict(output.verdict)
    clear_verdict(output.fallback)
    output.cause = _hindrance(cycle, device)
    output.cause = output.cause or cycle.hindrance
    if output.cause != Cause.NONE:
        _go_without_plan(device)
        return

    for rank, plan in enumerate(plans):
        if plan.row == NONE:
            continue
        term = terms[plan.first_term + index]
        p_kw, q_kvar = _value(plan, term.p_column, values), _value(plan, term.q_column, values)
        has_own = not (math.isnan(p_kw) and math.isnan(q_kvar))
        pooled = plan.has_band and not has_own and not math.isnan(term.min_kw)
        if plan.is_advised:
            pooled = False  # its band is for the advised batteries alone
            if not math.isnan(term.advised_kw):
                p_kw, has_own, pooled = term.advised_kw, True, plan.has_band
        if not (has_own or pooled):
            continue
        if not has_energy_left(plan, term, days, index, cycle.now_ms) or cycle.now_ms < term.dropped_until_ms:
            if output.fallback.rule == Rule.NONE:
                copy_verdict(term.dropped_for, output.fallback)
                output.fallback.plan = rank
            continue
        if pooled and not cycle.meter.usable:
            output.cause = _meter_cause(cycle)
            _go_without_plan(device)
            return
        output.mode = Mode.PLAN if cycle.now_ms < plan.expires_at_ms else Mode.HOLD
        output.plan, demand.policy, demand.pooled = rank, plan.policy, pooled
        _take_values(device, p_kw, q_kvar)
        return
    output.cause = Cause.NO_PLAN
    _go_without_plan(device)


@kernel
def _hindrance(cycle: Cycle, device: Device) -> int:
    if cycle.stopped:
        return Cause.STOPPED
    if not cycle.clock_trusted:
        return Cause.CLOCK_UNTRUSTED
    if device.dead:
        return Cause.DE_ENERGISED
    if device.has_condition:
        if device.condition.asleep:
            return Cause.ASLEEP
        if device.condition.unavailable and device.condition.answers:
            return Cause.UNAVAILABLE
        if not device.condition.signal.usable:
            return Cause.READING_LOST
    if not device.power.usable or (device.spec.kind == Kind.BATTERY and not device.soc.usable):
        return Cause.READING_LOST
    if not cycle.meter.usable and (cycle.needs_meter or (cycle.nominal_hz and cycle.stillness.is_to_blame)):
        return _meter_cause(cycle)
    return Cause.NONE


@kernel
def _meter_cause(cycle: Cycle) -> int:
    return Cause.METER_FROZEN if cycle.stillness.is_to_blame else Cause.METER_LOST


@kernel
def _take_values(device: Device, p_kw: float, q_kvar: float) -> None:
    spec, demand = device.spec, device.demand
    largest = _LARGEST_REQUEST_RATINGS * spec.rating_kw
    demand.commands_p, demand.commands_q = demand.pooled or not math.isnan(p_kw), not math.isnan(q_kvar)
    demand.p_kw = spec.unplanned_kw if math.isnan(p_kw) else clip(p_kw, -largest, largest)
    demand.q_kvar = clip(q_kvar, -largest, largest) if demand.commands_q else 0.0
    if demand.pooled and spec.kind != Kind.BATTERY:
        demand.p_kw = spec.free_kw  # nothing is curtailed until the grid series needs it


@kernel
def _go_without_plan(device: Device) -> None:
    spec, output, demand = device.spec, device.output, device.demand
    output.mode, demand.p_kw = Mode.SAFE, spec.safe_kw
    if output.cause == Cause.STOPPED:
        output.mode = Mode.STOP
    elif output.cause == Cause.NO_PLAN and spec.has_default:
        output.mode, demand.p_kw = Mode.DEFAULT, spec.unplanned_kw
    output.plan, demand.policy, demand.q_kvar = NONE, Policy.CORRECT, 0.0
    demand.commands_p = demand.commands_q = demand.pooled = False


@kernel
def follow_curve(device: Device, now_s: float) -> None:
    """Where no plan gives active power, the demand becomes the present point of the safe curve toward it."""
    curve, demand, output = device.curve, device.demand, device.output
    if demand.commands_p:
        curve.running = False
        return
    if not curve.running or curve.end_kw != demand.p_kw or curve.beside_plan != demand.commands_q:
        curve.running, curve.beside_plan, curve.entered_s = True, demand.commands_q, now_s
        curve.entry_kw, curve.entry_kvar, curve.end_kw = output.p_kw, output.q_kvar, demand.p_kw
        if device.power.fresh:
            # Of the setpoint and the reading, the one nearer the end: a curve never starts by backing away.
            curve.entry_kw = between(device.power.value, output.p_kw, curve.end_kw)
    demand.p_kw = on_curve_kw(device, now_s)
    if not demand.commands_q:
        share = _share(device, now_s - curve.entered_s)
        demand.q_kvar = between(share * curve.entry_kvar, output.q_kvar, 0.0)


@kernel
def on_curve_kw(device: Device, at_s: float) -> float:
    curve = device.curve
    left_kw = _share(device, at_s - curve.entered_s) * (curve.entry_kw - curve.end_kw)
    return between(curve.end_kw + left_kw, device.output.p_kw, curve.end_kw)


@kernel
def _share(device: Device, since_s: float) -> float:
    times_s, shares = device.curve_times_s, device.curve_shares
    for point in range(1, device.spec.curve_length):
        if since_s < times_s[point]:
            progress = (since_s - times_s[point - 1]) / (times_s[point] - times_s[point - 1])
            return float(shares[point - 1] + progress * (shares[point] - shares[point - 1]))
    return 0.0
