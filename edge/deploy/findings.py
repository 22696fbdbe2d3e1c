"""What an examination of the box finds."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    topic: str
    result: Literal["ok", "warning", "failed"]
    detail: str
