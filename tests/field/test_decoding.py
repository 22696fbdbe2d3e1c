"""From the words on a socket to the values that the checker sees."""

import pytest

from tests.field.support import in_event_loop
from tests.field.wired import BATTERY, PV, wired

CONTROL = 'controls.p_kw = { address = 100, type = "i16", scale = 0.001 }\n'
SCALED = """
points.p_kw = { address = 0, type = "i16", scale = 0.001, scale_factor = "_factor" }
points._factor = { address = 40, type = "i16" }
"""


@in_event_loop
async def test_case_1_a_value_and_its_scale_factor_come_from_one_request_every_time(tmp_path):
    async with wired(tmp_path, "max_gap_words = 0" + SCALED) as device:
        device.put(0, 15000)
        for factor, p_kw in ((0xFFFF, 1.5), (0xFFFE, 0.15), (0x8000, None), (11, None)):
            device.put(40, factor)
            await device.cycle()
            assert (device.values, device.reads()) == ({"p_kw": p_kw}, [(0, 41)])


@in_event_loop
async def test_case_1_a_value_is_never_paired_with_a_factor_from_another_request(tmp_path):
    async with wired(tmp_path, SCALED) as device:
        device.put(0, 15000)
        device.server.holes.add((1, 20))
        await device.cycle()
        assert device.values == {"p_kw": None}
        assert "exception 2" in device.driver.read_error


@in_event_loop
async def test_case_2_no_value_is_neither_huge_nor_zero_and_a_sleeping_inverter_raises_no_alarm(tmp_path):
    profile = """
    points.p_kw = { address = 0, type = "i32", scale = 0.001 }
    points.yield_kwh = { address = 2, type = "u64", counter = true }
    """
    async with wired(tmp_path, profile + CONTROL, **PV) as device:
        device.put(0, 0x8000, 0x0000, 0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF)
        device.server.holes.add((1, 100))  # at night it refuses its limit, too
        await device.cycle(p_kw=5)
        assert device.values == {"p_kw": None, "yield_kwh": None}
        assert device.driver.is_asleep
        assert (device.driver.read_error, device.driver.write_error) == (None, None)

        device.put(0, 0, 20)
        await device.cycle(p_kw=5)
        assert (device.values["p_kw"], device.driver.is_asleep) == (0.02, False)
        assert "exception 2" in device.driver.write_error


@pytest.mark.parametrize(("order", "p_kw", "error"), [("little", 0.177, ""), ("big", None, "implausible")])
@in_event_loop
async def test_case_3_the_wrong_word_order_is_refused_as_implausible(tmp_path, order, p_kw, error):
    profile = f'word_order = "{order}"\npoints.p_kw = {{ address = 0, type = "i32", scale = 0.001 }}\n'
    async with wired(tmp_path, profile + CONTROL, **PV) as device:
        device.put(0, 177, 0)
        await device.cycle()
        assert (device.values["p_kw"], device.driver.is_asleep) == (p_kw, False)
        assert error in device.driver.read_error if error else device.driver.read_error is None


FROM_A_MANUAL = """
points.model = { address = 1, type = "u16", expect = [0x4D31, 0x4D32] }
points.p_kw = { address = 2, type = "i16", scale = 0.001 }
controls.p_kw = { address = 11, type = "i16", scale = 0.001 }
"""


@in_event_loop
async def test_case_4_a_profile_that_counts_from_1_is_moved_down_by_one(tmp_path):
    async with wired(tmp_path, "address_base = 1" + FROM_A_MANUAL, **PV) as device:
        device.put(0, 0x4D32, 700)
        assert await device.cycle(p_kw=2) == [(10, 2000)]
        assert device.values["p_kw"] == 0.7


@in_event_loop
async def test_case_4_with_the_wrong_base_the_identity_register_stops_every_write(tmp_path):
    async with wired(tmp_path, FROM_A_MANUAL, **PV) as device:
        device.put(0, 0x4D32, 700)
        assert await device.run(p_kw=2, for_s=10) == []
        assert device.values["p_kw"] is None
        assert "model reads 700, not 19761 or 19762" in device.driver.read_error
        assert "address_base" in device.driver.read_error


@pytest.mark.parametrize("is_outage", [True, False])
@in_event_loop
async def test_another_device_at_the_same_address_gets_no_write(tmp_path, is_outage):
    async with wired(tmp_path, "address_base = 1" + FROM_A_MANUAL, **PV) as device:
        device.put(0, 0x4D31)
        await device.cycle(p_kw=2)
        device.put(0, 0x1234)
        if is_outage:
            await device.outage()
        assert await device.cycle(p_kw=3, after_s=1 if is_outage else 60) == []


