"""How both reports put values into words."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

NOT_KNOWN = "not known"
STEP_FIGURES = ("p50", "p99", "max")

# What XML forbids, what UTF-8 cannot carry, and the overrides that would reverse the text around them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spells out each control character, so that the reader sees that it was there."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def fixed(value: float, decimals: int) -> str:
    return format(value, ".4g" if abs(value) >= 1e12 else f"z,.{decimals}f").replace("-", "\N{MINUS SIGN}")


def number(value: float, decimals: int = 4) -> str:
    return re.sub(r"\.0+$|(\.\d*[1-9])0+$", r"\1", fixed(value, decimals))


def amount(value: float, unit: str) -> str:
    return f"{number(value, 2 if abs(value) >= 100 else 4 if abs(value) < 2 else 3)} {unit}".rstrip()


def duration(length_s: float) -> str:
    if length_s < 120:
        return f"{number(length_s, 1)} s"
    minutes, seconds = divmod(round(length_s), 60)
    parts = zip((*divmod(minutes, 60), seconds), ("h", "min", "s"), strict=True)
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def utc(at_ms: float) -> datetime:
    return datetime.fromtimestamp(at_ms / 1000, UTC)


def some(names: Sequence[str], most: int = 4) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"
