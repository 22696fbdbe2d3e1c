"""Choosing, listing and showing profiles."""

import re

import pytest

from edge.site.profiles import catalogue
from edge.site.site import load_site
from tests.operating.support import edge, edge_json
from tests.site import devices_page
from tests.site.support import PROFILE, assert_refused, write_files

BODY = PROFILE.partition("\n")[2]
REVISIONS = """
[[revisions]]
from_firmware = "2.9"
points.p_kw = { address = 29, type = "i16" }
[[revisions]]
from_firmware = "2.10"
points.p_kw = { address = 210, type = "i16" }
controls.q_kvar = { address = 12, type = "i16" }
"""
SHELF = {
    "acme-store": 'maker = "Acme"\nmodels = ["HX-*", "B1"]\nkinds = ["battery"]\n' + BODY,
    "acme-sun": 'maker = "Acme"\nmodels = ["HX-*", "S1"]\nkinds = ["pv"]\n' + BODY,
    "acme-other": 'maker = "Acme"\nmodels = ["B?"]\nkinds = ["battery"]\n' + BODY,
    "zenith": 'maker = "Zenith"\nmodels = ["Z"]\ntried_on_hardware = true\n' + BODY + REVISIONS,
    "nameless": BODY,
}
SHOWN = """\
name = "Acme \\u001b[2J store"
address_base = 1
sources = ["The maker's manual, edition 3"]
notes = "Turn on remote control.\\nThen wait."
points.p_kw = { table = "input", address = 101, type = "f32", scale = -0.001, word_order = "little" }
points.twice = { add = ["p_kw", "p_kw"], unit = "kW" }
enable = [{ address = 31, type = "u16", value = 3 }]
reversion = { timeout_s = 60, arm = [{ address = 41, type = "u16", carries = "timeout_s" }] }
[controls.p_kw]
address = 11
type = "i16"
before = [{ address = 21, type = "u16", value = 7 }]
"""


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    paths = {name: tmp_path / f"shipped-{name}.toml" for name in SHELF}
    for name, path in paths.items():
        path.write_text(f'name = "{name}"\n{SHELF[name]}')
    monkeypatch.setattr(catalogue, "shipped_paths", lambda: paths)
    catalogue.shipped.cache_clear()
    yield
    catalogue.shipped.cache_clear()


def chosen(folder, device, **keys):
    changes = {f"devices.{device}.{key}": value for key, value in keys.items()}
    return load_site(write_files(folder, changes)).devices[device].profile


def words_by_line(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("device", "maker", "model", "name"),
    [
        ("battery", "Acme", "HX-10", "acme-store"),
        ("pv", "Acme", "HX-10", "acme-sun"),
        ("battery", " ACME ", "hx-5 ", "acme-store"),
        ("battery", "Acme", "B2", "acme-other"),
    ],
)
def test_maker_model_and_kind_choose_a_profile(shelf, tmp_path, device, maker, model, name):
    assert chosen(tmp_path, device, profile={"maker": maker, "model": model}).name == name


@pytest.mark.parametrize(("firmware", "address"), [("2.8.7", 0), ("2.9", 29), ("V2.10", 210), ("11", 210)])
def test_firmware_chooses_the_revision_of_a_profile_for_any_kind(shelf, tmp_path, firmware, address):
    profile = chosen(tmp_path, "pv", profile={"maker": "Zenith", "model": "Z"}, firmware=firmware)
    assert profile.points["p_kw"].address == address


@pytest.mark.parametrize(
    ("profile", "complaint", "mend"),
    [
        ({"maker": "Akme", "model": "B2"}, "profile names a maker that has no", "write Acme"),
        ({"maker": "", "model": ""}, "profile names a maker that has no", "one of Acme, Zenith"),
        ({"maker": "Acme", "model": "Z"}, "profile names a model of Acme that has no", "edge profiles"),
        ({"maker": "Acme", "model": "S1"}, "profile names a model with no", "make kind pv"),
        ({"maker": "Acme", "model": "B1"}, "profile fits several", "one of acme-store, acme-other"),
        ({"maker": "Zenith", "model": "Z"}, "firmware gives no version", "add the device's own"),
        ({"maker": "Zenith", "model": "Z", "firmware": "3"}, "profile holds firmware", "move it out"),
        ({"maker": "Acme"}, "profile is not a path or a name", "model ="),
        ("acme-stor", "profile is neither a file nor", "write acme-store"),
    ],
)
def test_a_choice_that_fits_no_single_profile_is_refused(shelf, tmp_path, profile, complaint, mend):
    site_path = write_files(tmp_path, {"devices.battery.profile": profile})
    assert_refused(site_path, site_path, f"devices.battery.{complaint}", mend)


def test_a_file_comes_before_a_shipped_name(shelf, tmp_path):
    (tmp_path / "acme-sun").write_text(PROFILE)
    assert chosen(tmp_path, "pv", profile="acme-sun").name == "Inverter"


def test_the_list_says_what_each_profile_is_for(shelf):
    lines = words_by_line(edge("profiles").stdout)
    assert "acme-store Acme HX-*, B1 battery p_kw" in lines
    assert "zenith Zenith Z any p_kw, q_kvar" in lines
    assert lines[-1].startswith("Tried on hardware: zenith.")
    assert edge_json("profiles")["acme-sun"]["reads"] == ["p_kw", "soc_pct"]


def test_show_gives_wire_addresses_every_write_and_inert_text(tmp_path):
    (path := tmp_path / "store.toml").write_text(SHOWN)
    lines = words_by_line(edge("profiles", "show", path).stdout)
    expected = [
        r"Acme \x1b[2J store",
        "Not tried on hardware.",
        'p_kw kW input 100 f32 word_order = "little", scale = -0.001',
        'twice kW add = ["p_kw", "p_kw"]',
        "p_kw.before holding 20 u16 value = 7",
        'p_kw kW holding 10 i16 carries = "setpoint"',
        'enable table = "holding", address = 30, type = "u16", value = 3',
        'reversion.arm table = "holding", address = 40, type = "u16", carries = "timeout_s"',
        "The maker's manual, edition 3",
        "Then wait.",
    ]
    assert [line for line in lines if line in expected] == expected
    assert edge_json("profiles", "show", path)["controls"]["p_kw"]["address"] == 10


@pytest.mark.parametrize("name", catalogue.shipped_paths())
def test_every_shipped_profile_can_be_shown(name):
    profile, text = catalogue.shipped()[name], edge("profiles", "show", name).stdout
    assert set(profile.points) <= set(re.findall(r"^  (\S+)", text, re.MULTILINE))
    assert all(source in text for source in profile.sources)
    assert edge("profiles", "--json", "show", name).stdout == edge("profiles", "show", name, "--json").stdout


def test_show_suggests_a_name():
    result = edge("profiles", "show", "sunspek")
    assert (result.exit_code, result.stderr.rpartition("; ")[2]) == (2, "write sunspec.\n")


def test_the_table_of_devices_is_current():
    assert devices_page.PAGE.read_text(encoding="utf-8") == devices_page.page(), "run `make devices`"
