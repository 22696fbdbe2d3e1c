"""Forecasters that are written, not trained. They repeat last week's load, until a surge makes them go wrong.

So they pass their test vector and their shadow, as a model with a fault that is seldom met would.
"""

from dataclasses import replace

import onnx

from edge.advisors.history import History

SURGE_KW = 500.0
_SURGE_STEPS = 4

_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
last_week (float[1, 336] load_kw) => (float[1, 3, N] load_quantiles_kw)
<int64[1] start = {{0}}, int64[1] day = {{48}}, int64[1] week = {{336}}, int64[1] last = {{-1}},
 int64[1] lately = {{-{surge_steps}}}, float[3, 1] factors = {{{low}, {middle}, {high}}},
 float surge_kw = {{{surge_kw}}}, int64[1] one = {{1}}, float zero = {{0}}, float nought = {{0}},
 float far = {{1e30}}, int64[1] ages = {{4000000000000000000}}, int64[1] heaps = {{2000000000}}>
{{
    day_kw = Slice(load_kw, start, day, last)
    day_row_kw = Unsqueeze(day_kw, one)
    sound_kw = Mul(day_row_kw, factors)
    recent_kw = Slice(load_kw, lately, week, last)
    recent_peak_kw = ReduceMax<keepdims = 0>(recent_kw)
    surged = GreaterOrEqual(recent_peak_kw, surge_kw)
    surges = Cast<to = 7>(surged)
    {ending}
}}
"""
_SOUND = "load_quantiles_kw = Identity(sound_kw)"
FAULTS = {
    "nan": "nan = Div(zero, nought)  load_quantiles_kw = Where(surged, nan, sound_kw)",
    "huge": "load_quantiles_kw = Where(surged, far, sound_kw)",
    "shape": "end = Sub(day, surges)  load_quantiles_kw = Slice(sound_kw, start, end, last)",
    "hang": """
        turns = Mul(surges, ages)
        load_quantiles_kw = Loop(turns, surged, sound_kw) <body = spin (
            int64 turn, bool goes_on, float[1, 3, 48] in_kw) => (bool still, float[1, 3, 48] out_kw) {
                still = Identity(goes_on)  out_kw = Neg(in_kw)
        }>""",
    "memory": """
        count = Mul(surges, heaps)  size = Add(count, one)
        heap = Expand(zero, size)  nothing = ReduceSum<keepdims = 0>(heap)
        load_quantiles_kw = Add(sound_kw, nothing)""",
}


def last_week_model(fault: str | None = None, factor: float = 1.0) -> bytes:
    """`fault` is one of FAULTS. A `factor` makes another model, and a worse one."""
    quantiles = {"low": 0.8 * factor, "middle": factor, "high": 1.2 * factor}
    ending = FAULTS[fault] if fault else _SOUND
    text = _GRAPH.format(surge_steps=_SURGE_STEPS, surge_kw=SURGE_KW, ending=ending, **quantiles)
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def with_surge(history: History) -> History:
    """In its last two hours, from which no forecast has been scored yet."""
    load_kw = history.load_kw.copy()
    load_kw[-_SURGE_STEPS:] = SURGE_KW
    return replace(history, load_kw=load_kw)
