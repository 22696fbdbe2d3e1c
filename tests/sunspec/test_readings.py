"""From the models' points to the gateway's names and signs."""

import pytest
from pytest import approx

from tests.field.support import in_event_loop
from tests.field.wired import BATTERY, PV
from tests.operating.support import edge
from tests.site.support import assert_refused, write_files
from tests.sunspec.devices import (
    chain,
    common,
    controls_123,
    dc_inputs,
    der,
    inverter,
    meter_203,
    model,
    read_once,
    settings,
    storage_124,
    sunspec,
    survey_of,
)

_W, _W_SF = 40_084, 40_085  # of an inverter that comes first
_HYBRID_INPUTS = dc_inputs(("MPPT 1", 4000), ("MPPT 2", 3000), ("StCha 3", 2000), ("StDisCha 4", 0))


def _bank(**points):
    limits = {"V": 4000, "V_SF": -1, "AChaMax": 10, "ADisChaMax": 25, "AMax_SF": 0}
    nameplate = {"WChaRteMax": 9000, "WDisChaRteMax": 9000, "WChaDisChaMax_SF": 0}
    return model(802, **limits | nameplate | {"SoC": 61, "SoC_SF": 0, "State": 3, "LocRemCtl": 0} | points)


@in_event_loop
async def test_case_1_a_value_and_its_changing_scale_factor_come_from_one_request(tmp_path):
    async with sunspec(tmp_path, chain(inverter(W=15_000, W_SF=-1)), **PV) as bench:
        await bench.cycle()
        assert bench.values["p_kw"] == 1.5
        bench.put(_W_SF, 0xFFFE)
        for _ in range(10):
            await bench.cycle()
            assert bench.values["p_kw"] == 0.15
            asked = [range(address, address + count) for address, count in bench.reads()]
            assert [_W_SF in addresses for addresses in asked if _W in addresses] == [True]


@in_event_loop
async def test_case_1_in_model_701_the_factor_is_106_registers_on_and_still_in_the_request(tmp_path):
    async with sunspec(tmp_path, chain(der()), **BATTERY) as bench:
        await bench.cycle()
        bench.put(40_186, 0xFFFF)
        await bench.cycle()
        assert bench.values["p_kw"] == -0.25
        asked = [range(address, address + count) for address, count in bench.reads()]
        assert [40_186 in addresses for addresses in asked if 40_080 in addresses] == [True]


@pytest.mark.parametrize(
    ("measurements", "address", "words", "point"),
    [
        (inverter(), _W, [0x8000], "p_kw"),
        (inverter(), _W_SF, [0x8000], "p_kw"),
        (inverter(WH=5, WH_SF=0), 40_094, [0, 0], "export_kwh"),
        (inverter(WH=5, WH_SF=0), 40_094, [0xFFFF] * 2, "export_kwh"),
        (model(113, W=5.0), 40_092, [0x7FC0, 0], "p_kw"),
        (model(701, W=5, W_SF=0, TotWhInj=5, TotWh_SF=0), 40_089, [0xFFFF] * 4, "export_kwh"),
    ],
)
@in_event_loop
async def test_case_2_a_mark_of_no_value_is_neither_huge_nor_zero(
    tmp_path, measurements, address, words, point
):
    async with sunspec(tmp_path, chain(measurements, controls_123()), **PV) as bench:
        await bench.cycle()
        assert bench.values[point] > 0
        bench.put(address, *words)
        await bench.cycle()
        assert (bench.values[point], bench.driver.read_error, bench.driver.write_error) == (None, None, None)


@pytest.mark.parametrize("model_id", [201, 202, 203, 204, 211, 212, 213, 214])
@in_event_loop
async def test_a_meters_import_is_negative_and_its_current_the_largest_phases(tmp_path, model_id):
    points = {"W": 3000, "VAR": 500, "Hz": 50, "TotWhImp": 9000, "TotWhExp": 2000, "PhV": 230, "PPV": 400}
    points |= {"A": 14, "AphA": 4, "AphB": -7, "AphC": 3}
    points |= {f"{name}_SF": 0 for name in ("W", "VAR", "Hz", "TotWh", "V", "A")}
    is_single_phase = model_id % 10 == 1
    assert (await read_once(tmp_path, chain(model(model_id, **points)))).values == {
        "p_kw": -3,
        "q_kvar": -0.5,
        "voltage_v": 230 if is_single_phase else 400,
        "current_a": 4 if is_single_phase else 7,
        "frequency_hz": 50,
        "export_kwh": 2,
        "import_kwh": 9,
    }


