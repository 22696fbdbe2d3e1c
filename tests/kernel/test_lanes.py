"""Arithmetic on lanes, interpreted and compiled, against NumPy."""

import numpy as np
import pytest
from pytest import approx

from edge.control import compiled
from edge.control.lanes import FourLanes, TwoLanes, lanes, larger, total
from edge.control.records import Record, new_table


class Sums(Record):
    flag: bool  # so that the lanes are aligned only as a float is
    one: FourLanes
    other: FourLanes
    mixed: FourLanes
    spread: FourLanes
    pair: TwoLanes


@pytest.mark.parametrize("is_compiled", [False, True])
def test_lanes_agree_with_numpy(is_compiled):
    source_digest = compiled._source_digest()

    def work(rows):
        _ = source_digest  # or Numba would keep a build from before a change to `simd`
        for row in rows:
            one, other = row.one, row.other
            row.mixed = (
                (one * other - 2.0 * one) / (other + 9.0) + larger(one, other) - 3.0 / larger(one, 0.5)
            )
            row.mixed += lanes(1.0, 2.0, 3.0, 4.0)
            row.spread = other[2]
            row.pair = lanes(total(one), one[3]) * 0.5

    rows = new_table(Sums, 20)
    rows["one"], rows["other"] = one, other = np.random.default_rng(1).uniform(-5, 5, (2, 20, 4))
    (compiled._compile(work, rows) if is_compiled else work)(rows)
    mixed = (one * other - 2 * one) / (other + 9) + np.maximum(one, other) - 3 / np.maximum(one, 0.5)
    assert rows["mixed"] == approx(mixed + np.arange(1, 5), abs=1e-12)
    assert (rows["spread"] == other[:, 2:3]).all()
    assert rows["pair"] == approx(np.c_[one.sum(axis=1), one[:, 3]] / 2, abs=1e-12)
