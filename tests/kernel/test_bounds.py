import math

import pytest

from edge.control.bounds import bound_by_device, bound_by_permit
from edge.control.image import Kind, Term
from tests.kernel.rows import device, row, ruling

# Between 10 and 90 %, and each per cent that is left allows 20 kW.
BATTERY = {"spec__min_soc_pct": 10, "spec__max_soc_pct": 90, "spec__kw_per_pct": 20, "soc__value": 50}
BATTERY |= {"spec__min_kvar": -70, "spec__max_kvar": 90, "spec__max_kva": 100}
PERMIT = {"min_kw": -40, "max_kw": 50, "min_kvar": -20, "max_kvar": 30}


def bounded(permit=None, **fields):
    battery = device(**BATTERY | fields)
    bound_by_device(battery)
    if permit:
        bound_by_permit(battery, row(Term, **permit))
    return battery


def asking(p_kw, q_kvar=None):
    return {"demand__p_kw": p_kw, "demand__q_kvar": q_kvar or 0, "demand__commands_q": q_kvar is not None}


def limited(low_kw, high_kw):
    return {"has_condition": True, "condition__low_kw": low_kw, "condition__high_kw": high_kw}


RANGES = {
    "half full": ({}, (-100, 100)),
    "nearly empty": ({"soc__value": 12}, (-100, 40)),
    "below empty": ({"soc__value": 5}, (-100, 0)),
    "nearly full": ({"soc__value": 89}, (-20, 100)),
    "above full": ({"soc__value": 95}, (0, 100)),
    "never read": ({"soc__at_s": -math.inf}, (0, 0)),
    "PV has no charge": ({"spec__kind": Kind.PV, "spec__min_kw": 0, "soc__value": 0}, (0, 100)),
    "live limits": (limited(-30, 60), (-30, 60)),
    "live limits past the rating": (limited(-500, math.inf), (-100, 100)),
    "or past what is left to give": (limited(-30, 60) | {"soc__value": 12}, (-30, 40)),
    "or to take": (limited(-30, 60) | {"soc__value": 89}, (-20, 60)),
}


@pytest.mark.parametrize(("fields", "range_kw"), RANGES.values(), ids=RANGES)
def test_power_tapers_with_the_energy_left(fields, range_kw):
    demand = bounded(**fields).demand
    assert (demand.low_kw, demand.high_kw) == (demand.hard_low_kw, demand.hard_high_kw) == range_kw
    assert (demand.low_kvar, demand.high_kvar) == (-70, 90)


VERDICTS = {
    "inside": (asking(50, -20), None),
    "idle": (asking(0, 0), None),
    "over by rounding": (asking(50 + 1e-9, -20 - 1e-9), None),
    "over by a watt": (asking(50.001), ("PERMIT_KW", 50, 50.001)),
    "under the permit": (asking(-41), ("PERMIT_KW", -40, -41)),
    "the permit's kvar": (asking(0, 31), ("PERMIT_KVAR", 30, 31)),
    "the rating comes first": (asking(101) | {"soc__value": 11}, ("RATING_KW", 100, 101)),
    "also before a live limit": (asking(101) | limited(-30, 45), ("RATING_KW", 100, 101)),
    "then the live limit": (asking(60) | limited(-30, 45) | {"soc__value": 11}, ("LIVE_LIMIT", 45, 60)),
    "then the charge": (asking(60) | {"soc__value": 11}, ("STATE_OF_CHARGE", 20, 60)),
    "the kvar rating": (asking(0, -71), ("RATING_KVAR", -70, -71)),
    "the circle": (asking(66, 88), ("RATING_KVA", 100, 110)),
    "kvar that no plan gives": (asking(0, 95) | {"demand__commands_q": False}, None),
    "kW that no plan gives": (asking(60, 0) | {"demand__commands_p": False}, None),
    "tracking has yet to ask": (asking(500) | {"demand__pooled": True}, None),
    "for more than a live limit too": (asking(500) | limited(-30, 45) | {"demand__pooled": True}, None),
}


@pytest.mark.parametrize(("fields", "verdict"), VERDICTS.values(), ids=VERDICTS)
def test_the_first_broken_rule_gives_the_verdict(fields, verdict):
    assert ruling(bounded(PERMIT, **fields).output.verdict) == verdict


@pytest.mark.parametrize(
    ("permit", "ranges"),
    [
        (PERMIT, (-40, 50, -20, 30)),
        ({key: 10 * limit for key, limit in PERMIT.items()}, (-100, 100, -70, 90)),
    ],
    ids=["narrower", "wider"],
)
def test_a_permit_narrows_the_devices_own_ranges_and_never_widens_them(permit, ranges):
    demand = bounded(permit, **asking(0, 0)).demand
    assert (demand.low_kw, demand.high_kw, demand.low_kvar, demand.high_kvar) == ranges
