"""What a forecaster takes and gives. Every tensor is float32, and starts with a batch of one."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from edge.advisors.forecast import QUANTILES, QUANTITIES, Forecast, Quantity, measured_kw
from edge.advisors.history import DAY_STEPS, RECENT_STEPS, STEP_MS, History, without_gaps

CLOCK = "week_step"
HISTORY_INPUTS: dict[str, Quantity] = {f"{quantity}_kw": quantity for quantity in QUANTITIES}
OUTPUTS: dict[str, Quantity] = {f"{quantity}_quantiles_kw": quantity for quantity in QUANTITIES}
OUTPUT_SHAPE = [1, len(QUANTILES), DAY_STEPS]
_WEEK_STEPS = 7 * DAY_STEPS
_EPOCH_WEEK_STEP = 3 * DAY_STEPS  # 1970 began on a Thursday
_MOST_OF_PEAK = 10.0
_LEAST_PEAK_KW = 1.0

Shapes = Mapping[str, Sequence[int]]
Tensors = Mapping[str, NDArray[np.float32]]


class BadModel(Exception):
    """A sentence about the model."""


def week_step(at_ms: int) -> int:
    """Half-hours since Monday 00:00 UTC."""
    return (at_ms // STEP_MS + _EPOCH_WEEK_STEP) % _WEEK_STEPS


def check_inputs(inputs: Shapes) -> None:
    for name, shape in inputs.items():
        if name not in (*HISTORY_INPUTS, CLOCK):
            raise BadModel(f"Its input {name[:40]!r} is none of {', '.join([*HISTORY_INPUTS, CLOCK])}.")
        longest = 1 if name == CLOCK else RECENT_STEPS
        if len(shape) != 2 or shape[0] != 1 or not 1 <= shape[1] <= longest:
            wanted = "[1, 1]" if name == CLOCK else f"[1, N], with a fixed N of at most {longest}"
            raise BadModel(f"Its input {name} has the shape {list(shape)}, not {wanted}.")


def check_outputs(outputs: Shapes) -> None:
    if not outputs:
        raise BadModel(f"It has no output; it needs {' or '.join(OUTPUTS)}.")
    for name, shape in outputs.items():
        if name not in OUTPUTS:
            raise BadModel(f"Its output {name[:40]!r} is none of {', '.join(OUTPUTS)}.")
        if list(shape) != OUTPUT_SHAPE:
            raise BadModel(f"Its output {name} has the shape {list(shape)}, not {OUTPUT_SHAPE}.")


def inputs_from(history: History, shapes: Shapes) -> Tensors:
    recent = history.before(history.end_ms)
    values = {name: without_gaps(measured_kw(recent, each)) for name, each in HISTORY_INPUTS.items()}
    values[CLOCK] = np.array([week_step(history.end_ms)], float)
    return {name: values[name][np.newaxis, -shape[1] :].astype(np.float32) for name, shape in shapes.items()}


def forecast_from(outputs: Tensors, history: History) -> Forecast:
    """Raises BadModel for what cannot be a forecast of this site. Quantiles that cross are sorted."""
    check_outputs({name: tensor.shape for name, tensor in outputs.items()})
    peak_kw = np.nanmax(np.abs(np.concatenate([[_LEAST_PEAK_KW], history.load_kw, history.pv_kw])))
    for name, tensor in outputs.items():
        if not np.isfinite(tensor).all():
            raise BadModel(f"Its output {name} is not finite.")
        if (largest_kw := np.abs(tensor).max()) > _MOST_OF_PEAK * peak_kw:
            raise BadModel(f"Its output {name} reaches {largest_kw:g} kW; the site's peak is {peak_kw:g}.")
    return {OUTPUTS[name]: np.sort(tensor[0].astype(float), axis=0) for name, tensor in outputs.items()}
