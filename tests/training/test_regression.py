import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

from edge.training.regression import fit_quantile, pinball


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_it_loses_as_little_as_a_linear_program(share):
    random, rows = np.random.default_rng(1), 400
    inputs = np.column_stack([np.ones(rows), random.uniform(0, 2, (rows, 2))])
    targets = inputs @ [1, 2, -1] + random.exponential(1, rows)
    exact = linprog(
        np.concatenate([np.zeros(3), np.full(rows, share), np.full(rows, 1 - share)]),
        A_eq=np.hstack([inputs, np.eye(rows), -np.eye(rows)]),
        b_eq=targets,
        bounds=[(None, None)] * 3 + [(0, None)] * 2 * rows,
    )
    weights = fit_quantile(inputs, targets, share, ridge=1e-9)
    assert pinball(targets - inputs @ weights, share).sum() == approx(exact.fun, rel=0.005)


def test_the_ridge_shares_a_weight_between_equal_inputs():
    values = np.random.default_rng(1).normal(size=200)
    assert fit_quantile(np.column_stack([values, values]), values, 0.5, ridge=0.05) == approx(
        [0.5, 0.5], abs=0.01
    )
