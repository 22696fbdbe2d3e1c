"""Arithmetic on lanes, in Python, in the mutants' mirror and compiled, against NumPy."""

import numpy as np
import pytest
from pytest import approx

from edge.control import built, compiled
from edge.control.caches import prefetch
from edge.control.lanes import FourLanes, TwoLanes, lanes, larger, most, total, where_positive
from edge.control.records import Record, new_table, offset_of
from tests.mutation.mirror import interpreted


class Sums(Record):
    flag: bool  # so that the lanes are aligned only as a float is
    one: FourLanes
    other: FourLanes
    mixed: FourLanes
    spread: FourLanes
    pair: TwoLanes
    kept: FourLanes
    greatest: TwoLanes


_KEPT_AT = offset_of(Sums, "kept")
WAYS = {
    "python": lambda work, _: work,
    "mirror": lambda work, _: interpreted(work),
    "compiled": lambda work, rows: compiled.compile_entry(work, rows).entry_point,
}


@pytest.mark.parametrize("way", WAYS)
def test_lanes_agree_with_numpy(way):
    source_digest = built.source_digest()

    def work(rows):
        _ = source_digest  # or Numba would keep a build from before a change to `simd`
        for row in rows:
            prefetch(row, _KEPT_AT)
            one, other = row.one, row.other
            row.mixed = (
                (one * other - 2.0 * one) / (other + 9.0) + larger(one, other) - 3.0 / larger(one, 0.5)
            )
            row.mixed += lanes(1.0, 2.0, 3.0, 4.0)
            row.spread = other[2]
            row.pair = lanes(total(one), one[3]) * 0.5
            row.kept = where_positive(one, other)
            row.greatest = lanes(most(one), most(row.pair))

    rows = new_table(Sums, 20)
    one, other = np.random.default_rng(1).uniform(-5, 5, (2, 20, 4))
    one[0], one[1] = (0, 0.5, -0.5, -0.0), (-4, -3, -1, -2)
    rows["one"], rows["other"] = one, other
    WAYS[way](work, rows)(rows)
    mixed = (one * other - 2 * one) / (other + 9) + np.maximum(one, other) - 3 / np.maximum(one, 0.5)
    assert rows["mixed"] == approx(mixed + np.arange(1, 5), abs=1e-12)
    assert (rows["spread"] == other[:, 2:3]).all()
    assert rows["pair"] == approx(np.c_[one.sum(axis=1), one[:, 3]] / 2, abs=1e-12)
    assert (rows["kept"] == other * (one > 0)).all()
    assert set(one.argmax(axis=1)) == {0, 1, 2, 3}  # each lane has its turn
    assert (rows["greatest"] == np.c_[one.max(axis=1), rows["pair"].max(axis=1)]).all()


def test_an_offset_counts_the_padding_before_a_field():
    assert [offset_of(Sums, field) for field in ("flag", "one", "other")] == [0, 8, 40]
