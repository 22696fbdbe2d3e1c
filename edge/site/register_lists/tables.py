"""The names and function codes by which lists give a Modbus table."""

import re

from edge.site.profiles.points import Table
from edge.site.register_lists.cells import by_spelling, key_of

_SPELLINGS: dict[Table, str] = {
    "holding": "holding holdingregister hr 4x analogoutputholdingregister",
    "input": "input inputregister ir 3x analoginputregister",
    "coil": "coil coilstatus 0x discreteoutputcoil",
    "discrete": "discrete discreteinput di inputstatus 1x discreteinputcontact",
}
_NAMES = by_spelling(_SPELLINGS)
_READ_BY: dict[int, Table] = {1: "coil", 2: "discrete", 3: "holding", 4: "input"}
_WRITTEN_BY: dict[int, Table] = {5: "coil", 15: "coil", 6: "holding", 16: "holding"}


def table_named(text: str) -> Table | None:
    key = key_of(text)
    return _NAMES.get(key) or _NAMES.get(key.removesuffix("s"))


def table_of_functions(text: str) -> Table | None:
    """Such as "FC04", or "3, 6, 16". A register that 3 and 4 both read is a holding register."""
    found = re.findall(r"0x([0-9a-f]{1,2})\b|([0-9a-f]{2})h\b|([0-9]{1,3})", text.lower().replace("fc", " "))
    codes = [
        int(decimal) if decimal else int(prefixed or suffixed, 16) for prefixed, suffixed, decimal in found
    ]
    tables = {(_READ_BY | _WRITTEN_BY).get(code) for code in codes}
    if tables == {"holding", "input"}:
        return "holding"
    return tables.pop() if len(tables) == 1 else None
