"""A refused operation, as a value for the journal and for people."""

import math
from typing import NamedTuple

from edge.control.image import Rule
from edge.control.outcome import Finding
from edge.control.switching.image import Interlock, Position, Switchgear
from edge.site.switchgear import Condition

_MAX_LISTED_BUSES = 8
_REPORTED: dict[float, str] = {Position.BETWEEN: "between positions", Position.FAULTY: "faulty"}
_SENTENCES = {
    Interlock.TAGGED: "{element} is tagged out",
    Interlock.LOCAL_MODE: "{element} is in local mode, or does not say that it is not",
    Interlock.ALREADY_THERE: "{element} is {position} already",
    Interlock.CLOSING_ONTO_EARTH: "{element} is closed, and no open disconnector stands between",
    Interlock.BAY_UNLOCKED: "{element} is unlocked, so its bay must stay dead and earthed",
    Interlock.UNDER_LOAD: "{element} would make or break current: it has no bridge, and no bare stub",
    Interlock.LIVE: "{element} is connected, so it may be live",
    Interlock.NOT_ISOLATED: "no open disconnector isolates it from {element}",
    Interlock.NOT_EARTHED: "the bus {element} is not earthed",
    Interlock.NO_VOLTAGE_READING: "{element} has no fresh reading from a voltage_meter",
    Interlock.VOLTAGE_PRESENT: "its meter shows {value:g} V, and dead is below {limit:g} V",
    Interlock.PERMIT_OPERATIONS: "the permit allows no further operation of {element}",
    Interlock.OPERATIONS: "it would be operation {value:g} of {element} today, and {limit:g} are allowed",
    Interlock.MIN_ON_TIME: "{element} has been closed for {value:.1f} s of the {limit:g} s that it must be",
    Interlock.MIN_OFF_TIME: "{element} has been open for {value:.1f} s of the {limit:g} s that it must be",
    Interlock.MIN_INTERVAL: "{element} moved {value:.1f} s ago, and must rest for {limit:g} s",
}


class Names(NamedTuple):
    """What the rows of the tables stand for."""

    devices: list[str]
    buses: list[str]
    needs: list[Condition]
    supplies: dict[str, str]  # by bus: something that feeds it


class Block(NamedTuple):
    rule: Interlock
    element: str
    detail: str
    limit: float = math.nan
    value: float = math.nan


def explain(gear: Switchgear, names: Names) -> Block:
    operation = gear.operations[0]
    rule, index = Interlock(operation.interlock), int(operation.element)
    limit, value = float(operation.limit), float(operation.value)
    match rule:
        case Interlock.NONE:
            raise RuntimeError("No step has judged this operation.")
        case Interlock.WRONG_SWITCH:
            return Block(rule, names.buses[index], _wrong_switch(gear, names, index))
        case Interlock.SITE_CONDITION:
            need = names.needs[index]
            return Block(rule, need.device, _unmet(need, limit, value), limit, value)
        case Interlock.UNKNOWN_POSITION:
            state = _REPORTED.get(gear.parts[index].position.value, "without a fresh, valid position")
            return Block(rule, names.devices[index], f"{names.devices[index]} is {state}")
        case Interlock.LIVE | Interlock.NOT_ISOLATED:
            element = names.supplies[names.buses[index]]
        case Interlock.NOT_EARTHED:
            element = names.buses[index]
        case _:
            element = names.devices[index]
    position = "closed" if operation.closes else "open"
    detail = _SENTENCES[rule].format(element=element, position=position, limit=limit, value=value)
    return Block(rule, element, detail, limit, value)


def explain_flow(finding: Finding, target: str, is_unended_tie: bool) -> str:
    """`is_unended_tie`: the target is a listed tie, but its sequence gives it no leave to close a loop."""
    if finding.rule == Rule.LOOP and is_unended_tie:
        in_time = "within max_loop_s, under a live permit, and before another switch closes"
        return f"{target} would close a loop, and no later step opens it in time: {in_time}"
    return f"afterwards, {finding}"


def _wrong_switch(gear: Switchgear, names: Names, index: int) -> str:
    to_name = gear.buses["loses_supply"] & ~gear.buses["is_line_end"]
    lost = [name for name, loses in zip(names.buses, to_name, strict=True) if loses]
    listed = ", ".join(lost[:_MAX_LISTED_BUSES]) or "no bus"
    if len(lost) > _MAX_LISTED_BUSES:
        listed += f" and {len(lost) - _MAX_LISTED_BUSES} more"
    claim = "names" if gear.buses[index].named else "does not name"
    return f"it would de-energise {listed}, and the step {claim} {names.buses[index]}"


def _unmet(need: Condition, limit: float, value: float) -> str:
    if need.position:
        return f"the site needs {need.device} to be {need.position}"
    bound = f"{'at least' if limit == need.min and not value > limit else 'at most'} {limit:g}"
    found = "has no fresh value" if math.isnan(value) else f"is {value:g}"
    return f"the site needs {need.point} of {need.device} to be {bound}, and it {found}"
