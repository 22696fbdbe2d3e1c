import pytest

from edge.site.profiles.catalogue import shipped
from tests.site.support import PROFILE, assert_refused, write_files

KVAR_AT_10 = '[controls.q_kvar]\naddress = 10\ntype = "i16"\n[controls.p_kw]'


def position(keys):
    return f'[controls.position]\naddress = 20\ntype = "u16"\n{keys}\n[controls.p_kw]'


IN_THE_PROFILE = [
    ("address = 0", "adress = 0", "points.p_kw.adress is not a known key", "write address"),
    ("address = 0", "address = 400001", "points.p_kw.address is 400001", "at most 65535"),
    ("address = 0", "address = 65535", "points.p_kw.address leaves no room", "lower it"),
    ('"i32"', '"int32"', "points.p_kw.type is 'int32'", "'i32'"),
    ("scale = 0.001", "scale = 0", "points.p_kw.scale is 0", "one raw unit"),
    ("scale = 0.001", "scale = nan", "points.p_kw.scale is NaN", "a finite number"),
    ('"u16"', '"u16"\nno_value = [0xFFFFFFFF]', "points.soc_pct.no_value has 4294967295", "correct it"),
    ("[controls.p_kw]", "[control.p_kw]", "control is not a known key", "write controls"),
    ("[controls.p_kw]", "[controls.kw]", "controls.kw is not a known key", "write p_kw"),
    ("[controls.p_kw]", KVAR_AT_10, "controls.q_kvar.address overlaps", "give each its own"),
    ("[controls.p_kw]", position("open = 1\nclosed = 1"), "controls.position.closed is the same", "its own"),
    ("[controls.p_kw]", position("open = -1\nclosed = 1"), "controls.position.open is -1", "it or type"),
    ("[controls.p_kw]", position("open = 1"), "controls.position.closed is missing", "add it"),
    (
        "[controls.p_kw]",
        position("open = 1\nclosed = 2\nscale = 2"),
        "controls.position.scale does",
        "remove",
    ),
    ("address = 2", "address: 2", "is not valid TOML", "the line 'address: 2'"),
]
AGAINST_THE_SITE = [
    ("points.p_kw", "points.power", "devices.battery.profile has no [points.p_kw]", "add it there"),
    ("points.soc_pct", "points.soc", "devices.battery.profile has no [points.soc_pct]", "add it there"),
    ("controls.p_kw", "controls.q_kvar", "devices.battery.profile has no [controls.p_kw]", "add it there"),
    ('"i16"', '"u16"', "devices.battery.min_kw does not fit the profile's u16", "the type or scale"),
    ("scale = 0.01", "scale = 1000", "devices.battery.profile sets power in steps larger", "0.001 for watts"),
]


@pytest.mark.parametrize(("old", "new", "complaint", "mend"), IN_THE_PROFILE)
def test_a_mistake_in_a_profile_names_the_profile(tmp_path, old, new, complaint, mend):
    site_path = write_files(tmp_path, profile=PROFILE.replace(old, new))
    assert_refused(site_path, tmp_path / "inverter.toml", complaint, mend)


@pytest.mark.parametrize(("old", "new", "complaint", "mend"), AGAINST_THE_SITE)
def test_a_profile_that_does_not_suit_its_device_names_the_device(tmp_path, old, new, complaint, mend):
    site_path = write_files(tmp_path, profile=PROFILE.replace(old, new))
    assert_refused(site_path, site_path, complaint, mend)


def test_every_shipped_profile_loads_and_reads_something():
    assert shipped()
    for profile in shipped().values():
        assert profile.points
