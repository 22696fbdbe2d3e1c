"""Linear quantile regression with a ridge penalty, by reweighted least squares."""

import numpy as np

from edge.advisors.history import Floats

_ROUNDS = 30
_LEAST_MISS = 0.01  # of the mean target: rounds off the loss's corner, where a weight would be infinite
_LEAST_SCALE = 1e-4  # of the largest input: with targets near zero, the ridge would be lost in rounding


def pinball(misses: Floats, share: float) -> Floats:
    """The loss whose mean the quantile `share` makes least. A miss is the truth less the forecast."""
    return np.maximum(share * misses, (share - 1) * misses)


def fit_quantile(inputs: Floats, targets: Floats, share: float, ridge: float) -> Floats:
    """Minimises the mean pinball loss over the mean |target|, plus ridge / 4 * |weights|²."""
    weights = np.zeros(inputs.shape[1])
    if not (scale := max(np.abs(targets).mean(), _LEAST_SCALE * np.abs(inputs).max())):
        return weights
    inputs, targets = inputs / scale, targets / scale
    penalty = ridge * len(targets) * np.eye(len(weights))
    tilt = (2 * share - 1) * inputs.sum(axis=0)
    for _ in range(_ROUNDS):
        weighted = inputs.T / np.maximum(np.abs(targets - inputs @ weights), _LEAST_MISS)
        weights = np.linalg.solve(weighted @ inputs + penalty, weighted @ targets + tilt)
    return weights
