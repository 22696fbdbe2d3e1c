"""Understands each row, in the light of the whole list."""

import re
from collections.abc import Sequence
from dataclasses import replace

from edge.site.profiles.points import BIT_TABLES, Table
from edge.site.reading import BadFile, shown
from edge.site.register_lists import addresses
from edge.site.register_lists.cells import BadCell, by_spelling, flag, is_nothing, key_of, whole_number
from edge.site.register_lists.choices import Choices
from edge.site.register_lists.entry import Access, Entry, Transform, transform_of
from edge.site.register_lists.layouts import Layout, Layouts
from edge.site.register_lists.scales import Scales
from edge.site.register_lists.sheet import Form, Row, Sheet
from edge.site.register_lists.tables import table_named, table_of_functions
from edge.site.register_lists.units import unit_and_step, unit_in_name

RAW = "raw"  # the unit of a row whose scale is in doubt

_ACCESS_SPELLINGS: dict[Access, str] = {
    "read": "r ro read readonly",
    "write": "w wo write writeonly",
    "both": "rw wr readwrite readandwrite rwc",
}
_ACCESS = by_spelling(_ACCESS_SPELLINGS)
_COUNTED = {"0": "from 0, as on the wire", "1": "from 1", "40001": "so that 40001 is holding register 0"}


class RowReader:
    """Raises BadFile for a doubt that touches every row. `assumed` says what was taken for granted."""

    def __init__(self, sheet: Sheet, rows: Sequence[Row], choices: Choices) -> None:
        self._sheet, self._choices = sheet, choices
        addresses.check_one_base(rows, sheet.columns["address"])
        self._counting = choices.counting or addresses.counting_of(sheet, rows) or "0"
        self._layouts = Layouts(sheet.columns, rows, choices)
        self._scales = Scales(sheet.columns.get("scale"), rows, choices.scaling)
        self.assumed = dict.fromkeys([f"Addresses are counted {_COUNTED[self._counting]} (--addresses)."])
        if row := self._scales.doubtful_row:
            doubt = f"{row} has the scale {shown(row['scale'])}, which may multiply or divide"
            mend = "add --scales multiply or --scales divide, or --scales exponent for a power of ten"
            if sheet.form is Form.PLAIN:
                raise BadFile(f"{doubt}; {mend}.")
            heading = shown(sheet.columns["scale"].heading)
            self._assume(f"VOLTTRON ignores the column {heading}, so its rows give raw values (--scales).")

    def _assume(self, sentence: str) -> None:
        self.assumed[sentence] = None

    def entry(self, row: Row) -> Entry:
        """Raises BadCell."""
        if row.is_too_long:
            mend = "put quotes round any cell that holds the separator"
            raise BadCell("cell", next(filter(None, row.texts[::-1])), f"beyond the last heading; {mend}")
        listed = addresses.listed_address(row["address"], self._sheet.columns["address"], self._counting)
        address, table_by_address = addresses.on_the_wire(listed, row["address"], self._counting)
        access, table = _access(row), _listed_table(row, table_by_address)
        if table in BIT_TABLES and is_nothing(row["type"]):
            layout = Layout("bit", 1)
        else:
            layout = self._layouts.of(row, listed.words)
        bit = None if is_nothing(row["bit"]) else whole_number("bit", row["bit"], 0, 16 * layout.words - 1)
        table = table or self._usual_table(row, layout.type == "bit" and bit is None, access)
        layout = _suited(row, layout, table, bit)
        if address + layout.words > 0x10000:
            raise BadCell("address", row["address"], f"which leaves no room for its {layout.type}; lower it")
        if layout.words > 1 and layout.type != "text" and not self._gives_order(row):
            self._assume("Long numbers have their high word first (--word-order).")
        return self._scaled(Entry(row, table, address, layout, bit, 1.0, 0.0, "", access, Transform()))

    def _gives_order(self, row: Row) -> bool:
        return bool(self._choices.word_order or row["order"] or row["swapped"] or row["type"][0] in "<>!")

    def _usual_table(self, row: Row, is_bit: bool, access: Access | None) -> Table:
        chosen = self._choices.table
        if chosen and (chosen in BIT_TABLES or not is_bit or self._sheet.form is Form.PLAIN):
            return chosen
        if self._sheet.form is not Form.PLAIN:
            self._assume(
                "As in VOLTTRON, Writable rows are in the holding and coil tables, and others are inputs."
            )
            if access == "both":
                return "coil" if is_bit else "holding"
            return "discrete" if is_bit else "input"
        if is_bit:
            mend = "add a column Table, or --table"
            raise BadCell("type", row["type"], f"which may be a coil, a discrete input or a register; {mend}")
        if self._sheet.columns["address"].key == "inputregister":
            return "input"
        self._assume("Rows that name no table are holding registers (--table).")
        return "holding"

    def _scaled(self, entry: Entry) -> Entry:
        row = entry.row
        if entry.layout.type == "text":
            return entry
        unit, step = unit_and_step(row["unit"])
        transform, scale = Transform(), None
        if not is_nothing(row["transform"]):
            transform = transform_of(row["transform"], entry.layout)
        if re.fullmatch(r"[^\W\d]\w*[_ ]?sf", row["scale"], re.IGNORECASE):  # SunSpec's way
            transform, scale = transform._replace(exponent_row=row["scale"]), 1.0
        elif (scale := self._scales.of(row)) is None:
            unit, scale = RAW, 1.0
        factors = [factor for factor in (step, transform.scale, scale) if factor != 1]
        if len(factors) > 1:
            raise BadCell("scale", row["scale"] or row["transform"], "and another beside it; remove one")
        if 0 in factors:
            raise BadCell("scale", row["transform"] or row["unit"], "which hides every value; correct it")
        offset, unit = self._scales.offset_of(row), unit or unit_in_name(row["name"])
        if transform.divisor_row:
            self._assume("scale_reg gives no value unless its register holds 1, 10, 100, 1000 or 10000.")
        return replace(
            entry, scale=step * transform.scale * scale, offset=offset, unit=unit, transform=transform
        )


def _access(row: Row) -> Access | None:
    for text in (row["access"], row["writable"]):
        if key_of(text) in _ACCESS:
            return _ACCESS[key_of(text)]
    if not is_nothing(row["access"]):
        raise BadCell("access", row["access"], "which is not understood; write R, W or RW")
    if "writable" in row.cells:
        return "both" if flag("Writable", row["writable"]) else "read"
    return None


def _listed_table(row: Row, by_address: Table | None) -> Table | None:
    if is_nothing(text := row["table"]):
        return by_address
    if (table := table_named(text) or table_of_functions(text)) is None:
        raise BadCell("table", text, "which is not understood; write holding, input, coil or discrete")
    if by_address not in (None, table):
        raise BadCell("table", text, f"but its address is in the {by_address} table; correct either")
    return table


def _suited(row: Row, layout: Layout, table: Table, bit: int | None) -> Layout:
    if table in BIT_TABLES and (layout.type != "bit" or bit is not None):
        raise BadCell("type", row["type"], f"but the {table} table holds single bits; correct either")
    if bit is not None and layout.type[0] in "ft":
        raise BadCell("bit", row["bit"], f"but a {layout.type} has no bits to pick; correct either")
    return replace(layout, type="u16") if layout.type == "bit" and table not in BIT_TABLES else layout
