"""Finds the table in a grid, either way round, and tells its times from its values."""

import re
from dataclasses import dataclass
from itertools import takewhile

from edge.plane.table.cells import MAX_COLUMNS, MAX_STEPS, Cell, Fault, Line, too_many_steps
from edge.plane.table.headings import Headings, is_qualifier
from edge.plane.table.numbers import is_number
from edge.plane.table.spellings import has_clock, parse_moments

_LINES_SEARCHED = 50
_SHORTEST_DAY_POINTS = " ".join(map(str, range(1, 93)))
_TIME_HEADING = re.compile(
    r"date|day|time|date ?time|timestamp|start|end|from|to|point|period|interval|step|slot|index|no\.?|#"
    r"|日期|时间|时刻|时段|时点|点|点号|点数|序号",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand |daily )?totals?|sum|summe|gesamt|average|日?(合计|总计|总和|平均值?)) ?([(\[].*)?:?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Column:
    """A row, if the table is transposed. It has one cell for each step."""

    heading: Cell
    qualifiers: Line
    cells: Line

    @property
    def has_clocks(self) -> bool:
        return any(map(has_clock, self.cells[:_LINES_SEARCHED]))


@dataclass(frozen=True)
class Layout:
    times: list[Column]
    series: list[Column]
    notes: list[str]  # the text around the table, which may state a unit


def looks_like_plan(grid: list[Line], headings: Headings) -> bool:
    """Generous, since a second plan that is passed over does more harm than a question."""
    top = [cell for row in grid[:_LINES_SEARCHED] for cell in row[:_LINES_SEARCHED]]
    if any(map(headings.knows, top)):
        return any(map(has_clock, top)) or sum(map(is_number, top)) > 1
    return sum(map(has_clock, top)) > 1


def find_layout(grid: list[Line], headings: Headings) -> Layout:
    if not grid:
        raise Fault("is empty; write a row of headings, then a row for each step")
    grid, notes = _without_foot(grid, headings)
    if (times_at := _row_of_times(grid, headings)) is not None:
        titles, lines = _transposed(grid, times_at, headings)
        (header, *body), _ = _without_foot(lines, headings)
        above: list[Line] = []
    else:
        header_at = _header_index(grid, headings)
        titles = above = grid[:header_at]
        header, *body = grid[header_at:]
    for row in titles:
        _check_is_title(row, headings)
    headings.check_renames_used(header)
    times, series = _times_and_series(_columns(above, header, body, headings), headings)
    if not times:
        raise Fault(
            f"row {header[0].row}: no column holds times; add one, with times such as 2027-01-05 00:15"
        )
    if not series:
        raise Fault(f"row {header[0].row}: no column holds values; add one under a device's name")
    notes += map(_text_of, [*titles, *([column.heading, *column.qualifiers] for column in times)])
    return Layout(times, series, notes)


def _text_of(line: Line) -> str:
    return " ".join(dict.fromkeys(cell.text for cell in line if cell.text))  # merged cells repeat


def _is_time(cell: Cell) -> bool:
    return bool(parse_moments(cell.text))


def _holds_data(line: Line) -> bool:
    return any(is_number(cell) or _is_time(cell) for cell in line)


def _row_of_times(grid: list[Line], headings: Headings) -> int | None:
    """Its index, if the table is transposed."""
    corner = [row[:_LINES_SEARCHED] for row in grid[:_LINES_SEARCHED]]
    has_device_rows = any(
        any(map(headings.knows, row[:3])) and any(map(is_number, row)) and not any(map(_is_time, row))
        for row in corner[-2:]
    )
    # Two times in a row are otherwise the start and the end of one step.
    fewest_clocks = 2 if has_device_rows else 3
    for index, row in enumerate(corner):
        clocks = {cell.text for cell in row if has_clock(cell)}
        if len(clocks) >= fewest_clocks or _SHORTEST_DAY_POINTS in _text_of(grid[index]):
            return index
    return None


def _without_foot(lines: list[Line], headings: Headings) -> tuple[list[Line], list[str]]:
    """Takes off totals, and remarks that hold no digit. Returns the remarks too."""
    lines, remarks = list(lines), []
    while len(lines) > 1:
        label, *rest = (cell for cell in lines[-1] if cell.text)
        if headings.knows(label) or any(map(has_clock, rest)):
            break
        if _text_of(lines[-1]) == label.text and not re.search(r"\d|^[=#]", label.text):
            remarks.append(label.text)
        elif not _TOTAL.fullmatch(label.text):
            break
        lines.pop()
    return lines, remarks


def _transposed(grid: list[Line], times_at: int, headings: Headings) -> tuple[list[Line], list[Line]]:
    """The titles, and the table's columns from that of the names on."""
    has_dates_row = times_at > 0 and sum(map(_is_time, grid[times_at - 1])) > 2
    top = times_at - has_dates_row
    lines = [line for line in map(list, zip(*grid[top:], strict=True)) if _text_of(line)]
    names = max(lines[:3], key=lambda line: sum(map(headings.knows, line)))
    if names is not lines[0]:
        stray = next(cell for cell in lines[0] if cell.text)
        raise stray.fault("stands left of the devices' names", "delete its column (--day gives the date)")
    return grid[:top], lines


def _header_index(grid: list[Line], headings: Headings) -> int:
    def likeness(row: Line) -> tuple[bool, int, int, int]:
        cells = {cell.text: cell for cell in row[:MAX_COLUMNS] if cell.text}.values()
        names = sum(map(headings.knows, cells))
        time_words = sum(bool(_TIME_HEADING.fullmatch(cell.text)) for cell in cells)
        return names + time_words > 0 and not any(map(_is_time, cells)), names, time_words, len(cells)

    header = max(grid[:_LINES_SEARCHED], key=likeness)
    if likeness(header)[0]:
        return grid.index(header)
    # No name is known, so take the row over the data, for the complaint about its names.
    above_data = list(takewhile(lambda row: not _holds_data(row), grid))
    if not above_data:
        raise Fault(f"row {grid[0][0].row}: has no headings above it; add a row such as time,battery (kW)")
    return grid.index(max(above_data, key=likeness))


def _check_is_title(row: Line, headings: Headings) -> None:
    labels = [cell for cell in row if has_clock(cell) or headings.knows(cell)]
    if labels and any(is_number(cell) and cell not in labels for cell in row):
        raise labels[0].fault("has values above the headings", "keep one table, with its headings on top")


def _columns(above: list[Line], header: Line, body: list[Line], headings: Headings) -> list[Column]:
    if len(header) > MAX_COLUMNS:
        raise Fault(f"{header[-1].place}: the table passes {MAX_COLUMNS} columns; delete the unused ones")
    kept = [index for index, heading in enumerate(header) if not headings.ignores(heading)]
    body = [line for line in body if any(line[index].text for index in kept)]
    unit_lines = list(takewhile(lambda line: not _holds_data([line[index] for index in kept]), body))
    steps = body[len(unit_lines) :]
    if not steps:
        raise Fault(f"row {header[0].row}: no times or numbers follow; add a row for each step")
    if len(steps) > MAX_STEPS:
        raise too_many_steps(steps[MAX_STEPS][0])
    columns = []
    for index in kept:
        blanks = ("", "-", "[-]", header[index].text)  # a merged heading repeats below itself
        qualifiers = [line[index] for line in above[-1:] if is_qualifier(line[index].text)]
        qualifiers += [line[index] for line in unit_lines if line[index].text not in blanks]
        columns.append(Column(header[index], qualifiers, [line[index] for line in steps]))
    return [column for column in columns if column.heading.text or _text_of(column.cells)]


def _times_and_series(columns: list[Column], headings: Headings) -> tuple[list[Column], list[Column]]:
    has_clocks = any(column.has_clocks for column in columns)
    times, series = [], []
    for column in columns:
        heading, cells = column.heading, column.cells
        may_number_steps = column is columns[0] and not (has_clocks and heading.text)
        if headings.knows(heading):
            series.append(column)
        elif (
            _TIME_HEADING.fullmatch(heading.text)
            or any(map(_is_time, cells[:_LINES_SEARCHED]))
            or (may_number_steps and _counts_up(cells))
        ):
            times.append(column)
        elif heading.text:
            series.append(column)
        else:
            stray = next(cell for cell in cells if cell.text)
            raise stray.fault("has no heading", "add one, or quote a number that holds the delimiter")
    return [column for column in times if _text_of(column.cells)], series


def _counts_up(cells: Line) -> bool:
    return any(all(cell.text == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))
