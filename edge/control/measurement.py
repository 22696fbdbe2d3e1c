"""What the checker is told of a device."""

import math
from typing import NamedTuple


class Measurement(NamedTuple):
    """A device's latest reply, and when it came. NaN is no value."""

    at_s: float = -math.inf
    p_kw: float = math.nan
    soc_pct: float = math.nan
    available_kw: float = math.nan
    q_kvar: float = math.nan
    voltage_v: float = math.nan
    current_a: float = math.nan
    frequency_hz: float = math.nan
    ambient_c: float = math.nan
    top_oil_c: float = math.nan
    position: float = math.nan
