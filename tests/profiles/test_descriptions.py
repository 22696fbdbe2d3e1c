"""What the profiles of real devices tell the people who choose them."""

import pytest

from edge.site.profiles.catalogue import shipped
from edge.site.profiles.modbus import ModbusProfile

REAL = {
    name: profile
    for name, profile in shipped().items()
    if isinstance(profile, ModbusProfile) and not name.startswith("simulated-")
}
MODELS = [
    ("ABB", "B23 312-100", "meter", "abb-b23-meter"),
    ("Carlo Gavazzi", "EM24DINAV23XE1X", "meter", "gavazzi-em24e1-meter"),
    ("Carlo Gavazzi", "EM340-DIN AV2 3 X S1 X", "meter", "gavazzi-em300-meter"),
    ("Eastron", "SDM630-Modbus", "meter", "eastron-sdm630-meter"),
    ("Huawei", "SUN2000-10KTL-M1", "battery", "huawei-luna2000-battery"),
    ("Huawei", "SUN2000-10KTL-M1", "meter", "huawei-sun2000-meter"),
    ("Huawei", "SUN2000-10KTL-M1", "pv", "huawei-sun2000-pv"),
    ("Marstek", "Venus E Gen 2.0", "battery", "marstek-venuse2-battery"),
    ("Marstek", "Venus E Gen 3.0", "battery", "marstek-venuse3-battery"),
    ("SMA", "SB3.0-1AV-40", "pv", "sma-sunny-pv"),
    ("SMA", "SBS2.5-1VL-40", "battery", "sma-storage-battery"),
    ("SMA", "STP10.0-3SE-40", "battery", "sma-hybrid-battery"),
    ("Sungrow", "SH10RT", "battery", "sungrow-sh-battery"),
    ("Victron", "Cerbo GX", "meter", "victron-gx-meter"),
]


@pytest.mark.parametrize("name", REAL)
def test_a_profile_says_what_it_is_for_and_where_it_is_from(name):
    profile = REAL[name]
    maker, _family, role = name.split("-")
    assert maker in profile.maker.casefold()
    assert profile.kinds == [role if profile.controls.p_kw else "meter"]
    assert profile.models
    assert len(profile.sources) >= 2
    assert profile.notes
    assert "tried_on_hardware" in profile.model_fields_set


@pytest.mark.parametrize("name", [name for name, profile in REAL.items() if profile.controls.p_kw])
def test_the_notes_say_what_follows_a_lost_link(name):
    notes = " ".join(REAL[name].notes.split())
    assert "link is lost" in notes or "lost link" in notes


@pytest.mark.parametrize(("maker", "model", "kind", "name"), MODELS)
def test_a_nameplate_fits_one_profile(maker, model, kind, name):
    fitting = [key for key, profile in REAL.items() if profile.covers(maker, model) and kind in profile.kinds]
    assert fitting == [name]
