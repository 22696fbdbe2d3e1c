"""From a register list to the text of a profile that loads."""

import tomllib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from edge.site.profiles.modbus import ModbusProfile
from edge.site.reading import MAX_FILE_BYTES, BadFile, shown, validate
from edge.site.register_lists import meanings
from edge.site.register_lists.cells import BadCell, key_of
from edge.site.register_lists.choices import Choices
from edge.site.register_lists.entry import Entry, Keys
from edge.site.register_lists.profile_text import control_lines, head_lines, left_out_lines, point_lines
from edge.site.register_lists.rows import RowReader
from edge.site.register_lists.sheet import Form, LeftOut, Row, Sheet, joined, read_sheet

_PLACEHOLDERS = ("reserved", "reserve", "spare", "unused", "notused")


class BadRows(Exception):
    def __init__(self, sentences: Sequence[str]) -> None:
        super().__init__(sentences[0])
        self.sentences = sentences


class Imported(NamedTuple):
    text: str
    profile: ModbusProfile
    remarks: list[str]
    left_out: list[LeftOut]


def import_list(path: Path, choices: Choices) -> Imported:
    """Raises BadFile or BadRows."""
    sheet, left_out = _sheet(path, choices.map_path)
    left_out += [LeftOut(row, why) for row in sheet.rows if (why := _why_no_register(row, sheet))]
    rows = [row for row in sheet.rows if not _why_no_register(row, sheet)]
    reader = RowReader(sheet, rows, choices)
    entries, bad = _entries(rows, reader)
    if bad and not (choices.skip_bad_rows and entries):
        raise BadRows([f"{row} {why}." for row, why in bad])

    points = meanings.picked("--point", choices.points, entries)
    by_name = {name: terms for name, terms in meanings.self_named(entries).items() if name not in points}
    points |= by_name
    controls = meanings.picked("--control", choices.controls, entries)
    readable = [entry for entry in entries if entry.access != "write"]
    if not readable:
        raise BadFile(f"{sheet.path}: has no register to read; add a row for each below the header.")
    used = {entry.name for entry in readable} | {terms[0].entry.name for terms in controls.values()}
    left_out += [LeftOut(entry.row, "is write-only") for entry in entries if entry.name not in used]
    left_out = sorted(left_out + bad, key=lambda each: each.row.number)

    assumed = [f"Read as {sheet.form.value}.", *reader.assumed]
    head: Keys = {"name": path.stem, "sources": list(dict.fromkeys([path.name, sheet.path.name]))}
    if controls and sheet.form is not Form.PLAIN:
        head["write_function"] = 16  # as VOLTTRON writes
    lines = [*head_lines(assumed, head), *point_lines(points, readable)]
    text = "\n".join([*lines, *control_lines(controls), *left_out_lines(left_out), ""])
    taken = [
        f"{term.entry.row} is taken for the gateway's {name}; if it is something else, rename it."
        for name, (term,) in by_name.items()
    ]
    remarks = [*assumed, *sheet.remarks, *taken, *_overlaps(readable)]
    return Imported(text, _loaded(text, path), remarks, left_out)


def _sheet(path: Path, map_path: Path | None) -> tuple[Sheet, list[LeftOut]]:
    sheet = read_sheet(path)
    if not sheet.is_registry or ("address" in sheet.columns and map_path is None):
        if map_path:
            raise BadFile(f"{path}: is not a list of VOLTTRON point and register names; leave --map out.")
        sheet.check_columns()
        return sheet, []
    beside = path.with_name(f"{path.stem}_map{path.suffix}")
    if map_path is None and not beside.is_file():
        raise BadFile(f"{path}: only names registers, and {beside} is missing; give their map with --map.")
    sheet, unwanted = joined(sheet, read_sheet(map_path or beside))
    return sheet, [LeftOut(row, f"is not named in {path.name}") for row in unwanted]


def _why_no_register(row: Row, sheet: Sheet) -> str | None:
    has_address = row["address"][:1].isdigit()
    if key_of(row["name"]) == key_of(sheet.columns["name"].heading) and not has_address:
        return "repeats the header"
    if row.title.startswith("#") and (sheet.form is Form.MODBUS_TK or not has_address):
        return "is a comment"
    if not (has_address or row["type"] or row.is_too_long):
        return "has neither an address nor a type"
    return "is a placeholder" if key_of(row["name"]) in _PLACEHOLDERS else None


def _entries(rows: Sequence[Row], reader: RowReader) -> tuple[list[Entry], list[LeftOut]]:
    understood, entries, bad = [], [], []
    for row in rows:
        try:
            understood.append(reader.entry(row))
        except BadCell as error:
            bad.append(LeftOut(row, str(error)))
    meanings.name_entries(understood)
    plain = [e for e in understood if not e.transform.other_row and not e.transform.needs_formula]
    for entry in understood:
        if other_row := entry.transform.other_row:
            found = meanings.called(other_row, plain)
            if len(found) != 1 or found[0].layout.type == "text" or found[0].access == "write":
                complaint = f"is scaled by {shown(other_row)}, which is not one row with a plain number"
                bad.append(LeftOut(entry.row, f"{complaint}; correct either"))
                continue
            entry.other = found[0]
        entries.append(entry)
    return entries, sorted(bad, key=lambda left_out: left_out.row.number)


def _loaded(text: str, path: Path) -> ModbusProfile:
    if len(text.encode()) > MAX_FILE_BYTES:
        raise BadFile(f"{path}: gives a profile larger than 1 MiB; keep only the registers that you need.")
    return validate(ModbusProfile, tomllib.loads(text), path)


def _overlaps(entries: Sequence[Entry]) -> Iterator[str]:
    """The mark of a wrong type or address."""
    whole = [entry for entry in entries if entry.bit is None]
    for first, second in pairwise(sorted(whole, key=lambda entry: (entry.table, entry.address))):
        if first.table == second.table and second.address < first.address + first.layout.words:
            yield f"{second.row} shares a register with row {first.row.number}; check both."
