"""A measured series, such as PV output or load, from a CSV file as a logger or a spreadsheet saves it."""

import csv
import io
import math
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MAX_MIB = 32  # a year of minutes takes about 18

_TOP_ROWS = 50  # the header is looked for among these
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050
_MAX_SECONDS = 1e11  # past it are Unix milliseconds, and dates written as 202203180433
_STEP_MEND = "give step_s if the rows are evenly stepped"


class BadSeries(Exception):
    """One sentence: the file, the row or column, and the mend."""


class Series:
    def __init__(self, since_first_s: Sequence[float], values: Sequence[float]) -> None:
        self._times_s, self._values = array("d", since_first_s), array("d", values)
        self.duration_s: float = self._times_s[-1]

    def at(self, since_first_s: float) -> float:
        """Straight lines join the rows. Before the first and after the last, their values hold."""
        times_s, values = self._times_s, self._values
        after = bisect_right(times_s, since_first_s)
        if after in (0, len(values)):
            return values[-1 if after else 0]
        share = (since_first_s - times_s[after - 1]) / (times_s[after] - times_s[after - 1])
        return values[after - 1] + share * (values[after] - values[after - 1])


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Cell(NamedTuple):
    line: int
    text: str

    def refused(self, why: str) -> BadSeries:
        shown = repr(self.text[:40]) if self.text else "an empty cell"
        return BadSeries(f"row {self.line} has {shown} {why}")


def read_series(path: Path, column: str | None = None, step_s: float | None = None) -> Series:
    """The first column is time, unless `step_s` overrides it. `column` may be left out if there is one."""
    try:
        if step_s is not None and not 0 < step_s < math.inf:
            raise BadSeries(f"step_s is {step_s}; give the seconds between two rows, above 0")
        text = _text(path)
        separator, header = _header(text, column)
        times, values = _columns(text, separator, header, column)
        times_s = _evenly_s(times, step_s) if step_s else _since_first_s(times, separator)
        return Series(times_s, _values(values, separator))
    except BadSeries as error:
        raise BadSeries(f"{path}: {error}.") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MIB * 2**20 + 1)
        if len(data) > MAX_MIB * 2**20:
            raise BadSeries(f"it is larger than {MAX_MIB} MiB; cut it to the rows and columns that you need")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise BadSeries(f"it cannot be read ({error.strerror}); check the path") from None
    except UnicodeDecodeError:
        raise BadSeries("it is not UTF-8 text; save it as CSV UTF-8") from None


