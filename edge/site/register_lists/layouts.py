"""How a row's value is laid out in registers: its type, its length and the order of its bytes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from edge.site.profiles.points import MAX_READ_WORDS, Order
from edge.site.register_lists.cells import BadCell, by_spelling, flag, is_nothing, key_of, whole_number
from edge.site.register_lists.choices import Choices
from edge.site.register_lists.columns import Column, Role
from edge.site.register_lists.sheet import Row

_TYPES = by_spelling(
    {
        "i16": "short signedshort sunssf",
        "u16": "ushort unsignedshort word",
        "i32": "long signedlong dint",
        "u32": "ulong unsignedlong udint dword",
        "i64": "lint",
        "u64": "ulint qword",
        "f32": "float real single ieee754 ieee754float ieeefloat",
        "f64": "double lreal",
        "bit": "bit bool boolean coil",
        "text": "string str text ascii utf8",
    }
)
# These need a number of bits: in the name, or from the length.
_FAMILIES = by_spelling(
    {
        "i": "i s int sint integer signed signedint signedinteger ints",
        "u": "u uint unsigned unsignedint unsignedinteger intu bitfield bitmap bitmask enum acc",
        "f": "f float real floatingpoint",
    }
)
_STRUCT_CODES = by_spelling(
    {"i16": "h", "u16": "H", "i32": "i l", "u32": "I L", "i64": "q", "u64": "Q", "f32": "f", "f64": "d"}
)
# Whether the words, and the bytes in each, are swapped.
_ORDERS = by_spelling(
    {
        (False, False): "abcd ab big bigendian be highfirst highwordfirst msw mswfirst",
        (True, False): "cdab lowwordfirst lsw lswfirst wordswap wordswapped",
        (False, True): "badc ba byteswap byteswapped",
        (True, True): "dcba",
    }
)
_LITTLE = ("little", "littleendian", "le", "lowfirst")
_LENGTH_UNITS_PER_WORD = (1, 2, 16)  # registers, bytes, bits


@dataclass(frozen=True)
class Layout:
    type: str
    words: int
    swaps_words: bool = False
    swaps_bytes: bool = False

    @property
    def keys(self) -> dict[str, str | int]:
        """As a profile has them."""
        keys: dict[str, str | int] = {"type": self.type}
        if self.type == "text":
            return keys | {"length": self.words}
        if self.swaps_words and self.words > 1:
            keys["word_order"] = "little"
        return keys | {"byte_order": "little"} if self.swaps_bytes and self.type != "bit" else keys


class Layouts:
    def __init__(self, columns: dict[Role, Column], rows: Sequence[Row], choices: Choices) -> None:
        self._order_column, self._choices = columns.get("order"), choices
        self._per_word = _length_per_word(columns["length"], rows) if "length" in columns else None

    def of(self, row: Row, words_by_address: int | None) -> Layout:
        text, words = row["type"], self._listed_words(row) or words_by_address
        if re.match(r"[<>!=@]|[a-zA-Z]$", text):
            layout = _of_struct(text)
        else:
            layout = Layout(*_named(text, words), *self._order(row))
        if words is not None and words != layout.words:
            mend = "correct either, and give each value a row of its own"
            raise BadCell("type", text, f"which does not fill its {words} registers exactly; {mend}")
        if not 1 <= layout.words <= MAX_READ_WORDS:
            raise BadCell("type", text, f"which no request can hold; keep to {MAX_READ_WORDS} registers")
        swaps_words = layout.swaps_words != flag("word swap", row["swapped"])
        return replace(
            layout,
            swaps_words=_overruled(swaps_words, self._choices.word_order),
            swaps_bytes=_overruled(layout.swaps_bytes, self._choices.byte_order),
        )

    def _listed_words(self, row: Row) -> int | None:
        if is_nothing(row["length"]) or _TYPES.get(key_of(row["type"])) == "bit":
            return None
        if self._per_word is None:
            mend = "head the column Registers or Bytes"
            raise BadCell("length", row["length"], f"which may be in registers or in bytes; {mend}")
        return -(-whole_number("length", row["length"], 1, 0xFFFF) // self._per_word)

    def _order(self, row: Row) -> tuple[bool, bool]:
        key = key_of(row["order"])
        if self._order_column is None or is_nothing(row["order"]):
            return False, False
        if self._order_column.key == "wordorder" and key in _LITTLE:
            return True, False
        if key not in _ORDERS:
            raise BadCell("order", row["order"], "which is not definite; write ABCD, CDAB, BADC or DCBA")
        return _ORDERS[key]


def _overruled(is_swapped: bool, chosen: Order | None) -> bool:
    return is_swapped if chosen is None else chosen == "little"


def _length_per_word(column: Column, rows: Sequence[Row]) -> int | None:
    """By its heading, or else by what most of the types and lengths agree on."""
    if column.says("byte|word|reg"):
        return 2 if column.says("byte") else 1
    ratios = []
    for row in rows:
        with suppress(BadCell):
            type_name, words = _named(row["type"], None)
            if type_name not in ("bit", "text"):
                ratios.append(whole_number("length", row["length"], 1, 0xFFFF) / words)
    return next((unit for unit in _LENGTH_UNITS_PER_WORD if ratios.count(unit) > len(ratios) / 2), None)


def _named(text: str, words: int | None) -> tuple[str, int]:
    """The profile's type, and its number of registers."""
    if found := re.fullmatch(r"string ?\[([0-9]{1,4})\]", text.lower()):  # in bytes, as VOLTTRON has it
        return "text", (int(found[1]) + 1) // 2
    key = key_of(text)
    type_name = _TYPES.get(key)
    sized = re.fullmatch(r"([a-z]*)(16|32|64)(?:bits?|t)?([a-z]*)", key)
    if sized and (family := _FAMILIES.get(sized[1] + sized[3])):
        type_name = family + sized[2]
    elif type_name == "text" or (type_name is None and key in _FAMILIES):
        if words is None:
            mend = "write one such as int16, uint32 or string[8], or add a column Registers"
            raise BadCell("type", text, f"which does not say how long it is; {mend}")
        if type_name:
            return type_name, words
        type_name = f"{_FAMILIES[key]}{16 * words}"
    if type_name not in _TYPES.values():
        mend = "write one such as int16, uint32, float32, bool or string[8]"
        raise BadCell("type", text, f"which a profile cannot read; {mend}")
    assert type_name
    return type_name, 1 if type_name == "bit" else int(type_name[1:]) // 16


def _of_struct(text: str) -> Layout:
    """A format of Python's `struct`, which VOLTTRON applies to the registers' bytes as they arrive."""
    if found := re.fullmatch(r"[<>!]([0-9]{1,4})s", text):
        return Layout("text", (int(found[1]) + 1) // 2)
    if text[0] not in "<>!":
        raise BadCell("type", text, "whose byte order depends on the computer; begin it with > or <")
    if (type_name := _STRUCT_CODES.get(text[1:].removeprefix("1"))) is None:
        mend = "write one of >h >H >i >I >l >L >q >Q >f >d, in which a capital means unsigned"
        raise BadCell("type", text, f"which a profile cannot read; {mend}")
    return Layout(type_name, int(type_name[1:]) // 16, text[0] == "<", text[0] == "<")