@pytest.mark.parametrize(("model_id", "voltage_v"), [(101, 230), (102, 460), (103, 398.37)])
@pytest.mark.parametrize("as_floats", [0, 10])
@in_event_loop
async def test_an_inverters_output_is_positive_and_its_voltage_line_to_line(
    tmp_path, model_id, voltage_v, as_floats
):
    points = {
        "W": 3000,
        "VAr": 500,
        "PhVphA": 230,
        "PhVphB": 230,
        "PhVphC": 230,
        "W_SF": 0,
        "VAr_SF": 0,
        "V_SF": 0,
    }
    values = (await read_once(tmp_path, chain(model(model_id + as_floats, **points)), **PV)).values
    assert (values["p_kw"], values["q_kvar"], values["voltage_v"]) == (3, 0.5, approx(voltage_v, abs=0.01))


@in_event_loop
async def test_a_meter_behind_a_solaredge_inverter_counts_export_as_positive(tmp_path):
    words = chain(inverter(), common("WattNode"), meter_203(), maker="SolarEdge ")
    assert (await read_once(tmp_path, words)).values["p_kw"] == 1
    assert (await read_once(tmp_path, words, **PV)).values["p_kw"] == 5


_TWO_METERS = chain(inverter(), common(), meter_203(), common(), model(213, W=2000.0))


@pytest.mark.parametrize(("choice", "p_kw"), [("1", -1), ("2", -2), ('"inverter"', 5)])
@in_event_loop
async def test_a_profile_chooses_among_several_meters(tmp_path, choice, p_kw):
    assert (await read_once(tmp_path, _TWO_METERS, f"meter = {choice}")).values["p_kw"] == p_kw


@in_event_loop
async def test_one_meter_in_two_forms_is_one_meter_and_the_form_with_a_value_is_read(tmp_path):
    assert (await read_once(tmp_path, chain(model(213), meter_203()))).values["p_kw"] == -1


@pytest.mark.parametrize(
    ("words", "profile", "keys", "complaint"),
    [
        (_TWO_METERS, "", {}, "it has 2 SunSpec meters; choose one in a profile"),
        (_TWO_METERS, "meter = 3", {}, "it has no SunSpec meter 3, but only 2"),
        (chain(inverter()), "", {}, "it has no SunSpec meter among its models (1, 103)"),
        (chain(meter_203()), "", PV, "it has no SunSpec inverter among its models (1, 203)"),
        (chain(inverter(), common(), inverter()), "", PV, "it has 2 SunSpec inverters"),
        (chain(inverter(), controls_123()), "", BATTERY, "it gives no state of charge"),
        (chain(der(), _bank(), _bank()), "", BATTERY, "it has 2 of SunSpec model 802"),
        (
            chain(inverter(), storage_124(), dc_inputs(("String 1", 4000), ("String 2", 900))),
            "",
            BATTERY,
            "its SunSpec models do not tell the battery's power from the PV's",
        ),
    ],
)
@in_event_loop
async def test_a_chain_that_is_not_plainly_of_the_kind_is_neither_read_nor_written(
    tmp_path, words, profile, keys, complaint
):
    async with sunspec(tmp_path, words, profile, **keys) as bench:
        assert await bench.cycle(1 if keys else None) == []
        assert bench.driver.read_error.startswith(complaint)
        assert set(bench.values.values()) == {None}


