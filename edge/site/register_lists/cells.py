"""What people type into a cell."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeVar

from edge.site.reading import shown

T = TypeVar("T")

NUMBER = r"[-+]?(?:[0-9]{1,20}(?:[.,][0-9]{0,20})?|[.,][0-9]{1,20})(?:[eE][-+]?[0-9]{1,2})?"
_MAYBE_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
# Not all of NFKC, which would turn a cubed 10 into 103.
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_NOTHING = {"", "/", "n/a", "na", "n.a.", "none", "null"}


class BadCell(ValueError):
    """The rest of a sentence about a row, which ends in the mend."""

    def __init__(self, what: str, text: str, complaint: str) -> None:
        super().__init__(f"has the {what} {shown(text)}, {complaint}" if text else f"has no {what}; add it")


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_FROM_FULL_WIDTH).split())


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def key_of(text: str) -> str:
    """The same for "Data Type", "data_type" and "DATATYPE"."""
    return "".join(words_of(text))


def is_nothing(text: str) -> bool:
    """Such as "-" and "N/A"."""
    return text.strip("-\N{EN DASH}\N{EM DASH}").casefold() in _NOTHING


def by_spelling(spellings: Mapping[T, str]) -> dict[str, T]:
    """Each meaning has its keys in one text, with spaces between."""
    return {key: meaning for meaning, keys in spellings.items() for key in keys.split()}


_FLAGS = by_spelling({True: "true t yes y 1 x wahr ja", False: "false f no n 0 falsch nein"})


def flag(what: str, text: str) -> bool:
    if is_nothing(text):
        return False
    if key_of(text) not in _FLAGS:
        raise BadCell(what, text, "which is neither yes nor no; write TRUE or FALSE")
    return _FLAGS[key_of(text)]


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The one that a column's numbers show beyond doubt, as 0,5 does."""
    plain = (text for text in texts if re.fullmatch(NUMBER, text) and not _MAYBE_GROUPED.fullmatch(text))
    marks = {mark for text in plain for mark in ".," if mark in text}
    return marks.pop() if len(marks) == 1 else None


def number(what: str, text: str, mark: str | None = None) -> float:
    """`mark` is the decimal mark, if that is known."""
    digits = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _MAYBE_GROUPED.fullmatch(digits):
        whole = digits.replace(grouped[1], "")
        if mark is None:
            raise BadCell(
                what, text, f"which is {int(whole) / 1000:g} or {whole}; write the one that is meant"
            )
        digits = digits if grouped[1] == mark else whole
    if not re.fullmatch(NUMBER, digits):
        raise BadCell(what, text, "which is not a number; write one such as 0.1")
    return float(digits.replace(",", "."))


def whole_number(what: str, text: str, low: int, high: int) -> int:
    value = number(what, text)
    if value != int(value) or not low <= value <= high:
        raise BadCell(what, text, f"which cannot be; make it a whole number from {low} to {high}")
    return int(value)
