"""What the checker is told of a device."""

import math
from typing import NamedTuple


class Measurement(NamedTuple):
    """A device's latest reply, and when it came. NaN is no value; a point that it lacks takes the default."""

    at_s: float = -math.inf
    p_kw: float = math.nan
    soc_pct: float = math.nan
    available_kw: float = math.nan
    max_charge_kw: float = math.inf  # sizes, so never negative
    max_discharge_kw: float = math.inf
    available: float = 1.0
    asleep: float = 0.0
    q_kvar: float = math.nan
    voltage_v: float = math.nan
    current_a: float = math.nan
    frequency_hz: float = math.nan
    ambient_c: float = math.nan
    top_oil_c: float = math.nan
    position: float = math.nan
