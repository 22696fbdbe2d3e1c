"""Judging one operation, from top to bottom. The first rule that it breaks is the one named."""

import math

from edge.control.kernel import NONE, kernel
from edge.control.switching.image import Interlock, Kind, Part, Position, Switchgear
from edge.control.switching.prevention import topology_allows
from edge.control.switching.refusing import fresh_value, refuse, refuse_value


@kernel
def judge_operation(gear: Switchgear, now_s: float) -> None:
    operation = gear.operations[0]
    operation.interlock, operation.element = Interlock.NONE, NONE
    operation.limit = operation.value = math.nan
    for part in gear.parts:
        position = fresh_value(part.position, now_s)
        part.is_open, part.is_closed = position == Position.OPEN.value, position == Position.CLOSED.value
    part = gear.parts[operation.part]
    operation.cleared = (
        _is_ours_to_move(gear, part, now_s)
        and topology_allows(gear)
        and _shows_no_voltage(gear, part, now_s)
        and _meets_needs(gear, now_s)
        and _has_operations_left(gear, part)
        and _has_rested(gear, part, now_s)
    )


@kernel
def _is_ours_to_move(gear: Switchgear, part: Part, now_s: float) -> bool:
    operation = gear.operations[0]
    if part.tagged:
        return refuse(gear, Interlock.TAGGED, operation.part)
    if not (part.is_open or part.is_closed):
        return refuse(gear, Interlock.UNKNOWN_POSITION, operation.part)
    if fresh_value(part.local, now_s) != 0:  # also if it does not say
        return refuse(gear, Interlock.LOCAL_MODE, operation.part)
    if part.is_closed == operation.closes:
        return refuse(gear, Interlock.ALREADY_THERE, operation.part)
    return True


@kernel
def _shows_no_voltage(gear: Switchgear, part: Part, now_s: float) -> bool:
    operation = gear.operations[0]
    if part.kind != Kind.EARTHING_SWITCH or not operation.closes:
        return True
    voltage_v = fresh_value(part.voltage_v, now_s)
    if math.isnan(voltage_v):
        return refuse(gear, Interlock.NO_VOLTAGE_READING, operation.part)
    if abs(voltage_v) >= part.dead_below_v:
        return refuse_value(gear, Interlock.VOLTAGE_PRESENT, operation.part, part.dead_below_v, voltage_v)
    return True


@kernel
def _meets_needs(gear: Switchgear, now_s: float) -> bool:
    operation = gear.operations[0]
    for index, need in enumerate(gear.needs):
        if need.part == operation.part and (need.to_close if operation.closes else need.to_open):
            value = fresh_value(need.reading, now_s)
            if not need.low <= value <= need.high:
                limit = need.high if value > need.high or need.low == -math.inf else need.low
                return refuse_value(gear, Interlock.SITE_CONDITION, index, limit, value)
    return True


@kernel
def _has_operations_left(gear: Switchgear, part: Part) -> bool:
    operation = gear.operations[0]
    if operation.operations_left < 1:
        return refuse(gear, Interlock.PERMIT_OPERATIONS, operation.part)
    count = part.operations_today + 1.0
    if count > part.max_operations_per_day:
        return refuse_value(gear, Interlock.OPERATIONS, operation.part, part.max_operations_per_day, count)
    return True


@kernel
def _has_rested(gear: Switchgear, part: Part, now_s: float) -> bool:
    operation, rested_s = gear.operations[0], now_s - part.changed_s
    if part.is_closed and rested_s < part.min_on_s:
        return refuse_value(gear, Interlock.MIN_ON_TIME, operation.part, part.min_on_s, rested_s)
    if part.is_open and rested_s < part.min_off_s:
        return refuse_value(gear, Interlock.MIN_OFF_TIME, operation.part, part.min_off_s, rested_s)
    if rested_s < part.min_interval_s:
        return refuse_value(gear, Interlock.MIN_INTERVAL, operation.part, part.min_interval_s, rested_s)
    return True
