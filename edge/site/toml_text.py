"""Writes values as TOML, in which any text stays text."""

import re
from collections.abc import Mapping
from typing import Any


class Hex(int):
    """A pattern of bits."""

    def __str__(self) -> str:
        return f"0x{self:X}"


def quoted(text: str) -> str:
    """What a terminal might act on is spelt out, so that the file is safe to print."""
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    if 0xD800 <= ord(char) <= 0xDFFF:  # from a file name that is not UTF-8
        return "\ufffd"
    return char if char.isprintable() else f"\\U{ord(char):08X}"


def inline(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {pairs(value)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, bool):
        return str(value).lower()
    return quoted(value) if isinstance(value, str) else str(value)


def pairs(table: Mapping[Any, Any]) -> str:
    return ", ".join(f"{key_of(str(key))} = {inline(value)}" for key, value in table.items())


def key_of(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else quoted(key)