SIGNED_SINCE_2_10 = """
points.firmware = { address = 20, type = "text", length = 3 }
points.p_kw = { address = 0, type = "u16", scale = 0.001 }
points.soc_pct = { address = 1, type = "u16" }
controls.p_kw = { address = 100, type = "i16", scale = 0.001 }
[[revisions]]
from_firmware = "2.10"
points.p_kw = { address = 0, type = "i16", scale = 0.001 }
"""
V2_9, V2_10 = (0x5632, 0x2E39, 0), (0x5632, 0x2E31, 0x3000)


@pytest.mark.parametrize("rating_kw", [10, 100])
@in_event_loop
async def test_case_5_new_firmware_makes_a_register_signed(tmp_path, rating_kw):
    """On the large battery, 65 kW would pass for plausible."""
    large = {"min_kw": -rating_kw, "max_kw": rating_kw}
    profile = SIGNED_SINCE_2_10.replace('100, type = "i16"', '100, type = "i32"')
    async with wired(tmp_path, profile, **BATTERY | large) as device:
        device.put(20, *V2_9)
        device.put(0, 500)
        await device.cycle()
        assert device.values["p_kw"] == 0.5

        await device.outage()  # it restarts into the update
        device.put(20, *V2_10)
        device.put(0, 0xFE0C)
        await device.cycle()
        assert device.values["p_kw"] == -0.5


@in_event_loop
async def test_case_5_an_update_that_went_unseen_is_never_acted_on_and_is_then_looked_for(tmp_path):
    async with wired(tmp_path, SIGNED_SINCE_2_10, **BATTERY) as device:
        device.put(20, *V2_9)
        await device.cycle()
        device.put(20, *V2_10)
        device.put(0, 0xFE0C)
        await device.cycle()
        assert device.values["p_kw"] is None
        await device.cycle(after_s=60)
        assert device.values["p_kw"] == -0.5


@pytest.mark.parametrize(("version", "p_kw"), [(99, 32.769), (210, -32.767), (1000, -32.767)])
@in_event_loop
async def test_a_firmware_number_is_compared_as_a_number(tmp_path, version, p_kw):
    profile = SIGNED_SINCE_2_10.replace('"text", length = 3', '"u16"').replace("2.10", "210")
    async with wired(tmp_path, profile, **BATTERY | {"min_kw": -30, "max_kw": 30}) as device:
        device.put(20, version)
        device.put(0, 0x8001)
        await device.cycle()
        assert device.values["p_kw"] == p_kw


@in_event_loop
async def test_a_device_that_gives_no_firmware_version_is_not_guessed_at(tmp_path):
    async with wired(tmp_path, SIGNED_SINCE_2_10, **BATTERY) as device:
        assert await device.cycle(p_kw=1) == []
        assert "no firmware version" in device.driver.read_error


@in_event_loop
async def test_the_site_file_gives_the_firmware_that_the_device_does_not(tmp_path):
    profile = SIGNED_SINCE_2_10.replace("points.firmware", "# ")
    async with wired(tmp_path, profile, **BATTERY, firmware="2.11") as device:
        device.put(0, 0xFE0C)
        await device.cycle()
        assert device.values["p_kw"] == -0.5


@pytest.mark.parametrize(
    ("readings", "booked_kwh"),
    [
        pytest.param([(0, 80000), (1, 0), (2, 80001)], 0.1, id="a drop to zero"),
        pytest.param([(0, 80000), (1, 0), (500, 0), (900, 0), (901, 80001)], 0.1, id="zero all night"),
        pytest.param([(0, 0), (1, 80000), (2, 80001)], 0.1, id="zero at the start"),
        pytest.param([(0, 80000), (1, 999999), (2, 80001)], 0.1, id="a spike"),
        pytest.param([(0, 80000), (1, 0), (2, 1), (3, 2), (4, 80001)], 0.1, id="a brief reset"),
        pytest.param([(0, 80000), (1, 80001), (2, 0), (60, 1), (122, 2), (123, 5)], 0.6, id="a reset"),
    ],
)
@in_event_loop
async def test_case_7_a_counter_s_reset_is_believed_only_when_it_lasts(tmp_path, readings, booked_kwh):
    profile = 'points.import_kwh = { address = 0, type = "u32", scale = 0.1, counter = true }'
    async with wired(tmp_path, profile) as device:
        for at_s, raw in readings:
            device.put(0, *divmod(raw, 0x10000))
            await device.cycle(after_s=at_s - device.now_s)
        assert device.driver.status()["booked"] == {"import_kwh": booked_kwh}
        assert device.values == {"import_kwh": raw / 10}


