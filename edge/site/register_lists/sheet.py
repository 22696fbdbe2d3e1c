"""Finds the header and the rows in a CSV file."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from edge.site.reading import BadFile, listed, read_text, shown, suggestion
from edge.site.register_lists.cells import is_nothing, key_of, tidy
from edge.site.register_lists.columns import Column, Role, candidates
from edge.site.register_lists.tables import table_named

MAX_ROWS = 2000
MAX_ROWS_TO_HEADER = 50
MAX_COLUMNS = 200

_SEPARATORS = ",;\t|"
_NEEDED: tuple[Role, ...] = ("name", "address", "type")
_OF_MODBUS_TK = {"name", "register_name", "address", "type", "table", "unit", "writable", "swapped"}


class Form(Enum):
    MODBUS = "a list for VOLTTRON's modbus driver"
    MODBUS_TK = "a list for VOLTTRON's modbus_tk driver"
    PLAIN = "a plain register list"


@dataclass(frozen=True)
class Row:
    path: Path
    number: int  # as a spreadsheet counts
    texts: list[str]
    cells: dict[Role, str]
    is_too_long: bool

    def __getitem__(self, role: Role) -> str:
        return self.cells.get(role, "")

    @property
    def title(self) -> str:
        return self["name"] or next(filter(None, self.texts))

    def __str__(self) -> str:
        return f"{self.path}: row {self.number} ({shown(self.title)})"


class LeftOut(NamedTuple):
    row: Row
    why: str  # the rest of a sentence


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[Role, Column]
    rows: list[Row]
    remarks: list[str]

    @property
    def is_registry(self) -> bool:
        """modbus_tk's list of the points that are wanted from a map."""
        return self._has("name", "volttronpointname") and self._has("register_name", "registername")

    @property
    def form(self) -> Form:
        if self._has("name", "volttronpointname") and self._has("address", "pointaddress"):
            return Form.MODBUS
        is_named = self._has("name", "registername") or self.is_registry
        is_alike = self._has("writable", "writable") and self.columns.keys() <= _OF_MODBUS_TK
        return Form.MODBUS_TK if is_named and (is_alike or "transform" in self.columns) else Form.PLAIN

    def _has(self, role: Role, key: str) -> bool:
        return role in self.columns and self.columns[role].key == key

    def check_columns(self) -> None:
        for role in (*_NEEDED, "writable") if self.form is Form.MODBUS else _NEEDED:
            if role not in self.columns:
                raise BadFile(f"{self.path}: has no column for the {role}; head one {role.title()}.")


def read_sheet(path: Path) -> Sheet:
    text = read_text(path, "CSV")
    tops = [(separator, *top) for separator in _SEPARATORS for top in _top_rows(path, text, separator)]
    best = max(tops, key=lambda top: (_likeness(top[2]), -top[1]), default=None)
    if best is None or _likeness(best[2]) < 2:
        mend = f"head the columns Name, Address and Type, within the first {MAX_ROWS_TO_HEADER} rows"
        raise BadFile(f"{path}: has no header row; {mend}.")
    separator, header_number, headings = best
    if any(headings[MAX_COLUMNS:]):
        raise BadFile(f"{path}: has more than {MAX_COLUMNS} columns; keep only those that you need.")
    lines = list(islice(_lines(path, text, separator), MAX_ROWS_TO_HEADER + MAX_ROWS + 1))
    above = [str(number) for number, _ in lines if number < header_number]
    below = lines[len(above) + 1 :]
    if len(below) > MAX_ROWS:
        raise BadFile(f"{path}: has more than {MAX_ROWS:,} rows; keep only the registers that you need.")

    columns = _columns(path, headings, [texts for _, texts in below if texts != headings])
    width = max(at for at, heading in enumerate(headings) if heading) + 1
    rows = [
        Row(
            path,
            number,
            texts,
            {role: _cell(texts, own) for role, own in columns.items()},
            any(texts[width:]),
        )
        for number, texts in below
    ]
    used = {column.at for column in columns.values()}
    unused = [shown(heading) for at, heading in enumerate(headings) if heading and at not in used]
    remarks = [f"{path}: columns that are not used: {listed(unused)}."] if unused else []
    if above:
        remarks.append(f"{path}: rows above the header are left out: {listed(above)}.")
    return Sheet(path, columns, rows, remarks)


def _lines(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, with their numbers."""
    number = 0
    try:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        for number, cells in enumerate(reader, 1):
            if any(texts := [cell and tidy(cell) for cell in cells]):
                yield number, texts
    except csv.Error as error:
        raise BadFile(f"{path}: row {number + 1} is not valid CSV ({error}); mend its quotes.") from error


def _top_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    with suppress(BadFile):  # with another separator than the file's, quotes seem out of place
        yield from islice(_lines(path, text, separator), MAX_ROWS_TO_HEADER)


def _likeness(texts: list[str]) -> int:
    """To a header."""
    return len(candidates(texts[:MAX_COLUMNS]))


def _cell(texts: list[str], column: Column) -> str:
    return texts[column.at] if column.at < len(texts) else ""


def _columns(path: Path, headings: list[str], lines: list[list[str]]) -> dict[Role, Column]:
    columns: dict[Role, Column] = {}
    for role, (column, *others) in candidates(headings).items():
        if others:
            both = f"{shown(column.heading)} and {shown(others[0].heading)}"
            raise BadFile(f"{path}: the columns {both} may both give the {role}; remove or rename one.")
        texts = [text for line in lines if not is_nothing(text := _cell(line, column))]
        if (role, column.key) == ("offset", "offset") and any(text.strip("0.,") for text in texts):
            mend = "head it Value offset or Address offset, or remove it"
            raise BadFile(f"{path}: the column Offset may be of the value or of the address; {mend}.")
        if (role, column.key) != ("table", "type") or any(map(table_named, texts)):
            columns[role] = column
    return columns


def joined(registry: Sheet, register_map: Sheet) -> tuple[Sheet, list[Row]]:
    """As modbus_tk joins them: the registry's cells win. Also gives the map's rows that it does not name."""
    register_map.check_columns()
    by_name: dict[str, list[Row]] = {}
    for row in register_map.rows:
        by_name.setdefault(row["name"].casefold(), []).append(row)
    rows, wanted = [], set()
    for row in registry.rows:
        name = row["register_name"].casefold()
        if not name or key_of(name) == "registername" or row.title.startswith("#"):
            rows.append(row)
        elif name not in by_name:
            complaint = f"names {shown(row['register_name'])}, which {register_map.path} lacks"
            raise BadFile(f"{row} {complaint}; {suggestion(name, by_name)}.")
        elif len(by_name[name]) > 1:
            raise BadFile(f"{by_name[name][1]} has the name of row {by_name[name][0].number}; rename one.")
        else:
            (own,) = by_name[name]
            rows.append(
                replace(own, cells=own.cells | {role: text for role, text in row.cells.items() if text})
            )
            wanted.add(own.number)
    columns, remarks = register_map.columns | registry.columns, registry.remarks + register_map.remarks
    unwanted = [row for row in register_map.rows if row.number not in wanted]
    return Sheet(register_map.path, columns, rows, remarks), unwanted
