"""Reads numbers, with the one decimal mark that the whole table bears out."""

import re
from collections.abc import Iterable
from decimal import Decimal

from edge.plane.table.cells import Cell

_LARGEST = 1e100  # stays finite in any unit
_GROUP_MARKS = {".": ", '", ",": ". '"}  # by decimal mark
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)"
        rf"(?:\d{{0,20}}|[1-9]\d{{0,2}}([{group_marks}])\d{{3}}(?:\1\d{{3}}){{0,4}})"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?0?\d\d?)?"
    )
    for mark, group_marks in _GROUP_MARKS.items()
}


def is_number(cell: Cell) -> bool:
    return cell.is_stored_number or any(form.fullmatch(cell.text) for form in _FORMS.values())


def read_numbers(cells: Iterable[Cell], *, comma_delimited: bool) -> dict[Cell, Decimal]:
    """Empty cells are left out. Decimals, so that 1.1 MW is exactly 1100 kW."""
    readings = {cell: _readings(cell) for cell in cells if cell.text}
    witnesses: dict[str, Cell] = {}
    for cell, by_mark in readings.items():
        if len(by_mark) == 1:
            witnesses.setdefault(next(iter(by_mark)), cell)
    if len(witnesses) > 1:
        first, other = witnesses.values()
        cause = f"uses points and commas otherwise than {first.text} in {first.place}"
        raise other.fault(cause, "write every number with the same decimal mark")
    if not witnesses:
        for cell, by_mark in readings.items():
            # Where commas part the cells, a point is the decimal mark unless a number shows otherwise.
            if by_mark["."] != by_mark[","] and not (comma_delimited and "." in cell.text):
                small, large = sorted(by_mark.values(), key=abs)
                mend = f"write {large} if it is whole, or {cell.text}0 if it has decimals"
                raise cell.fault(f"could be {large} or {small}, and no other number shows which", mend)
    mark = next(iter(witnesses), ".")
    return {cell: by_mark[mark] for cell, by_mark in readings.items()}


def _readings(cell: Cell) -> dict[str, Decimal]:
    """The cell's value under each decimal mark that fits it."""
    if cell.is_stored_number and abs(float(cell.text)) < _LARGEST:
        return dict.fromkeys(_FORMS, Decimal(cell.text))
    readings = {
        mark: Decimal(re.sub(f"[{_GROUP_MARKS[mark]}]", "", cell.text).replace(mark, "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(cell.text)
    }
    if not readings:
        raise cell.unreadable("a number", "write one such as -12.5, with no unit, or leave the cell empty")
    return readings
