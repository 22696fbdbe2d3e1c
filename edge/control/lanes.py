"""A few floats that are worked on side by side: small arrays in Python, and one SIMD register once compiled.

Reading a field gives a view in Python but a copy in compiled code, so do not read one and then overwrite it
while the old value is still needed.
"""

from typing import Annotated, Any

import numpy as np

Lanes = Any  # arithmetic with other lanes or a float, and `[index]`
LANE = np.dtype(float, metadata={"lane": True})
TwoLanes = Annotated[Lanes, (LANE, 2)]
FourLanes = Annotated[Lanes, (LANE, 4)]


def lanes(*values: float) -> Lanes:
    return np.array(values, float)


def larger(one: Lanes, other: Lanes) -> Lanes:
    return np.maximum(one, other)


def where_positive(tests: Lanes, values: Lanes) -> Lanes:
    """The values, with 0 in the other lanes."""
    return np.where(tests > 0, values, 0.0)


def total(values: Lanes) -> float:
    return float(values.sum())


def most(values: Lanes) -> float:
    return float(values.max())
