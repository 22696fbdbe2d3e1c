"""Mistakes in the parts of a profile that span its tables, and the page that describes them."""

import re
import tomllib

import pytest

from edge.site.profiles import controls, modbus, points, profile
from edge.site.reading import BadFile
from edge.site.section import Section
from edge.site.site import load_site
from tests.site.support import FULL_PROFILE, assert_refused, write_feeder, write_files
from tests.site.test_manual import MANUAL, examples

PAGE = MANUAL.with_name("profiles.md")
VALID = """\
name = "Inverter"
points.p_kw = { address = 0, type = "i32", scale = 0.001 }
points.soc_pct = { address = 2, type = "u16" }
controls.p_kw = { address = 10, type = "i16", scale = 0.01 }
"""
AT_5 = 'address = 5, type = "u16"'
KVAR = 'controls.q_kvar = { address = 11, type = "i16", '
REVISION = '[[revisions]]\nfrom_firmware = "2"\n'
BEAT = f'heartbeat = {{ {AT_5}, carries = "counter", every_s = 1'
SIGN = 'before = [{{ address = {}, type = "u16", by_sign = {{ positive = 1, negative = {}, zero = 0 }} }}] }}'
TIMER = f'[reversion]\ntimeout_s = 60\narm = [{{ {AT_5}, carries = "timeout_s", '

MISTAKES = [
    ("address_base = 1", "points.p_kw.address is 0, but address_base counts from 1"),
    ("max_read_words = 1", "points.p_kw needs a read of 2 registers"),
    ('points.x = { address = 5, type = "bit" }', "points.x.type does not suit the holding table"),
    ('points.x = { address = 5, type = "text" }', "points.x.length goes with"),
    ('points.x = { address = 5, type = "text", length = 2, scale = 2 }', "points.x.scale does not apply"),
    ('points.x = { address = 5, type = "f32", mask = 1 }', "points.x.mask does not apply"),
    (f"points.x = {{ {AT_5}, mask = 0x10000 }}", "points.x.mask has bits"),
    (f'points.x = {{ {AT_5}, expect = ["A"] }}', "points.x.expect does not suit"),
    (f"points.x = {{ {AT_5}, map.on = 1 }}", "points.x.map is not a table of raw values"),
    (f"points.x = {{ {AT_5}, map.0 = 1, scale = 2 }}", "points.x.scale does not apply"),
    (f"points.x = {{ {AT_5}, otherwise = 1 }}", "points.x.otherwise does not apply"),
    (f'points.x = {{ {AT_5}, scale_factor = "sf" }}', 'points.x names "sf"'),
    (f'points.x = {{ {AT_5}, table = "input", scale_factor = "soc_pct" }}', "points.x.scale_factor cannot"),
    ('points.x = { address = 200, type = "u16", scale_factor = "soc_pct" }', "points.x needs a read of 199"),
    ('points.x = { add = ["pkw"] }', 'points.x names "pkw"'),
    ('points.x = { add = ["y"] }\npoints.y = { add = ["x"] }', "points.x is worked out from itself"),
    ("points.x = { add = [\"__import__('os')\"] }", "points.x names"),
    (f"points.available = {{ {AT_5}, every_s = 5 }}", "points.available must be read in every cycle"),
    (f'points.available.zero_if = ["x"]\npoints.x = {{ {AT_5}, every_s = 5 }}', "points.x must be read"),
    (f"enable = [{{ {AT_5} }}]", "enable[0].value is missing"),
    (f"enable = [{{ {AT_5}, value = -1 }}]", "enable[0].value is -1"),
    (f"enable = [{{ {AT_5}, value = 1, scale = 2 }}]", "enable[0].scale does not apply"),
    (f'enable = [{{ {AT_5}, carries = "setpoint" }}]', "enable[0] cannot carry setpoint"),
    (f"release = [{{ {AT_5}, value = 1, restore = true }}]", "release[0].restore is only for"),
    (f'heartbeat = {{ {AT_5}, carries = "timeout_s", every_s = 1 }}', "heartbeat carries timeout_s"),
    (KVAR + 'carries = "magnitude" }', "controls.q_kvar writes a magnitude with no direction"),
    (KVAR + "value = 1 }", "controls.q_kvar does not write the setpoint"),
    (KVAR + 'percent_of = "most_kw" }', 'controls.q_kvar names "most_kw"'),
    (KVAR + "refresh_s = 5, flash.writes_per_day = 9 }", "controls.q_kvar.refresh_s would wear out"),
    (REVISION + REVISION, "revisions[1].from_firmware is not after"),
    (REVISION + f"points.firmware = {{ {AT_5} }}", "revisions[0].points.firmware tells which device"),
    (REVISION + 'points.x.add = ["y"]', 'revisions[0].points.x names "y"'),
    (f"points.firmware = {{ {AT_5}, scale = 0.01 }}\n{REVISION}", "points.firmware cannot choose a revision"),
    (f'points.firmware.add = ["soc_pct"]\n{REVISION}', "points.firmware cannot choose a revision"),
    (
        f"points.firmware = {{ {AT_5} }}\n{REVISION.replace('2', '2.10')}",
        "revisions[0].from_firmware is not a whole number",
    ),
    (f"points.Max_Charge_kW = {{ {AT_5} }}", "points.Max_Charge_kW would be ignored by the gateway"),
    ('points.available = { address = 5, type = "text", length = 1 }', "points.available is text"),
    ('points.x = { add = ["p_kw"], offset = 1 }', "points.x.offset is for a register"),
    (f'points.x = {{ {AT_5}, zero_if = ["p_kw"] }}', "points.x.address is for a register"),
    (KVAR + 'carries = "magnitude", ' + SIGN.format(12, 1), "controls.q_kvar writes a magnitude with no"),
    (KVAR + 'carries = "magnitude", ' + SIGN.format(11, 2), "controls.q_kvar writes two parts"),
    (BEAT + ", wraps_at = 65537 }", "heartbeat.wraps_at is more than a u16 counts to"),
    (BEAT.replace("= 5", "= 10") + " }", "heartbeat.address overlaps controls.p_kw"),
    (f"[reversion]\ntimeout_s = 60\n{BEAT} }}", "reversion.heartbeat belongs to the whole profile"),
    (f"points.{BEAT} }}", "points.heartbeat belongs to the whole profile"),
    (REVISION + "enable = []", "revisions[0].enable belongs to the whole profile"),
    *(
        (f"{TIMER}scale = {scale} }}]", "reversion.arm[0] cannot hold the timeout of 60 s")
        for scale in (-1, 0.0001, 1000)
    ),
    (TIMER + 'percent_of = "rating" }]', "reversion.arm[0].percent_of does not apply to a time"),
]


