"""A list's column of scales, which some makers multiply by and others divide by."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from edge.site.register_lists.cells import NUMBER, BadCell, decimal_mark, is_nothing, number, whole_number
from edge.site.register_lists.columns import Column
from edge.site.register_lists.sheet import Row

Scaling = Literal["multiply", "divide", "exponent"]

_LARGEST_EXPONENT = 10


class Scales:
    def __init__(self, column: Column | None, rows: Sequence[Row], chosen: Scaling | None) -> None:
        self._is_decimals = column is not None and column.key.startswith("decimal")
        self._mark = decimal_mark(row[role] for row in rows for role in ("scale", "offset"))
        self.doubtful_row: Row | None = None
        self._scaling = chosen or (_by_heading(column) if column else None)
        if self._scaling is None:
            self.doubtful_row = next(filter(self._could_divide, rows), None)
            self._scaling = None if self.doubtful_row else "multiply"

    def _could_divide(self, row: Row) -> bool:
        """No list divides by 0.1 without also dividing by 10. And -1 may be a power of ten."""
        with suppress(BadCell):
            value = number("scale", row["scale"], self._mark)
            return value > 1 or value <= -1
        return False

    def of(self, row: Row) -> float | None:
        """What to multiply by; None if that is in doubt."""
        text = row["scale"]
        if is_nothing(text):
            return 1.0
        if self._is_decimals or self._scaling == "exponent":
            exponent = whole_number("scale", text, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            return 10.0 ** (-exponent if self._is_decimals else exponent)
        scaling = self._scaling
        if found := re.fullmatch(rf"(?:([*xX\u00d7])|1? ?[/\u00f7]) ?({NUMBER})", text):
            scaling, text = "multiply" if found[1] else "divide", found[2]
        if (value := number("scale", text, self._mark)) == 0:
            raise BadCell("scale", text, "which hides every value; correct it, or add --scales exponent")
        if scaling is None:
            return 1.0 if value == 1 else None
        return value if scaling == "multiply" else 1 / value

    def offset_of(self, row: Row) -> float:
        return 0.0 if is_nothing(row["offset"]) else number("offset", row["offset"], self._mark)


def _by_heading(column: Column) -> Scaling | None:
    if column.says("divi"):
        return "divide"
    return "multiply" if column.says("resolution|^decimal") else None
