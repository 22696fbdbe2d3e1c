"""From a file to its rows of text. A plan's grid would stop at 10,000 of them, which is seven months."""

from pathlib import Path
from typing import NamedTuple

from edge.plane.table.cells import MAX_CELL_CHARS, MAX_COLUMNS, Cell, Fault, plain
from edge.plane.table.csv_file import csv_rows

MAX_FILE_MIB = 32
MAX_ROWS = 250_000  # over two years of five-minute steps
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".et", ".numbers")


class Row(NamedTuple):
    """Cells are made on demand, since most columns of a wide export are never read."""

    number: int
    texts: list[str]

    def cell(self, index: int) -> Cell:
        cell = Cell(self.number, index + 1, plain(self.texts[index]) if index < len(self.texts) else "")
        if len(cell.text) > MAX_CELL_CHARS:
            raise cell.fault(f"is longer than {MAX_CELL_CHARS:,} characters", "shorten it")
        return cell

    def filled(self, start: int = 0) -> list[Cell]:
        return [cell for cell in map(self.cell, range(start, len(self.texts))) if cell.text]


def read_rows(path: Path, encoding: str) -> tuple[list[Row], str]:
    """Those that hold anything, and the delimiter."""
    lines, delimiter = csv_rows(_read_bytes(path), encoding)
    rows = []
    for number, texts in enumerate(lines, 1):
        if any(map(str.strip, texts[MAX_COLUMNS:])):
            raise Fault(f"row {number}: the table passes {MAX_COLUMNS} columns; delete the unused ones")
        if any(map(plain, texts)):
            rows.append(Row(number, texts[:MAX_COLUMNS]))
        if len(rows) > MAX_ROWS:
            raise Fault(f"row {number}: the table passes {MAX_ROWS:,} rows; export less, or longer steps")
    return rows, delimiter


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() in _SPREADSHEETS:
        raise Fault(f"is in the {path.suffix} format, which is not read; save it as CSV")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MIB * 2**20 + 1)
    except OSError as error:
        raise Fault(f"cannot be read ({error.strerror}); give the path of a CSV file or a site") from error
    if len(data) > MAX_FILE_MIB * 2**20:
        raise Fault(f"is larger than {MAX_FILE_MIB} MiB; export less, or longer steps")
    return data
