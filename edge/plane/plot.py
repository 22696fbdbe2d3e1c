"""A series as bars in a terminal. A column covers all its steps' values, so no spike can hide."""

import math
from collections.abc import Sequence

_COLUMNS, _ROWS = 96, 8


def plot(values: Sequence[float | None], first: str, last: str) -> list[str]:
    """`first` and `last` label the ends of the time axis."""
    known = [value for value in values if value is not None]
    low, high = min([0.0, *known]), max([0.0, *known])
    height = (high - low) / _ROWS or 1.0
    rows_above, rows_below = (math.ceil(size / height - 1e-9) for size in (high, -low))
    columns = [
        [value for value in values[start : max(end, start + 1)] if value is not None]
        for start, end in _spans(len(values))
    ]

    def bars(side: int, row: int) -> str:
        return "".join(_cell(column, side, row * height, height) for column in columns)

    lines = [bars(1, row) for row in reversed(range(rows_above))]
    lines += ["".join("─" if column else "·" for column in columns)]
    lines += [bars(-1, row) for row in range(rows_below)]
    labels = {0: f"{high:g}", len(lines) - 1: f"{low:g}", rows_above: "0"}
    width = max(map(len, labels.values()))
    drawn = [f"{labels.get(row, ''):>{width}} │{line}".rstrip() for row, line in enumerate(lines)]
    return [*drawn, f"{'':>{width}}  {first}{last:>{len(columns) - len(first)}}"]


def _spans(count: int) -> list[tuple[int, int]]:
    width = _COLUMNS if count > _COLUMNS else _COLUMNS // count * count
    return [(column * count // width, (column + 1) * count // width) for column in range(width)]


def _cell(column: Sequence[float], side: int, foot: float, height: float) -> str:
    """Anything above the row's foot shows."""
    size = max((side * value for value in column), default=0.0) - foot
    if size <= 1e-9 * height:
        return " "
    return "█" if size > height / 2 else "▄" if side > 0 else "▀"