@pytest.mark.parametrize(("added", "complaint"), MISTAKES)
def test_a_mistake_is_named(tmp_path, added, complaint):
    assert_refused(write_files(tmp_path, profile=VALID + added), tmp_path / "inverter.toml", complaint, "")


def test_a_direction_beside_an_unsigned_setpoint_suggests_its_magnitude(tmp_path):
    unsigned = VALID.replace('"i16", scale = 0.01 }', '"u16", scale = 0.01, ' + SIGN.format(12, 2))
    with pytest.raises(BadFile, match=r'min_kw has a sign .* add carries = "magnitude"'):
        load_site(write_files(tmp_path, profile=unsigned))


@pytest.mark.parametrize(
    ("carries", "key", "value"), [("safe_kw", "safe_kw", -2), ("timeout_s", "revert_after_s", 70_000)]
)
def test_a_fallback_that_its_register_would_clip_is_refused(tmp_path, carries, key, value):
    text = VALID + TIMER.replace('"timeout_s"', f'"{carries}"') + "scale = 1 }]"
    with pytest.raises(BadFile, match=rf"{key} does not fit .* reversion.arm"):
        load_site(write_files(tmp_path, {f"devices.battery.{key}": value}, text))


def test_a_timer_that_only_a_revision_would_clip_is_refused(tmp_path):
    timer = '{ address = 30, type = "u16", scale = 0.001, carries = "timeout_s" }'
    control = f'controls.p_kw = {{ address = 10, type = "i16", scale = 0.01, before = [{timer}] }}'
    text = f"{VALID}points.firmware = {{ {AT_5} }}\n{TIMER}scale = 1 }}]\n{REVISION}{control}"
    with pytest.raises(BadFile, match=r"revert_after_s does not fit .* controls.p_kw.before"):
        load_site(write_files(tmp_path, {"devices.battery.revert_after_s": 600}, text))


def test_a_point_may_be_called_heartbeat_or_enable(tmp_path):
    text = f"{VALID}points.heartbeat = {{ {AT_5} }}\npoints.enable = {{ {AT_5} }}"
    site = load_site(write_files(tmp_path, profile=text))
    assert site.devices["battery"].profile.readings == ["p_kw", "soc_pct", "heartbeat", "enable"]


@pytest.mark.parametrize(("name", "keys"), [("_x", 'type = "u16"'), ("x", 'type = "text", length = 1')])
def test_an_interlock_cannot_rest_on_a_point_that_the_checker_never_sees(tmp_path, name, keys):
    path = write_feeder(tmp_path, {"devices.q1.needs": [{"device": "vt", "point": name, "max": 5}]})
    (tmp_path / "full.toml").write_text(f"{FULL_PROFILE}\npoints.{name} = {{ address = 50, {keys} }}")
    assert_refused(path, path, f'devices.q1.needs[0].point names "{name}"', "")


def test_every_key_is_on_the_page():
    shapes = [
        shape
        for module in (controls, modbus, points, profile)
        for shape in vars(module).values()
        if isinstance(shape, type) and issubclass(shape, Section)
    ]
    text = PAGE.read_text()
    shown = set(re.findall(r"`(\w+)`", text)) | set(re.findall(r"(\w+) = ", "".join(examples(PAGE))))
    assert {key for shape in shapes for key in shape.model_fields} - shown == set()


@pytest.mark.parametrize("example", examples(PAGE))
def test_every_example_on_the_page_is_valid(example):
    modbus.ModbusProfile.model_validate(tomllib.loads(VALID) | tomllib.loads(example))
