"""From readings to findings, with no devices."""

import random
from itertools import product

import pytest

from edge.commissioning.diagnosis import Diagnosis, Part
from edge.commissioning.response import Echo, Hold, Response, response_of
from edge.site.site import load_site
from tests.commissioning.support import installed, plant_of

SETPOINTS_KW = (10, 0, 5, 0, 10, 0)
FACTORS = (1, -1, 10, -0.001)


def echo_of(reading_kw):
    """`reading_kw(index of the hold, seconds into it)`; the hold at rest is -1."""
    holds = [Hold(setpoint_kw) for setpoint_kw in (*SETPOINTS_KW, 0)]
    for index in range(-1, len(SETPOINTS_KW)):
        for tick in range(1, 41):
            holds[index].add(tick / 10, {"it": reading_kw(index, tick / 10)})
    return response_of("it", holds[-1], holds[:-1]).own


def asked_kw(index):
    return SETPOINTS_KW[index] if index >= 0 else 0


def test_a_delay_is_timed_through_a_little_noise():
    dice = random.Random(1)
    echo = echo_of(lambda index, at_s: -asked_kw(index - (at_s < 1.25)) + dice.gauss(0, 0.1))
    assert echo == (pytest.approx(-1, abs=0.03), 1.3)


@pytest.mark.parametrize(
    "reading_kw",
    [
        pytest.param(lambda index, _: min(asked_kw(index), 1), id="at a limit of its own"),
        pytest.param(lambda index, _: asked_kw(index) * (asked_kw(index) > 7), id="a dead band"),
        pytest.param(lambda index, _: asked_kw(index - 1), id="a whole move late"),
        pytest.param(lambda index, _: asked_kw(index - 2), id="two moves late"),
        pytest.param(lambda index, _: asked_kw(index) - 8 * (index > 2), id="a load switches"),
    ],
)
def test_moves_that_disagree_give_no_gain(reading_kw):
    assert echo_of(reading_kw).gain is None


@pytest.mark.parametrize("stride_kw", [0.05, 0.2, 0.5, 2])
def test_a_wandering_load_never_turns_a_meter_round(stride_kw):
    dice, load_kw = random.Random(2), 0

    def reading_kw(index, _):
        nonlocal load_kw
        load_kw += dice.gauss(0, stride_kw)
        return asked_kw(index) + load_kw

    gains = [gain for _ in range(100) if (gain := echo_of(reading_kw).gain)]
    assert all(gain > 0 for gain in gains)
    assert len(gains) == 100 or stride_kw > 0.05


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("site"), plant_of("battery", "pv")) as rig:
        return load_site(rig.site_path)


def seen(control, reading, meter):
    return Response(Echo(control * reading), {"meter": Echo(control * meter)}, 10 * reading)


@pytest.mark.parametrize("meter", [1, -1])
def test_beside_sound_pv_every_mistake_of_a_battery_is_named(site, meter):
    for control, reading in product(FACTORS, FACTORS):
        responses = {"battery": seen(control, reading, meter), "pv": seen(1, 1, meter)}
        (explanation,) = Diagnosis(site, responses).explanations
        assert explanation.factors == {
            Part("meter", "points"): meter,
            Part("battery", "controls"): pytest.approx(control),
            Part("battery", "points"): pytest.approx(reading),
            Part("pv", "controls"): 1,
            Part("pv", "points"): 1,
        }


def test_pv_whose_control_counts_the_curtailment_is_not_taken_for_a_reversed_meter(site):
    diagnosis = Diagnosis(site, {"pv": seen(-1, 1, 1)})
    assert (diagnosis.sign("pv"), diagnosis.sign("meter")) == ("wrong", "right")


def test_devices_with_one_profile_do_not_outvote_the_meter(site):
    diagnosis = Diagnosis(site, {"battery": seen(1, 1, 10), "pv": seen(1, 1, 10)})
    assert [each.meter_size for each in diagnosis.explanations] == [1, 10]
    assert (diagnosis.scale("meter"), diagnosis.scale("pv"), diagnosis.sign("pv")) == (None, None, "right")


@pytest.mark.parametrize(
    ("name", "gain", "expected"),
    [
        ("battery", 1, (None, None)),
        ("battery", -1, ("wrong", None)),
        ("battery", 10, (None, "wrong")),
        ("pv", 1, ("right", None)),
    ],
)
def test_without_the_meters_word_little_is_called_right(site, name, gain, expected):
    diagnosis = Diagnosis(site, {name: Response(Echo(gain), {"meter": Echo(None)}, 10)})
    assert (diagnosis.sign(name), diagnosis.scale(name)) == expected
