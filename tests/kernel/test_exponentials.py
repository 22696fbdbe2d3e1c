import math

import numpy as np
from pytest import approx

from edge.control.exponentials import power, settled_share


def test_powers_agree_with_the_c_library():
    for base in np.geomspace(1e-3, 1e3, 61):
        for exponent in (0, 0.5, 0.8, 1, 1.3, 1.6, 2):
            assert power(base, exponent) == approx(math.pow(base, exponent), rel=1e-9, abs=0)


def test_the_power_of_next_to_nothing_is_next_to_nothing():
    for base in (0, 1e-300, 1e-30, 1e-9):
        for exponent in (0.5, 1.3, 2):
            assert power(base, exponent) == approx(math.pow(base, exponent), abs=1e-9)


def test_a_lag_settles_as_the_c_library_says():
    for time_constants in (0, *np.geomspace(1e-9, 1e3, 121), math.inf):
        assert settled_share(time_constants) == approx(-math.expm1(-time_constants), rel=1e-12, abs=0)
