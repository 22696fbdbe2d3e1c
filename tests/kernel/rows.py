"""Rows of the kernel's tables. `spec__kind=...` sets `row.spec.kind`; what is not named is zero."""

import math

from edge.control.image import Device, Kind, Mode, Rule
from edge.control.kernel import NONE
from edge.control.records import new_table


def put(record, **fields):
    for path, value in fields.items():
        *route, name = path.split("__")
        place = record
        for part in route:
            place = place[part]
        if isinstance(value, list) and place[name].dtype.names:
            for inner, inner_fields in zip(place[name], value, strict=False):
                put(inner, **inner_fields)
        elif isinstance(value, list):
            place[name][: len(value)] = value
        else:
            place[name] = value
    return record


def table(layout, *rows):
    records = new_table(layout, len(rows))
    for record, fields in zip(records, rows, strict=True):
        put(record, **fields)
    return records


def row(layout, **fields):
    return table(layout, fields)[0]


def unit(**fields):
    """A healthy 100 kW battery that follows its setpoints, with a request from the first plan."""
    row = {"spec__rating_kw": 100, "spec__min_kw": -100, "spec__max_kw": 100, "spec__ramp_kw_per_s": 1e6}
    row |= {"spec__max_kva": math.inf, "aim_kw": math.nan, "belief__side": 1, "belief__reach_kw": 200}
    row |= {"power__fresh": True, "power__usable": True, "soc__usable": True, "output__mode": Mode.PLAN}
    row |= {"demand__hard_low_kw": -100, "demand__hard_high_kw": 100, "demand__commands_p": True}
    row |= {"reading__max_charge_kw": math.inf, "reading__max_discharge_kw": math.inf}
    row |= {"reading__available": 1}
    return row | {"demand__low_kw": -100, "demand__high_kw": 100} | fields


def device(**fields):
    return row(Device, **unit(**fields))


def staged(**fields):
    """A load of 90 kW that is shed 30 kW at a time."""
    levels = {"levels_kw": [-90, -60, -30, 0], "spec__level_count": 4, "spec__max_kw": 0, "spec__min_kw": -90}
    ranges = {"demand__low_kw": -90, "demand__high_kw": 0, "spec__free_kw": -90}
    return unit(spec__kind=Kind.LOAD, belief__side=-1, **levels | ranges | fields)


def ruling(verdict):
    """None, or the rule's name, the limit and the value; and the node, if it is not the device itself."""
    if verdict.rule == Rule.NONE:
        return None
    figures = (Rule(verdict.rule).name, round(float(verdict.limit), 6), round(float(verdict.value), 6))
    return figures if verdict.node == NONE else (*figures, verdict.node)
