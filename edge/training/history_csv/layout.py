"""Finds the table among titles and totals, and the columns of time, load and PV in it."""

import re
from dataclasses import dataclass
from itertools import pairwise

from edge.advisors.forecast import Quantity
from edge.plane.table.cells import Cell, Fault
from edge.plane.table.headings import folded
from edge.plane.table.layout import Column
from edge.plane.table.numbers import is_number
from edge.plane.table.spellings import has_clock, parse_moments
from edge.site.reading import listed, shown, suggestion
from edge.training.history_csv.form import CsvForm
from edge.training.history_csv.rows import Row
from edge.training.history_csv.values import is_gap, is_unit, without_unit

_ROWS_SEARCHED = 50
_NAMES: dict[Quantity, re.Pattern[str]] = {
    "load": re.compile(r"(?<![a-z])(load|consumption|demand|usage|verbrauch)(?![a-z])|负荷|用电"),
    "pv": re.compile(r"(?<![a-z])(pv|solar|generation|production|erzeugung)(?![a-z])|光伏|发电"),
}


@dataclass(frozen=True)
class Layout:
    times: list[Column]
    series: dict[Quantity, Column]


def find_layout(rows: list[Row], form: CsvForm) -> Layout:
    header, units, body = _split(rows)
    stamped = [cell.column for cell in body[0].filled() if _is_time(cell)]
    headings = [cell for cell in header.filled() if cell.column not in stamped]
    chosen: dict[Quantity, Cell] = {"load": _heading("load", form.load_column, headings, header)}
    others = [cell for cell in headings if cell != chosen["load"]]
    if not form.no_pv and (form.pv_column or any(_holds_numbers(cell, body) for cell in others)):
        chosen["pv"] = _heading("pv", form.pv_column, others, header)
    times = _time_columns(body)
    body = _steps(header, body, times[0])

    def column(index: int) -> Column:
        return Column(
            header.cell(index), [row.cell(index) for row in units], [row.cell(index) for row in body]
        )

    return Layout([*map(column, times)], {name: column(cell.column - 1) for name, cell in chosen.items()})


def _split(rows: list[Row]) -> tuple[Row, list[Row], list[Row]]:
    """The headings, any row of units, and all that follows."""
    top = [row.filled() for row in rows[:_ROWS_SEARCHED]]
    starts = (at for at, pair in enumerate(pairwise(top)) if all(map(_is_step, pair)))
    if (start := next(starts, None)) is None:
        raise _no_steps(top)
    header_at = start - 2 if start > 1 and _holds_units(top[start - 1]) else start - 1
    if header_at < 0:
        raise Fault(
            f"row {rows[0].number}: has no headings above it; add a row such as time,load (kW),pv (kW)"
        )
    if any(map(has_clock, top[header_at])) or any(map(is_number, top[header_at][1:])):
        mend = "give it a time and numbers if it is a step, or else put the headings below it"
        raise Fault(f"row {rows[header_at].number}: is neither headings nor a step; {mend}")
    return rows[header_at], rows[header_at + 1 : start], rows[start:]


def _no_steps(top: list[list[Cell]]) -> Fault:
    if first := next((cells[0] for cells in top if any(map(is_number, cells[1:]))), None):
        if is_number(first):  # a spreadsheet's count of days, or Unix time
            return first.fault("is a plain number", "format the column as dates with times")
        if not _is_time(first):
            return first.unreadable("a date or a time", "write one like 2027-01-05 00:15")
    return Fault(
        f"has no two rows with a time and a value among its first {_ROWS_SEARCHED};"
        " write a row for each step, such as 2027-01-05 00:15,1.2,0"
    )


def _is_time(cell: Cell) -> bool:
    return bool(parse_moments(cell.text))


def _is_step(cells: list[Cell]) -> bool:
    """Unlike a title such as `From,2027-01-05`."""
    others = [cell for cell in cells if not _is_time(cell)]
    return len(others) < len(cells) and (any(map(is_number, others)) or all(map(is_gap, others)))


def _holds_units(cells: list[Cell]) -> bool:
    return any(map(is_unit, cells)) or all(map(is_gap, cells))


def _holds_numbers(heading: Cell, body: list[Row]) -> bool:
    return any(is_number(row.cell(heading.column - 1)) for row in body)


def _heading(quantity: Quantity, named: str | None, headings: list[Cell], header: Row) -> Cell:
    option, texts = f"--{quantity}-column", [cell.text for cell in headings]
    if named is None:
        found = [cell for cell in headings if _NAMES[quantity].search(folded(cell.text))]
    else:
        found = [cell for cell in headings if folded(cell.text) == folded(named)]
        found = found or [cell for cell in headings if without_unit(cell.text) == folded(named)]
    if len(found) > 1:
        cause = f"could be the {quantity} column, as could {shown(found[0].text)}"
        raise found[1].fault(cause, f"name one with {option}, or rename the other")
    if found:
        return found[0]
    if named is not None:
        raise Fault(
            f"row {header.number}: {option} {shown(named)} is no heading here; {suggestion(named, texts)}"
        )
    mend = f"name it with {option}{', or give --no-pv' if quantity == 'pv' else ''}"
    raise Fault(
        f"row {header.number}: no heading says {quantity} among {listed([*map(shown, texts)])}; {mend}"
    )


def _time_columns(body: list[Row]) -> list[int]:
    """The first with times of day, and one with dates if it has none. An end adds nothing to a start."""
    top = [cell for row in body[:2] for cell in row.filled()]  # a spreadsheet may drop midnight's 00:00
    clocks = {cell.column - 1 for cell in top if has_clock(cell)}
    dates = {
        cell.column - 1 for cell in body[0].filled() if any(m.date_text for m in parse_moments(cell.text))
    }
    if not clocks or not dates:
        missing = "date" if clocks else "time of day"
        raise Fault(f"row {body[0].number}: has no {missing}; write times such as 2027-01-05 00:15")
    return [min(clocks)] if min(clocks) in dates else [min(clocks), min(dates)]


def _steps(header: Row, body: list[Row], time_index: int) -> list[Row]:
    """Without totals and remarks at the foot, and the headings that joined files repeat."""
    body = [row for row in body if row.texts != header.texts]
    while _is_foot(body[-1]):
        body.pop()
    width = max(header.filled()[-1].column, time_index + 1)
    for row in body:
        if stray := row.filled(width):
            raise stray[0].fault("has no heading", "add one, or quote a number that holds the delimiter")
    return body


def _is_foot(row: Row) -> bool:
    return not row.filled()[0].text[0].isdigit() and not _is_step(row.filled())
