"""From the addresses of a list to those on the wire."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from edge.site.profiles.points import Table
from edge.site.reading import BadFile, shown
from edge.site.register_lists.cells import BadCell
from edge.site.register_lists.columns import Column
from edge.site.register_lists.sheet import Form, Row, Sheet

Counting = Literal["0", "1", "40001"]

_BY_FIRST_DIGIT: dict[str, Table] = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_LAST_ADDRESS = 0xFFFF
_LIKE_REFERENCES = range(30001, 50000)


class Listed(NamedTuple):
    """An address as the list has it."""

    value: int
    digits: str  # empty if it is hexadecimal
    names_table: bool = False  # as 4x0001 does
    words: int | None = None  # if it is a range


def listed_address(text: str, column: Column, counting: Counting | None) -> Listed:
    """Or a range, such as 5017-5018."""
    first, *rest = (
        _one(part, text, column, counting) for part in re.split(r" ?[-~\u2013] ?", text, maxsplit=1)
    )
    return first._replace(words=rest[0].value - first.value + 1) if rest else first


def _one(part: str, text: str, column: Column, counting: Counting | None) -> Listed:
    part = part.lower()
    if found := re.fullmatch(r"([134])x([0-9]{1,5})", part):
        return Listed(int(found[2]), found[1] + found[2].zfill(5), names_table=True)
    if found := re.fullmatch(r"0x([0-9a-f]{1,8})|([0-9a-f]{1,8})h", part):
        return Listed(int(found[1] or found[2], 16), "")
    if column.says("hex"):
        if re.fullmatch(r"[0-9a-f]{1,4}", part := part.replace(" ", "")):
            return Listed(int(part, 16), "")
        raise BadCell("address", text, "which is not hexadecimal, as its heading says; correct either")
    if re.fullmatch(r"[1-9][0-9]{0,2}(?:[ ']|[.,](?!000))[0-9]{3}", part):
        part = re.sub(r"[^0-9]", "", part)
    part = re.sub(r"[.,]00?$", "", part)
    is_padded = re.fullmatch(r"0[0-9]{3}", part) and int(part) > 9
    if is_padded and not column.says("dec") and counting != "40001":
        mend = "head the column Address (hex) or Address (dec)"
        raise BadCell("address", text, f"which may be hexadecimal; {mend}")
    if re.fullmatch(r"[0-9]{1,9}", part):
        return Listed(int(part), part)
    if re.fullmatch(r"[0-9a-f]{1,4}", part):
        raise BadCell("address", text, "which seems hexadecimal; head the column Address (hex)")
    if re.fullmatch(r"[0-9.,]+e\+[0-9]+", part):
        raise BadCell("address", text, "which a spreadsheet may have rounded; format the column as text")
    raise BadCell("address", text, "which is not understood; write it as 100, 0x64 or 40101")


def check_one_base(rows: Sequence[Row], column: Column) -> None:
    """If 1A is hexadecimal then so is 20, so leaving out the first would not do."""
    for row in rows if not column.says("hex") else ():
        if re.fullmatch(r"(?=.*[a-f])(?=.*[0-9])[0-9a-f]{2,4}", row["address"].lower()):
            mend = "correct it, or head the column Address (hex)"
            raise BadFile(f"{row} has the address {shown(row['address'])}, which seems hexadecimal; {mend}.")


def counting_of(sheet: Sheet, rows: Sequence[Row]) -> Counting | None:
    """How the list counts, if it shows that. None if no address can be read."""
    column, found = sheet.columns["address"], []
    for row in rows:
        with suppress(BadCell):
            found.append((row, listed_address(row["address"], column, "40001")))
    if not found:
        return None
    if any(own.names_table for _, own in found) or all(len(own.digits) == 6 for _, own in found):
        return "40001"
    references = [(row, own) for row, own in found if own.digits and own.value in _LIKE_REFERENCES]
    if sheet.form is Form.MODBUS or column.says("(0|zero)based|pdu|wire"):
        return "0"
    if not references and (sheet.form is Form.MODBUS_TK or any(own.value == 0 for _, own in found)):
        return "0"
    if column.says("(1|one)based") and not references:
        return "1"
    row, own = (references or found)[0]
    choices = [f"0 if it is {own.value} on the wire", f"1 if it is {own.value - 1}"]
    if references:
        choices.append(
            f"40001 if it is {_BY_FIRST_DIGIT[str(own.value)[0]]} register {own.value % 10000 - 1}"
        )
    complaint = f"has the address {shown(row['address'])}, and the list does not say how it counts"
    raise BadFile(f"{row} {complaint}; add --addresses {', or '.join(choices)}.")


def on_the_wire(listed: Listed, text: str, counting: Counting) -> tuple[int, Table | None]:
    """Also gives the table, if the address names one."""
    if counting == "40001":
        digits = listed.digits.zfill(5)
        table, address = _BY_FIRST_DIGIT.get(digits[0]), int(digits[1:]) - 1
        if table is None or not 0 <= address <= _LAST_ADDRESS:
            raise BadCell("address", text, "which is not one such as 40001; correct it or --addresses")
        return address, table
    address = listed.value - int(counting)
    if listed.names_table or not 0 <= address <= _LAST_ADDRESS:
        raise BadCell("address", text, f"which cannot be counted from {counting}; correct it or --addresses")
    return address, None
