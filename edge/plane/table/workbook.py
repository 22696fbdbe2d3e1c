"""Turns the sheets of an xlsx workbook into cells. Dates and times become ISO text."""

import io
import warnings
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.functions import iterparse  # defusedxml's, where that is installed

from edge.plane.table.cells import Fault, Line, grid_of
from edge.site.reading import shown, suggestion

MAX_INFLATED_MIB = 32
_DAY_S = 86_400


def read_sheets(data: bytes, wanted: str | None) -> dict[str, list[Line]]:
    """The wanted sheet, or else every visible one."""
    try:
        # openpyxl warns of features that it would drop on saving.
        with warnings.catch_warnings(action="ignore"):
            return _read_sheets(data, wanted)
    except Fault:
        raise
    except Exception as error:  # a damaged file surfaces from zipfile and openpyxl as almost any type
        raise Fault("is not a readable xlsx workbook; save it again as xlsx, with no password") from error


def _read_sheets(data: bytes, wanted: str | None) -> dict[str, list[Line]]:
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_INFLATED_MIB * 2**20:
            raise Fault(f"unpacks to more than {MAX_INFLATED_MIB} MiB; copy the plan to a new workbook")
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    reader.read()
    sheets = {sheet.title: sheet for sheet in reader.wb.worksheets}
    if wanted is not None and wanted not in sheets:
        raise Fault(f"has no sheet {shown(wanted)}; after --sheet, {suggestion(wanted, sheets)}")
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    grids = {}
    for name in visible if wanted is None else [wanted]:
        try:
            grids[name] = _grid(reader, name)
        except Fault as fault:
            raise Fault(f"sheet {shown(name)}, {fault}, or name another sheet with --sheet") from fault
    return grids


def _grid(reader: Any, name: str) -> list[Line]:
    sheet = reader.wb[name]
    sheet.reset_dimensions()  # some writers state too small a size, which would cut the plan short

    def rows(formulas: dict[tuple[int, int], str]) -> Iterator[list[str | float]]:
        for row, cells in enumerate(sheet.iter_rows(), 1):
            yield [
                formulas.get((row, column)) or _value(cell, reader.wb.epoch)
                for column, cell in enumerate(cells, 1)
            ]

    grid = grid_of(rows({}))  # first, so that a sheet past the limits is not searched to its end
    formulas, merges = _uncalculated_and_merged(reader, name)
    if formulas:
        grid = grid_of(rows(formulas))
    _fill_merged(grid, merges)
    return grid


def _uncalculated_and_merged(reader: Any, name: str) -> tuple[dict[tuple[int, int], str], list[CellRange]]:
    """openpyxl's streaming reader shows both as empty cells, which would leave steps out of the plan."""
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == name)
    # A library that cannot calculate stores nothing, or stores 0 and asks for a calculation on opening.
    awaits_calculation = b'fullCalcOnLoad="1"' in reader.archive.read(reader.parser.workbook_part_name)
    placeholders = (None, "", "0") if awaits_calculation else (None, "")
    formulas, merges = {}, []
    for _, element in iterparse(io.BytesIO(reader.archive.read(part))):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and (formula := element.findtext("{*}f")) is not None:
            if element.get("t") != "str" and element.findtext("{*}v") in placeholders:
                formulas[coordinate_to_tuple(element.attrib["r"])] = f"={formula}"
        elif tag == "mergeCell":
            merges.append(CellRange(element.attrib["ref"]))
        elif tag == "row":
            element.clear()
    return formulas, merges


def _fill_merged(grid: list[Line], merges: list[CellRange]) -> None:
    rows = {cells[0].row: cells for cells in grid}
    for merge in merges:
        columns = slice(merge.min_col - 1, merge.max_col)
        if top := rows.get(merge.min_row, [])[columns]:
            for row in rows.keys() & range(merge.min_row, min(merge.max_row, grid[-1][0].row) + 1):
                rows[row][columns] = [top[0]._replace(row=row, column=cell.column) for cell in top]


def _value(cell: Any, epoch: datetime) -> str | float:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date | time | timedelta):
        return _time_text(to_excel(value, epoch), epoch)  # type: ignore[no-untyped-call]
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:%}" if "%" in cell.number_format else value
    return str(value)


def _time_text(days: float, epoch: datetime) -> str:
    seconds = round(days * _DAY_S)  # a time is stored as a float, and one filled down a column drifts
    if seconds < 60 * _DAY_S:  # too early for a date, so a time of day: 24:00 is stored as day 1
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return str(epoch + timedelta(seconds=seconds)).removesuffix(" 00:00:00")