def _rows(text: str, separator: str) -> Iterator[_Row]:
    """Without blank rows, or the empty cells that pad a row."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(reader.line_num, cells)
    except csv.Error:
        raise BadSeries(f"row {reader.line_num} is inside an overlong cell; close its quotes") from None


def _is_data(cells: list[str]) -> bool:
    """A title may begin with a year, but has no number beside it."""
    return cells[0][:1].isdigit() and any(map(_NUMBER.fullmatch, cells[1:]))


def _is_worded(cells: list[str]) -> bool:
    """A first row of values that has lost its time or its value must not pass for the header."""
    return not cells[0][:1].isdigit() and not all(map(_NUMBER.fullmatch, cells[1:]))


def _header(text: str, column: str | None) -> tuple[str, _Row]:
    """The separator, and the row that names the columns. What stands above that is a title."""
    for separator in "\t;,":  # the comma last, as it may be a decimal mark
        top = list(islice(_rows(text, separator), _TOP_ROWS))
        for index, (line, cells) in enumerate(top):
            if _is_data(cells) or (_time(cells[0]) is not None and (index or len(cells) > 1)):
                above = [row for row in top[:index] if len(row.cells) > 1]
                if above:
                    worded = [row for row in above if _is_worded(row.cells)]
                    return separator, ([r for r in above if column in r.cells[1:]] or worded or above)[-1]
                if len(cells) > 1:
                    raise BadSeries(f"no header stands above row {line}; add one, such as time,p_kw")
    raise BadSeries(
        "it has no header with rows of a time and a value below; "
        "write those, with commas, semicolons or tabs between the columns"
    )


def _columns(text: str, separator: str, header: _Row, column: str | None) -> tuple[list[_Cell], list[_Cell]]:
    names = [name for name in header.cells[1:] if name]
    listed = ", ".join(repr(name[:40]) for name in names[:12]) + (" and more" if len(names) > 12 else "")
    if column is None and len(names) > 1:
        raise BadSeries(f"it has several columns of values; set column to one of {listed}")
    if column is not None and column not in names:
        raise BadSeries(f"it has no column of values named {column!r}; set column to one of {listed}")
    if names.count(column := column or names[0]) > 1:
        raise BadSeries(f"several columns are named {column!r}; rename all but one")
    index, times, values = header.cells.index(column, 1), [], []
    for line, cells in _rows(text, separator):
        if line > header.line:
            if len(cells) > len(header.cells):
                raise BadSeries(
                    f"row {line} has more cells than the header in row {header.line}; "
                    "name every column, with time first, and use semicolons if numbers have commas"
                )
            times.append(_Cell(line, cells[0]))
            values.append(_Cell(line, cells[index] if index < len(cells) else ""))
    return times, values


def _time(text: str) -> float | datetime | None:
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _since_first_s(cells: list[_Cell], separator: str) -> list[float]:
    if _NUMBER.fullmatch(cells[0].text):
        _check_marks(cells, separator)
    times_s: list[float] = []
    first_kind = None
    for cell in cells:
        time = _time(cell.text)
        if isinstance(time, datetime):
            kind = "has a zone" if time.tzinfo else "has no zone"
            time_s = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        elif time is not None and abs(time) < _MAX_SECONDS:
            kind, time_s = "is in seconds", time
        else:
            raise cell.refused(f"for a time; write seconds or 2024-06-30 13:05:00, or {_STEP_MEND}")
        if kind != (first_kind := first_kind or kind):
            raise cell.refused(f"for a time, but the first row's {first_kind}; write all times alike")
        if times_s and time_s <= times_s[-1]:
            raise cell.refused(
                "for a time, which is not after the row before; put rising times in the first column, "
                f"or, for a clock change, {_STEP_MEND}"
            )
        times_s.append(time_s)
    in_days = len(times_s) > 1 and _SPREADSHEET_DAYS[0] < times_s[0] < _SPREADSHEET_DAYS[1]
    if in_days and times_s[1] - times_s[0] < 1:
        raise cells[0].refused(f"for a time, which may be a spreadsheet's days; start at 0, or {_STEP_MEND}")
    return [time_s - times_s[0] for time_s in times_s]


def _evenly_s(cells: list[_Cell], step_s: float) -> list[float]:
    for cell in cells:
        if not any(map(str.isdigit, cell.text)):  # such as a row of totals
            raise cell.refused("for a time; write one, or remove the row if it is no measurement")
    return [step_s * row for row in range(len(cells))]


def _values(cells: list[_Cell], separator: str) -> list[float]:
    values = []
    for cell in cells:
        value = float(cell.text.replace(",", ".")) if _NUMBER.fullmatch(cell.text) else math.nan
        if not math.isfinite(value):
            raise cell.refused(
                "for a value; write a number like -1234.5, with no unit or thousands separator"
            )
        values.append(value)
    _check_marks(cells, separator)
    return values


def _check_marks(cells: list[_Cell], separator: str) -> None:
    """A comma or a point in these numbers was read as a decimal mark. Raises if it may be something else."""
    usual, unusual = ",." if separator == ";" else ".,"
    if marked := [cell for cell in cells if unusual in cell.text]:
        if any(usual in cell.text for cell in cells):
            raise marked[0].refused(
                f"where others have {usual!r}; use one decimal mark and no thousands separator"
            )
        if all(_MAYBE_THOUSANDS.fullmatch(cell.text) for cell in marked):
            raise marked[0].refused(
                f"where {unusual!r} may mark decimals or thousands; "
                f"write decimals with {usual!r}, and no thousands separator"
            )