@pytest.mark.parametrize(
    ("keys", "words", "value"),
    [
        ('type = "i64"', [0xFFFF, 0xFFFF, 0xFFFF, 0xFFFE], -2),
        ('type = "u64", word_order = "little"', [1, 0, 1, 0], 2**32 + 1),
        ('type = "f64"', [0x4009, 0x0000, 0, 0], 3.125),
        ('type = "f32", word_order = "little"', [0x0000, 0xC2F7], -123.5),
        ('type = "f32"', [0x7FC0, 0], None),
        ('type = "u32", byte_order = "little"', [0x0201, 0x0403], 0x01020304),
        ('type = "u32", byte_order = "little", word_order = "little"', [0x0403, 0x0201], 0x01020304),
        ('type = "u16", scale = 0.1, offset = -40', [655], 25.5),
        ('type = "u16", no_value = []', [0xFFFF], 65535),
        ('type = "i16", no_value = [0x7FFF, -1]', [0xFFFF], None),
        ('type = "u16", mask = 0x0C', [0b11_1011], 2),
        ('type = "u16", map = { 0 = 1, 0x10 = 2 }', [16], 2),
        ('type = "u16", map = { 0 = 1 }', [5], None),
        ('type = "u16", map = { 0 = 1 }, otherwise = 3', [5], 3),
    ],
)
@in_event_loop
async def test_types_orders_and_marks(tmp_path, keys, words, value):
    async with wired(tmp_path, f"points.it = {{ address = 3, {keys} }}") as device:
        device.put(3, *words)
        await device.cycle()
        assert device.values == {"it": value}


@in_event_loop
async def test_each_table_is_read_with_its_own_function_and_texts_are_shown(tmp_path):
    profile = """
    table = "input"
    points.state = { address = 0, type = "u16", enum = { 4 = "running" } }
    points.serial = { address = 0, type = "text", length = 3, table = "holding" }
    points.relay = { address = 0, type = "bit", table = "coil" }
    points.door = { address = 0, type = "bit", table = "discrete" }
    """
    async with wired(tmp_path, profile) as device:
        device.put(0, 0x4142, 0x4300, 0x5858)
        device.server.inputs, device.server.coils[1, 0] = {(1, 0): 4}, 1
        await device.cycle()
        assert device.values == {"state": 4, "relay": 1, "door": 0}
        details = device.driver.details()
        assert (details["state"]["text"], details["serial"]["text"]) == ("running", "ABC")
        assert details["serial"]["words"] == [0x4142, 0x4300, 0x5858]


@pytest.mark.parametrize(
    ("formula", "words", "value"),
    [
        ('add = ["_a", "_b"], subtract = ["_c"]', [5, 3, 10], -2),
        ('add = ["_a", "_b"]', [5, 0x8000, 0], None),
        ('largest = ["_a", "_b", "_c"]', [5, 0xFFF9, 6], 7),
        ('multiply = ["_a", "_b"], scale = 0.001', [400, 25, 0], 10),
        ('add = ["_a"], at_most = ["_b"]', [5, 3, 0], 3),
        ('add = ["_a"], negative_if = ["_b"]', [5, 2, 0], -5),
        ('add = ["_a"], negative_if = ["_b"]', [5, 0, 0], 5),
        ('zero_if = ["_a", "_b"]', [0, 0, 0], 1),
        ('zero_if = ["_a", "_b"]', [0x8000, 1, 0], 0),
        ('zero_if = ["_a", "_b"]', [0x8000, 0, 0], None),
    ],
)
@in_event_loop
async def test_points_from_other_points(tmp_path, formula, words, value):
    terms = "".join(f'points._{name} = {{ address = {at}, type = "i16" }}\n' for at, name in enumerate("abc"))
    async with wired(tmp_path, f"points.it = {{ {formula} }}\n{terms}") as device:
        device.put(0, *words)
        await device.cycle()
        assert device.values == {"it": value}


@in_event_loop
async def test_a_reversed_meter_has_its_powers_turned_round_and_nothing_else(tmp_path):
    names = ("p_kw", "q_kvar", "current_a")
    profile = "".join(
        f'points.{name} = {{ address = {at}, type = "i16" }}\n' for at, name in enumerate(names)
    )
    async with wired(tmp_path, profile, reversed=True) as device:
        device.put(0, 7, 0xFFFE, 11)
        await device.cycle()
        assert device.values == {"p_kw": -7, "q_kvar": 2, "current_a": 11}
