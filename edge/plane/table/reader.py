"""From a file to a table: each job in turn."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from edge.plane.table.cells import Fault, Line
from edge.plane.table.csv_file import read_csv
from edge.plane.table.headings import Headings
from edge.plane.table.layout import Layout, find_layout, looks_like_plan
from edge.plane.table.numbers import read_numbers
from edge.plane.table.spellings import YEARS
from edge.plane.table.stamps import read_stamps
from edge.plane.table.timeline import start_and_step
from edge.protocol.messages import Quantity
from edge.site.reading import BadFile, listed, shown

MAX_FILE_MIB = 8
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".et", ".numbers")


@dataclass(frozen=True)
class Table:
    """`values` are by target, in kW and kvar, positive into the grid. An empty cell is None."""

    start_ms: int
    step_ms: int
    values: dict[str, dict[Quantity, list[float | None]]]


def read_table(
    path: Path,
    targets: Collection[str],
    *,
    zone: str | None = None,
    unit: Literal["kW", "MW"] | None = None,
    encoding: str = "utf-8-sig",
    day: date | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    times: Literal["start", "end"] | None = None,
    columns: Mapping[str, str] = {},
    sheet: str | None = None,
) -> Table:
    """Raises `BadFile`, whose sentence calls the keywords by their options in `edge plane propose`."""
    headings = Headings(targets, columns)
    where, delimiter = f"{path}:", None
    try:
        if day and day.year not in YEARS:
            raise Fault(f"--day {day} is out of range; give a day from {YEARS[0]} to {YEARS[-1]}")
        data = _read_bytes(path)
        if path.suffix.lower() in _WORKBOOKS:
            name, grid = _plan_sheet(data, sheet, headings)
            where += f" sheet {shown(name)},"
        elif sheet is None:
            grid, delimiter = read_csv(data, encoding)
        else:
            raise Fault("is read as CSV, which has no sheets; leave out --sheet")
        layout = find_layout(grid, headings)
        stamps = read_stamps(layout.times, day, date_order)
        values = _values(layout, headings, unit, comma_delimited=delimiter == ",")
        start, step = start_and_step(stamps, _zone(zone), times)
    except Fault as fault:
        raise BadFile(f"{where} {fault}.") from fault
    return Table(int(start.timestamp()) * 1000, step // timedelta(milliseconds=1), values)


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise Fault(f"is in the {path.suffix} format, which is not read; save it as xlsx or CSV")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MIB * 2**20 + 1)
    except OSError as error:
        raise Fault(f"cannot be read ({error.strerror}); give the path of a CSV or xlsx file") from error
    if len(data) > MAX_FILE_MIB * 2**20:
        raise Fault(f"is larger than {MAX_FILE_MIB} MiB; check that this is the right file")
    return data


def _plan_sheet(data: bytes, wanted: str | None, headings: Headings) -> tuple[str, list[Line]]:
    from edge.plane.table.workbook import read_sheets  # openpyxl is slow to import, and CSV does without

    sheets = {name: grid for name, grid in read_sheets(data, wanted).items() if grid}
    if not sheets:
        raise Fault("has nothing on the sheets that were read; name the plan's sheet with --sheet")
    names = [name for name, grid in sheets.items() if looks_like_plan(grid, headings)] or list(sheets)
    if len(names) > 1:
        raise Fault(
            f"the sheets {listed([*map(shown, names)])} could each be the plan; name one with --sheet"
        )
    return names[0], sheets[names[0]]


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise Fault(f"--zone {shown(name)} is not a time zone; give a name such as Asia/Shanghai") from error


def _values(
    layout: Layout, headings: Headings, unit: str | None, *, comma_delimited: bool
) -> dict[str, dict[Quantity, list[float | None]]]:
    meanings = [headings.meaning(each.heading, each.qualifiers, layout.notes, unit) for each in layout.series]
    cells = [cell for column in layout.series for cell in column.cells]
    numbers = read_numbers(cells, comma_delimited=comma_delimited)
    if not numbers:
        raise Fault(f"{cells[0].place}: this and every other value is empty; fill in the plan")
    values: dict[str, dict[Quantity, list[float | None]]] = {}
    for column, meaning in zip(layout.series, meanings, strict=True):
        by_quantity = values.setdefault(meaning.target, {})
        if meaning.quantity in by_quantity:
            raise column.heading.fault(f"gives {meaning.target} a second {meaning.quantity}", "keep only one")
        by_quantity[meaning.quantity] = [
            float(numbers[cell] * meaning.kilo_per_unit) if cell.text else None for cell in column.cells
        ]
    return values
