"""The servers against the words in tests/profiles/contracts, which owe nothing to a profile or a driver."""

import math
import re

import pytest
from pytest import approx

from tests.devices.bench import PROFILES, client_of, served
from tests.field.support import in_event_loop
from tests.profiles.contract import load_contracts

CONTRACTS = load_contracts()
WITH_SETPOINT = [name for name, each in CONTRACTS.items() if each.steps and each.steps[0].p_kw is not None]
COARSE_STEPS_KW = {"fenecon-commercial40-battery": 0.1, "solaredge-se-pv": 0.1}
_WRITE = re.compile(r"FC(\d+) (\d+)(?: on (\d+))? = (.+)")


def words_of(contract, *cases):
    words = {}
    for registers in (contract, *cases):
        for table in ("holding", "input"):
            for place, text in getattr(registers, table).items():
                address, _, unit = place.partition(" on ")
                for at, word in enumerate(text.split()):
                    words[table, int(unit or contract.unit), int(address, 0) + at] = int(word, 16)
    return words


def serve(name):
    table = CONTRACTS[name].device | {"profile": name, "unit": CONTRACTS[name].unit}
    return served(it=table | ({"kind": "breaker"} if "position" in PROFILES[name]["points"] else {}))


async def replay(client, contract, writes):
    for write in writes:
        function, address, unit, text = _WRITE.fullmatch(write).groups()
        words, unit = [int(word, 16) for word in text.split()], int(unit or contract.unit)
        if function == "6":
            reply = await client.write_register(int(address), words[0], device_id=unit)
        else:
            reply = await client.write_registers(int(address), words, device_id=unit)
        assert not reply.isError(), write


def fixed_by_its_value(name):
    """The points that have one spelling. With a state's code, a flag or a scale factor there is a choice."""
    choices = {"map", "mask", "scale_factor"}
    points = PROFILES[name]["points"]
    return {
        point: keys
        for point in CONTRACTS[name].reads
        if "address" in (keys := points[point]) and keys["type"] != "text" and choices.isdisjoint(keys)
    }


@pytest.mark.parametrize(
    "name",
    [name for name, each in CONTRACTS.items() if fixed_by_its_value(name) and "position" not in each.reads],
)
@in_event_loop
async def test_values_become_the_contracts_words(name):
    contract, profile = CONTRACTS[name], PROFILES[name]
    expected = words_of(contract)
    async with serve(name) as (plant, url), client_of(url) as client:
        it = plant.devices["it"]
        it.says = it.forced = contract.reads
        for point, keys in fixed_by_its_value(name).items():
            table = keys.get("table", profile.get("table", "holding"))
            first, size = keys["address"] - profile.get("address_base", 0), int(keys["type"][1:]) // 16
            read = client.read_input_registers if table == "input" else client.read_holding_registers
            words = (await read(first, count=size, device_id=contract.unit)).registers
            assert words == [expected[table, contract.unit, first + at] for at in range(size)], point


@pytest.mark.parametrize("hands_back", [True, False], ids=["hand back", "stay"])
@pytest.mark.parametrize("name", WITH_SETPOINT)
@in_event_loop
async def test_the_contracts_writes_become_its_setpoints(name, hands_back):
    contract, profile = CONTRACTS[name], PROFILES[name]
    table, found = contract.device, words_of(contract)
    async with serve(name) as (plant, url), client_of(url) as client:
        unit = plant.units["it"]
        unit.says = {point: contract.reads[point] for point in contract.reads.keys() - {"p_kw"}}
        # The contract leaves out the writes of settings that its device already holds.
        for keys in [*profile.get("enable", ()), *profile.get("reversion", {}).get("arm", ())]:
            unit_id, size = keys.get("unit_id", contract.unit), int(keys["type"][1:]) // 16
            words = [found.get(("holding", unit_id, keys["address"] + at), 0) for at in range(size)]
            await client.write_registers(keys["address"], words, device_id=unit_id)
        for step in (each for each in contract.steps if each.writes):
            await replay(client, contract, step.writes)
            setpoints = unit.setpoint_kw, unit.setpoint_kvar
            assert setpoints == approx((step.p_kw, step.q_kvar), abs=COARSE_STEPS_KW.get(name, 0.01))
        last_kw = unit.setpoint_kw
        await replay(client, contract, contract.hand_back if hands_back else contract.stay)
        if not hands_back:
            assert unit.setpoint_kw == last_kw
            assert math.isinf(unit.revert_after_s) == ("reversion" not in profile or bool(contract.stay))
        elif profile.get("release") or profile.get("enable"):
            assert unit.setpoint_kw == approx({"pv": table.get("max_kw"), "battery": 0}[table["kind"]])
