"""Reads the columns of values, and turns their units into kW."""

import re
from collections.abc import Mapping

import numpy as np

from edge.advisors.forecast import Quantity
from edge.advisors.history import Floats
from edge.plane.table.cells import Cell
from edge.plane.table.headings import folded
from edge.plane.table.layout import Column
from edge.plane.table.numbers import read_numbers

_KILO_PER_UNIT = {"w": 1e-3, "kw": 1.0, "mw": 1e3, "wh": 1e-3, "kwh": 1.0, "mwh": 1e3}
_LARGEST_KW = 1e8
_GAPS = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"}
# Also those that are refused, so that --unit never turns kvar into kW. "5 kW" is a rating, and no unit.
_UNIT = re.compile(r"(?<![a-z\d])(?<!\d )(万?(?:[kmg] ?)?(?:w|var|va)(?:[ ·-]?h)?|%)(?![a-z])")
_AROUND_UNIT = " _.,/()[]"


def is_gap(cell: Cell) -> bool:
    return cell.text.lower() in _GAPS


def is_unit(cell: Cell) -> bool:
    return _UNIT.fullmatch(folded(cell.text).strip(_AROUND_UNIT)) is not None


def without_unit(heading: str) -> str:
    return _UNIT.sub("", folded(heading)).strip(_AROUND_UNIT)


def read_values(series: Mapping[Quantity, Column], *, comma_delimited: bool) -> Floats:
    """As written: a row a step and a column a series, with NaN for a gap."""
    cells = [cell for column in series.values() for cell in column.cells]
    numbers = read_numbers((cell for cell in cells if not is_gap(cell)), comma_delimited=comma_delimited)
    return np.array([float(numbers.get(cell, "nan")) for cell in cells]).reshape(len(series), -1).T


def kw_per_value(column: Column, values: Floats, option: str | None, step_h: float) -> float:
    """Refuses values that cannot be what the column is taken for."""
    unit = _unit(column, option)
    factor = _KILO_PER_UNIT[unit] / (step_h if unit.endswith("h") else 1)
    known = values[~np.isnan(values)]
    if not len(known):
        raise column.heading.fault("has no values", "name another column, or give --no-pv if it is the PV's")
    if (too_large := abs(values) * factor > _LARGEST_KW).any():
        raise column.cells[too_large.argmax()].fault(
            "is more than any site's power", "clear it, or check its unit"
        )
    if known.mean() < 0:
        raise column.heading.fault("is negative on the whole", "write both load and PV as positive numbers")
    changes = np.diff(known)
    if unit.endswith("h") and np.count_nonzero(changes) > 2 and not changes.min() < 0 < changes.max():
        raise column.heading.fault("only counts up, like a meter's total", "give the energy of each step")
    return factor


def _unit(column: Column, option: str | None) -> str:
    labels = (folded(cell.text) for cell in (column.heading, *column.qualifiers))
    stated = {re.sub("[ ·-]", "", unit) for label in labels for unit in _UNIT.findall(label)}
    units = stated | ({option.lower()} if option else set())
    if not units:
        raise column.heading.fault("has no unit", "add one such as (kW) or (kWh) to it, or give --unit")
    if unknown := units - _KILO_PER_UNIT.keys():
        raise column.heading.fault(f"is in {min(unknown)}", "give W, kW, MW, Wh, kWh or MWh")
    if len(units) > 1:
        raise column.heading.fault(
            f"is given the units {' and '.join(sorted(units))}", "take away the wrong one"
        )
    return units.pop()
