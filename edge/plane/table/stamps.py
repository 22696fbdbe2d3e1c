"""Reads the time columns into the local times at which each step starts or ends."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import Literal

from edge.plane.table.cells import Cell, Fault
from edge.plane.table.layout import Column
from edge.plane.table.numbers import is_number
from edge.plane.table.spellings import (
    DAY,
    DateOrder,
    Moment,
    offset_in_heading,
    parse_moments,
    settle_dates,
)

Edge = Literal["start", "end"]

_EDGE_WORDS: dict[Edge, re.Pattern[str]] = {
    "start": re.compile(r"start|begin|(?<![a-z])(from|von)(?![a-z])|开始|起始"),
    "end": re.compile(r"(?<![a-z])(end(s|e|ing|time)?|to|until|bis)(?![a-z])|结束|截止|终止"),
}


@dataclass(frozen=True)
class Stamp:
    cell: Cell
    day: date
    clock: timedelta  # up to 24:00
    offset: timedelta | None

    @property
    def wall(self) -> datetime:
        return datetime.combine(self.day, time()) + self.clock


@dataclass(frozen=True)
class Stamps:
    """One mark for each step, with whatever the table says of it."""

    marks: list[Stamp]
    ends: list[Stamp]  # for ranges, where the marks are the starts
    edge: Edge | None  # as the heading states it
    points: Sequence[Cell]  # for numbered steps, where the marks give only the day


def read_stamps(columns: list[Column], day: date | None, order: DateOrder | None) -> Stamps:
    numbered = [column for column in columns if re.fullmatch(r"\d{1,3}", column.cells[0].text)]
    timed = [column for column in columns if column not in numbered]
    clocks = [column for column in timed if column.has_clocks]
    if numbered and not clocks:
        points = numbered[-1].cells
        written = _moments(timed) if timed else [(cell, (Moment(None, None, None),)) for cell in points]
        return Stamps(_stamps(written, day, order)[0], [], None, points)
    closing = [column for column in timed if _edge_of(column) == "end"]
    if any(column in closing for column in clocks) and any(column not in closing for column in clocks):
        starts = _moments([column for column in timed if column not in closing])
        ends = _moments(closing)
        written = [(cell, start + end) for (cell, start), (_, end) in zip(starts, ends, strict=True)]
    else:
        written = _moments(timed)
    return Stamps(*_stamps(written, day, order), _edge_of((clocks or timed)[0]), [])


def _label(column: Column) -> str:
    return " ".join(cell.text for cell in (column.heading, *column.qualifiers)).lower()


def _edge_of(column: Column) -> Edge | None:
    edges = [edge for edge, words in _EDGE_WORDS.items() if words.search(_label(column))]
    return edges[0] if len(edges) == 1 else None


def _moments(columns: list[Column]) -> list[tuple[Cell, tuple[Moment, ...]]]:
    """Reads a column of dates and a column of times as if they were one."""
    columns = sorted(columns, key=lambda column: column.has_clocks)
    if len(columns) > 1 and (columns[-2].has_clocks or not columns[-1].has_clocks):
        heading = columns[-1].heading
        raise heading.fault("is a second column of times", f'ignore one, as with --column "{heading.text}="')
    stated_offset = offset_in_heading(_label(columns[-1]))
    written = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        cell = cells[-1]._replace(text=" ".join(cell.text for cell in cells if cell.text))
        moments = parse_moments(cell.text)
        if not moments or (len(cells) > 1 and not cells[-1].text):
            at_fault = next((part for part in cells if part.text and not parse_moments(part.text)), cells[-1])
            raise _not_a_time(at_fault)
        moments = tuple(
            replace(each, offset=stated_offset) if each.offset is None else each for each in moments
        )
        written.append((cell, moments))
    return written


def _not_a_time(cell: Cell) -> Fault:
    if is_number(cell):  # a spreadsheet's count of days, whose first day the number does not tell
        return cell.fault("is a plain number", "format the cell as a date or a time")
    return cell.unreadable("a date or a time", "write one like 2027-01-05 00:15, or delete the row")


def _stamps(
    written: Sequence[tuple[Cell, tuple[Moment, ...]]], day: date | None, order: DateOrder | None
) -> tuple[list[Stamp], list[Stamp]]:
    spellings: dict[str, Cell] = {}
    for cell, moments in written:
        if len(moments) != len(written[0][1]) or len(moments) > 2:
            raise cell.fault("mixes ranges with single times", "write every time in one of the two ways")
        for moment in moments:
            if moment.date_text:
                spellings.setdefault(moment.date_text, cell)
    dates = settle_dates(spellings, order, day)
    marks: list[Stamp] = []
    ends: list[Stamp] = []
    for cell, (mark, *end) in written:
        marks.append(_stamp(cell, mark, dates, marks[-1] if marks else day))
        ends += [_stamp(cell, moment, dates, marks[-1]) for moment in end]
    if day not in (None, marks[0].day):
        raise marks[0].cell.fault(f"is not on {day}, which --day gives", "leave out --day, or mend the date")
    _check_offsets_are_not_ranges(marks)
    return marks, ends


def _stamp(cell: Cell, moment: Moment, dates: dict[str, date], after: Stamp | date | None) -> Stamp:
    clock = moment.clock or timedelta()
    if moment.date_text:
        day = dates[moment.date_text]
    elif isinstance(after, Stamp):
        # A small step back is a change of the clocks or a mistake, and a large one is midnight.
        day = after.day + DAY if after.clock - clock >= DAY / 2 else after.day
    elif after:
        day = after
    else:
        raise cell.fault("has no date", "give --day, or add a column of dates")
    return Stamp(cell, day, clock, moment.offset)


def _check_offsets_are_not_ranges(marks: list[Stamp]) -> None:
    for mark, following in pairwise(marks):
        if mark.offset and mark.offset == -following.clock and mark.offset != following.offset:
            mend = "write a range like 2027-01-05 08:00~09:00"
            raise mark.cell.fault("could end with a UTC offset or be a range", mend)
