"""Keeps a result small, and its text inert, whatever a site's size or a stranger's words."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

MAX_RESULT_CHARS = 40_000
MAX_TEXT_CHARS = 1000


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=repr)


def clip(text: str) -> str:
    """Spells out line breaks and invisible characters, by which quoted text could pose as something else."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: MAX_TEXT_CHARS + 1])
    return shown if len(shown) <= MAX_TEXT_CHARS else f"{shown[: MAX_TEXT_CHARS - 1]}…"


def trimmed(whole: dict[str, Any]) -> dict[str, Any]:
    """Shortens its largest list until it fits, and says so in `left_out`."""
    result: dict[str, Any] = _clipped(whole)
    left_out = Counter[str]()
    while len(as_text(result)) > MAX_RESULT_CHARS:
        path, items = max(_lists(result, ""), key=lambda found: _spare_chars(found[1]))
        kept = 3 * len(items) // 4
        left_out[path] += len(items) - kept
        del items[kept:]
        result["left_out"] = dict(left_out)
    return result


def _spare_chars(items: list[Any]) -> tuple[int, int]:
    """A list's first item goes last of all: it is better to shorten the lists inside that item."""
    return len(as_text(items[1:])), len(items)


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_clipped(each) for each in value]
    return clip(value) if isinstance(value, str) else value


def _lists(value: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _lists(each, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        yield path, value
        for each in value:
            yield from _lists(each, path)
