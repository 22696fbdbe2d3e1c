"""Writes thinned traces as SVG paths, in whole relative steps to keep the page small."""

import numpy as np
from numpy.typing import NDArray

from hil.report.axes import ValueAxis
from hil.report.thinning import Columns, runs
from hil.trial.result import Samples

ROWS_PER_PX = 2


def line_path(columns: Columns, axis: ValueAxis) -> str:
    low, high = _rows(columns.low, axis), _rows(columns.high, axis)
    pairs = np.where(columns.falls, [high, low], [low, high]).T
    return "".join(_stroke(np.repeat(columns.places[run], 2), pairs[run].ravel()) for run in runs(columns))


def area_path(columns: Columns, axis: ValueAxis) -> str:
    places, low, high = columns.places, _rows(columns.low, axis), _rows(columns.high, axis)
    return "".join(
        _stroke(np.append(places[run], places[run][::-1]), np.append(high[run], low[run][::-1])) + "z"
        for run in runs(columns)
    )


def _rows(values: Samples, axis: ValueAxis) -> NDArray[np.intp]:
    shares = np.clip(np.nan_to_num((axis.high - values) / (axis.high - axis.low)), 0, 1)
    return np.rint(shares * axis.height_px * ROWS_PER_PX).astype(np.intp)


def _stroke(across: NDArray[np.intp], down: NDArray[np.intp]) -> str:
    steps: list[str] = []
    level = 0  # how far it has gone on the level since the last step that was written
    for right, lower in zip(np.diff(across).tolist(), np.diff(down).tolist(), strict=True):
        if level and (lower or right * level < 0):
            steps.append(f"h{level}")
            level = 0
        if lower:
            steps.append(f"l{right} {lower}" if right else f"v{lower}")
        else:
            level += right
    # Even a last step of 0 is written: its round cap draws a lone sample as a dot.
    return f"M{across[0]} {down[0]}{''.join(steps)}h{level}".replace(" -", "-")