@in_event_loop
async def test_a_hybrids_power_is_that_which_its_control_acts_on(tmp_path):
    words = chain(inverter(), settings(), controls_123(), storage_124(), _HYBRID_INPUTS)
    battery, pv = [(await read_once(tmp_path, words, **keys)).values for keys in (BATTERY, PV)]
    assert (battery["p_kw"], battery["ac_kw"], battery["soc_pct"], pv["p_kw"]) == (-2, 5, 55.5, 5)
    assert (battery["max_charge_kw"], pv["dc1_kw"], pv["dc2_kw"]) == (5, 4, 3)
    async with sunspec(tmp_path, words) as bench:
        found = await survey_of(bench)
    assert found.kinds == ["battery", "pv"]
    assert found.ratings == {"battery": {"min_kw": -5, "max_kw": 5}, "pv": {"max_kw": 8}}


@pytest.mark.parametrize(("more", "p_kw"), [([], 5), (_bank(W=-1200, W_SF=0), -1.2)])
@in_event_loop
async def test_under_model_124_a_battery_with_no_pv_gives_its_banks_power_or_else_its_ac(
    tmp_path, more, p_kw
):
    assert (await read_once(tmp_path, chain(inverter(), storage_124(), more), **BATTERY)).values[
        "p_kw"
    ] == p_kw


@in_event_loop
async def test_a_batterys_live_limits_are_the_least_that_any_model_gives(tmp_path):
    async with sunspec(tmp_path, chain(der(), _bank()), **BATTERY) as bench:
        await bench.cycle()
        assert (bench.values["max_charge_kw"], bench.values["max_discharge_kw"]) == (4, 7)
        bench.put(40_353, *_bank(AChaMax=0, ADisChaMax=5))
        await bench.cycle()
        assert (bench.values["max_charge_kw"], bench.values["max_discharge_kw"]) == (0, 2)


@pytest.mark.parametrize(
    ("keys", "models", "available"),
    [
        (PV, [inverter(St=7)], 0),
        (PV, [inverter(St=1)], 1),
        (PV, [inverter(St=None)], 1),
        (PV, [model(701, W=0, W_SF=0, InvSt=6)], 0),
        (PV, [model(701, W=0, W_SF=0, InvSt=7)], 1),
        (PV, [inverter(), model(703, ES=0)], 0),
        (BATTERY, [der(), _bank(), model(703, ES=1)], 1),
        (BATTERY, [der(), _bank(State=99)], 0),
        (BATTERY, [der(), _bank(State=1)], 0),
        (BATTERY, [der(), _bank(LocRemCtl=1)], 0),
        (BATTERY, [inverter(), model(713, SoC=5, Pct_SF=0, Sta=2)], 0),
    ],
)
@in_event_loop
async def test_a_fault_makes_a_device_unavailable_and_standby_does_not(tmp_path, keys, models, available):
    assert (await read_once(tmp_path, chain(*models), **keys)).values["available"] == available


@in_event_loop
async def test_pv_tells_what_it_could_give(tmp_path):
    driver = await read_once(tmp_path, chain(inverter(), model(122, WAval=730, WAval_SF=1)), **PV)
    assert driver.values["available_kw"] == 7.3


@pytest.mark.parametrize(
    ("text", "complaint", "mend"),
    [
        ("meter = 0", "meter is not understood", "a number from 1"),
        ('meter = "2"', "meter is not understood", "without quotes"),
        ("controls = { p_kw = false }", "controls does not apply", "remove it"),
        ('meter = 2\nkinds = ["pv"]', 'kinds has "pv"', "remove it"),
    ],
)
def test_a_mistake_in_a_sunspec_profile_is_named(tmp_path, text, complaint, mend):
    site_path = write_files(tmp_path, profile=f'name = "Mine"\nprotocol = "sunspec"\n{text}')
    assert_refused(site_path, tmp_path / "inverter.toml", complaint, mend)


def test_the_shipped_profile_is_shown_with_what_it_may_write():
    controls = edge("profiles", "show", "sunspec").output.partition("Controls")[2].partition("Sources")[0]
    assert {"p_kw", "q_kvar"} <= set(controls.split())


def test_one_unit_is_not_controlled_as_both_pv_and_a_battery(tmp_path):
    hybrid = {"profile": "sunspec", "url": "modbus-tcp://127.0.0.1:2"}
    site_path = write_files(tmp_path, {"devices.battery": BATTERY | hybrid, "devices.pv": PV | hybrid})
    assert_refused(
        site_path, site_path, "devices.pv would write the SunSpec controls of devices.battery", "unit"
    )
