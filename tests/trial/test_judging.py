import math

import numpy as np
import pytest

from hil.trial.expectations import Expectation, judge
from hil.trial.result import Trace

NAN = math.nan
WHILE_B = {"signal": "b.p_kw", "min": 1}
TIMES_S = {"start": 0, "step": 0.2, "end": 0.4}


def judged(values, times_s=TIMES_S, signal="a.p_kw", others=(0, 0, 0, 0, 0), **keys):
    signals = {
        "a.p_kw": np.array(values, float),
        "b.p_kw": np.array(others, float),
        "b.q_kvar": np.full(5, 99),
    }
    expectation = Expectation.model_validate({"says": "So", "signal": signal, **keys})
    return judge(expectation, Trace(np.array([0, 0.1, 0.2, 0.3, 0.4]), signals), times_s)


@pytest.mark.parametrize(
    ("values", "keys", "verdict"),
    [
        ([1, 2, 3, 4, 5], {"min": 1, "max": 5}, "PASS"),
        ([1, 2, 3, 4, 5.001], {"max": 5}, "FAIL"),
        ([0.999, 2, 3, 4, 5], {"min": 1}, "FAIL"),
        ([9, 9, 5, 5.5, 4.5], {"near": 5, "within": 0.5, "from_s": "step"}, "PASS"),
        ([9, 9, 5, 5, 5], {"near": 5, "from_s": "step - 0.15"}, "FAIL"),
        ([5, 5, 5, 9, 9], {"near": 5, "to_s": "start + 0.1 + 0.15"}, "PASS"),
        ([5, 5, NAN, 5, 5], {"max": 5}, "FAIL"),
        ([0, NAN, 7, 0, 0], {"min": 7, "ever": True}, "PASS"),
        ([7, 0, 0, 0, 0], {"min": 7, "ever": True, "from_s": "step"}, "FAIL"),
        ([NAN] * 5, {"min": 7, "ever": True}, "FAIL"),
        ([1, 1, 1, 1, 1], {"max": 5, "from_s": 0.11, "to_s": 0.19}, "NOT RUN"),
        ([1, 1, 1, 1, 1], {"max": 5, "from_s": "never"}, "NOT RUN"),
        ([1, 1, 1, 1, 1], {"max": 5, "signal": "*.p_kw"}, "PASS"),
        ([9, 9, 0, 0, 9], {"max": 0, "whenever": WHILE_B, "others": [0, 0, 1, 1, 0]}, "PASS"),
        ([9, 9, 0, 0, 9], {"max": 0, "whenever": WHILE_B, "others": [0, 1, 1, 1, 0]}, "FAIL"),
        ([0, 0, 0, 0, 0], {"max": 0, "whenever": WHILE_B}, "NOT RUN"),
        ([1, 1, 1, 1, 1], {"max": 5, "signal": "*.p_kw", "others": [0, 6, 0, 0, 0]}, "FAIL"),
        ([0, 7, 0, 0, 0], {"min": 7, "signal": "*.p_kw", "ever": True}, "FAIL"),
    ],
)
def test_the_verdict(values, keys, verdict):
    assert judged(values, **keys).verdict == verdict


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({"max": 5}, "NOT RUN"),
        ({"max": 2}, "FAIL"),
        ({"min": 3, "ever": True}, "PASS"),
        ({"min": 5, "ever": True}, "NOT RUN"),
    ],
)
def test_a_window_that_was_cut_short_counts_only_for_what_was_seen(keys, verdict):
    assert judged([1, 2, 3, 2, 1], TIMES_S | {"end": math.inf}, **keys).verdict == verdict


@pytest.mark.parametrize(("to_s", "verdict"), [(1, "PASS"), (9, "NOT RUN")])
def test_a_window_in_which_the_rig_stalled_is_no_pass(to_s, verdict):
    trace = Trace(np.array([0, 0.5, 1, 8.5, 9]), {"a.p_kw": np.zeros(5)})
    expectation = Expectation(says="So", signal="a.p_kw", max=1, to_s=to_s)
    assert judge(expectation, trace, TIMES_S).verdict == verdict


def test_a_failure_names_its_worst_sample():
    check = judged([0, 6, 0, 8, 0], signal="*.p_kw", others=[0, 0, 7, 0, 0], max=5)
    assert check.found == "a.p_kw was 8 kW at 0.30 s; wanted at most 5 kW from 0.00 s to 0.40 s."
    assert (check.worst, check.band.signal) == ((0.3, 8), "a.p_kw")
