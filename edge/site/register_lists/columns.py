"""What the columns of a register list hold, by their headings."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from edge.site.register_lists.cells import key_of

Role = Literal[
    "name",
    "register_name",
    "address",
    "type",
    "table",
    "length",
    "bit",
    "unit",
    "scale",
    "offset",
    "transform",
    "access",
    "writable",
    "order",
    "swapped",
]

# For each role, headings by rank: a lower rank counts only where no higher one is present.
_HEADINGS: dict[Role, tuple[str, ...]] = {
    "name": (
        "volttronpointname",
        "name pointname signalname parametername variablename tagname fieldname",
        "registername",
        "signal parameter variable tag point label measurement bezeichnung",
        "description beschreibung",
    ),
    "register_name": ("registername referencepointname",),
    "address": (
        "address addr adr adresse pointaddress registeraddress regaddress regaddr startaddress "
        "startingaddress pduaddress protocoladdress wireaddress addressoffset registeroffset",
        "register reg registernumber registerno startregister holdingregister inputregister",
        "offset",
    ),
    "type": ("datatype datentyp valuetype", "type typ", "dataformat format encoding", "registertype"),
    "table": ("table registertype registertable objecttype area", "functioncode function fc readfunction"),
    "length": (
        "words registers regs wordcount registercount numberofregisters noofregisters numberofwords bytes",
        "length len size count quantity qty",
    ),
    "bit": ("bit bitnumber bitposition bitindex",),
    "unit": ("unit units uom engineeringunit engineeringunits unitofmeasure einheit",),
    "scale": (
        "scale scaling scalefactor scalingfactor sf factor faktor multiplier gain resolution divisor "
        "divider decimals decimalplaces skalierung",
    ),
    "offset": ("valueoffset", "offset"),
    "transform": ("transform",),
    "access": ("access rw readwrite accesstype accessmode zugriff",),
    "writable": ("writable writeable",),
    "order": ("wordorder byteorder endian endianness",),
    "swapped": ("mixedendian mixed wordswap swapwords",),
}
_QUALIFIER = re.compile(r"\(.*\)|\[.*\]|\b(?:modbus|hex|hexadecimal|dec|decimal|(?:0|1|zero|one).?based)\b")
_ANY_ONE_WILL_DO = ("name", "register_name")
_MAX_HEADING_CHARS = 80


class Column(NamedTuple):
    at: int
    heading: str

    @property
    def key(self) -> str:
        """The heading without what qualifies it."""
        return key_of(_QUALIFIER.sub(" ", self.heading[:_MAX_HEADING_CHARS].casefold().replace("_", " ")))

    def says(self, pattern: str) -> bool:
        return re.search(pattern, key_of(self.heading)) is not None


def candidates(headings: Sequence[str]) -> dict[Role, list[Column]]:
    """The columns that could have each role. More than one is a doubt."""
    by_key: dict[str, list[Column]] = {}
    for column in map(Column._make, enumerate(headings)):
        by_key.setdefault(column.key, []).append(column)
    found: dict[Role, list[Column]] = {}
    if "volttronpointname" in by_key and "pointaddress" in by_key and "register" in by_key:
        found["type"] = by_key.pop("register")  # VOLTTRON's "Modbus Register"
    for role, ranks in _HEADINGS.items():
        for rank in ranks:
            keys = [key for key in rank.split() if key in by_key]
            if keys and role not in found:
                keys = keys[:1] if role in _ANY_ONE_WILL_DO else keys
                found[role] = [column for key in keys for column in by_key.pop(key)]
    if "type" in by_key:
        found.setdefault("table", by_key["type"])  # beside "Data type"; the caller looks at its cells
    return found
