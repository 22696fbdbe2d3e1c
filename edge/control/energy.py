"""The energy caps of permits and envelopes."""

import math

from edge.control.image import Cycle, Day, Device, Kind, Plan, Policy, Rule, Term
from edge.control.kernel import NONE, clip, kernel
from edge.control.records import Table
from edge.control.verdicts import rule_on

_DAY_MS = 86_400_000
_HOURS_PER_S = 1 / 3600
_SHADE_OF_CAP = 0.8
_SHADE_OF_RATING = 0.02


@kernel
def end_of_day_ms(now_ms: int) -> int:
    return (now_ms // _DAY_MS + 1) * _DAY_MS


@kernel
def has_energy_left(plan: Plan, term: Term, days: Table[Day], index: int, now_ms: int) -> bool:
    """If not, leaves the verdict in the term."""
    cap_kwh, used_kwh = term.cap_kwh, term.used_kwh
    if used_kwh < cap_kwh and plan.first_day != NONE:
        day = days[plan.first_day + index]
        if now_ms >= day.until_ms:
            day.until_ms, day.used_kwh = end_of_day_ms(now_ms), 0.0
        cap_kwh, used_kwh = day.cap_kwh, day.used_kwh
    if used_kwh < cap_kwh:
        return True
    rule_on(term.dropped_for, Rule.ENERGY_CAP, cap_kwh, used_kwh)
    term.dropped_for.policy = Policy.FALLBACK
    return False


@kernel
def book_energy(
    cycle: Cycle, device: Device, index: int, plans: Table[Plan], terms: Table[Term], days: Table[Day]
) -> None:
    if device.output.plan != NONE:
        plan, booked_s = plans[device.output.plan], cycle.elapsed_s
        if device.unbooked_s:
            # A device runs on while the daemon is down, so the gap is booked at the power found after it.
            booked_s += min(device.unbooked_s, (cycle.now_ms - plan.start_ms) / 1000)
        energy_kwh = _spending_kw(device) * booked_s * _HOURS_PER_S
        terms[plan.first_term + index].used_kwh += energy_kwh
        if plan.first_day != NONE:
            days[plan.first_day + index].used_kwh += energy_kwh
    if device.power.usable:
        device.unbooked_s = 0.0


@kernel
def _spending_kw(device: Device) -> float:
    """A battery's throughput, or what the plan's cap keeps PV from giving or a load from drawing."""
    demand, rating_kw, given_kw = device.demand, device.spec.rating_kw, abs(device.power.value)
    if device.spec.kind == Kind.BATTERY:
        return given_kw
    if not demand.commands_p:
        return 0.0
    cap_kw = abs(clip(demand.p_kw, demand.low_kw, demand.high_kw))
    available_kw = min(abs(device.reading.available_kw), rating_kw)
    if math.isnan(device.reading.available_kw):
        # A capped device hides what it could do, and a load may be off just because of its cap.
        # Only PV that is far below its cap is known to lose nothing.
        in_shade = given_kw < _SHADE_OF_CAP * cap_kw - _SHADE_OF_RATING * rating_kw
        available_kw = 0.0 if in_shade and device.spec.kind == Kind.PV else rating_kw
    if device.spec.kind == Kind.PV:  # what its live limit keeps from it is not the plan's doing
        available_kw = min(available_kw, demand.hard_high_kw)
    return max(available_kw - max(given_kw, cap_kw), 0.0)
