"""The grid of cells that both file formats become, and the limits on its size."""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from edge.protocol.messages import MAX_SERIES_VALUES
from edge.site.reading import shown

MAX_STEPS = MAX_SERIES_VALUES
MAX_COLUMNS = 256
MAX_CELLS = 1_000_000
MAX_CELL_CHARS = 1_000
_MAX_LINES = MAX_STEPS + 100  # with room for titles, headings and totals

# Not NFKC, which would turn 100 with a footnote mark into 1001.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{WAVE DASH}\N{RIGHT SINGLE QUOTATION MARK}【】",
    "---~'[]",
    "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{LEFT-TO-RIGHT MARK}",
)


class Fault(Exception):
    """A place, a cause and a mend. The reader puts the file's name before them."""


class Cell(NamedTuple):
    row: int
    column: int
    text: str
    is_stored_number: bool = False  # a workbook's, so its decimal mark is not in doubt

    @property
    def place(self) -> str:
        letters, rest = "", self.column
        while rest:
            rest, letter = divmod(rest - 1, len(ascii_uppercase))
            letters = ascii_uppercase[letter] + letters
        return f"row {self.row}, column {letters}"

    def fault(self, cause: str, mend: str) -> Fault:
        return Fault(f"{self.place}: {shown(self.text) if self.text else 'the empty cell'} {cause}; {mend}")

    def unreadable(self, wanted: str, mend: str) -> Fault:
        if self.text.startswith("="):
            return self.fault("is a formula with no stored result", "calculate and save it in a spreadsheet")
        if self.text.startswith("#"):
            return self.fault("is a spreadsheet error", "mend the cell, or clear it")
        return self.fault(f"is not {wanted}", mend)


Line = list[Cell]


def plain(text: str) -> str:
    return " ".join((text if text.isascii() else text.translate(_TO_ASCII)).split())


def grid_of(rows: Iterable[Sequence[str | float]]) -> list[Line]:
    """The rows that hold anything, all of one width. It stops reading at the first limit passed."""
    grid: list[Line] = []
    width = cells_seen = 0
    for row, values in enumerate(rows, 1):
        cells_seen += len(values) or 1
        if max(cells_seen, len(grid) * max(width, len(values))) > MAX_CELLS:
            raise Fault(f"row {row}: the table passes {MAX_CELLS:,} cells; delete unused rows and columns")
        if not values:
            continue
        cells = [_cell(row, column, value) for column, value in enumerate(values, 1)]
        while cells and not cells[-1].text:
            cells.pop()
        if cells:
            grid.append(cells)
            width = max(width, len(cells))
        if max(len(grid), width) > _MAX_LINES:
            raise too_many_steps(cells[-1])
    for cells in grid:
        cells += [Cell(cells[0].row, column + 1, "") for column in range(len(cells), width)]
    return grid


def too_many_steps(cell: Cell) -> Fault:
    return Fault(f"{cell.place}: the table passes {MAX_STEPS:,} steps; split it into shorter plans")


def _cell(row: int, column: int, value: str | float) -> Cell:
    if not isinstance(value, str):
        return Cell(row, column, repr(value), is_stored_number=True)
    cell = Cell(row, column, plain(value))
    if len(cell.text) > MAX_CELL_CHARS:
        raise cell.fault(f"is longer than {MAX_CELL_CHARS:,} characters", "shorten it")
    return cell
