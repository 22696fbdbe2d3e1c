"""Every shipped Modbus profile against its contract, through the real driver."""

import pytest

from edge.site.profiles.catalogue import shipped
from edge.site.profiles.modbus import ModbusProfile
from tests.field.support import in_event_loop
from tests.profiles.contract import Step, load_contracts
from tests.profiles.stand_in import gateway_to

PROFILES = {name: profile for name, profile in shipped().items() if isinstance(profile, ModbusProfile)}
CONTRACTS = load_contracts()
CASES = [
    pytest.param(name, case, id=f"{name}: {case.when}")
    for name, contract in CONTRACTS.items()
    for case in contract.cases
]
STEERED = [name for name, contract in CONTRACTS.items() if "steps" in contract.model_fields_set]
WITH_SETPOINT = [name for name in STEERED if CONTRACTS[name].steps[0].p_kw is not None]
CYCLES_TO_MERGE = 12


def test_every_profile_has_a_contract_and_every_contract_a_profile():
    assert CONTRACTS.keys() == PROFILES.keys()


@pytest.mark.parametrize("name", CONTRACTS)
def test_a_contract_covers_what_its_profile_can_do(name):
    profile, contract = PROFILES[name], CONTRACTS[name]
    assert bool(contract.stranger) == any(point.expect for point in profile.identity.values())
    assert bool(contract.steps) == any(control for _, control in profile.controls)
    if profile.controls.p_kw:
        signs = {(step.p_kw > 0) - (step.p_kw < 0) for step in contract.steps}
        assert signs == {"battery": {-1, 0, 1}, "pv": {0, 1}, "load": {-1, 0}}[contract.device["kind"]]
    if profile.controls.q_kvar:
        assert any(step.q_kvar for step in contract.steps)


@pytest.mark.parametrize("reads_gaps", [False, True], ids=["gaps refused", "junk in gaps"])
@pytest.mark.parametrize("name", CONTRACTS)
@in_event_loop
async def test_words_become_values(name, reads_gaps):
    contract = CONTRACTS[name]
    async with gateway_to(name, contract, reads_gaps=reads_gaps) as gateway:
        for _ in range(CYCLES_TO_MERGE):
            assert await gateway.read(after_s=60) == contract.reads
            assert gateway.driver.read_error is None
        assert max(request.count for request in gateway.requests) <= contract.longest_read
        assert not any(request.written for request in gateway.requests)


@pytest.mark.parametrize(("name", "case"), CASES)
@in_event_loop
async def test_other_words_become_other_values(name, case):
    changed = {point: None if value == "none" else value for point, value in case.reads.items()}
    async with gateway_to(name, CONTRACTS[name], case) as gateway:
        assert await gateway.read() == CONTRACTS[name].reads | changed
        assert gateway.driver.read_error is None


@pytest.mark.parametrize("name", [name for name, contract in CONTRACTS.items() if contract.stranger])
@in_event_loop
async def test_another_device_is_neither_read_nor_written(name):
    contract = CONTRACTS[name]
    async with gateway_to(name, contract, contract.stranger) as gateway:
        assert set((await gateway.read()).values()) == {None}
        assert "not the profile's device" in gateway.driver.read_error
        for step in contract.steps:
            assert await gateway.take(step) == []


@pytest.mark.parametrize("name", STEERED)
@in_event_loop
async def test_commands_become_writes(name):
    steps = CONTRACTS[name].steps
    async with gateway_to(name, CONTRACTS[name]) as gateway:
        assert [await gateway.take(step) for step in steps] == [step.writes for step in steps]
        assert gateway.driver.write_error is None


@pytest.mark.parametrize("hands_back", [True, False], ids=["hand back", "stay"])
@pytest.mark.parametrize("name", WITH_SETPOINT)
@in_event_loop
async def test_an_exit_leaves_the_device_as_agreed(name, hands_back):
    contract = CONTRACTS[name]
    async with gateway_to(name, contract) as gateway:
        for step in contract.steps:
            await gateway.take(step)
        assert await gateway.part(hands_back) == (contract.hand_back if hands_back else contract.stay)


@pytest.mark.parametrize("name", WITH_SETPOINT)
@in_event_loop
async def test_a_device_that_behaves_raises_no_fault_on_reading_back(name):
    contract = CONTRACTS[name]
    async with gateway_to(name, contract) as gateway:
        steady = Step(after_s=2, p_kw=contract.steps[0].p_kw, writes=[])
        while gateway.now_s < gateway.driver.device.settle_s + 20:
            await gateway.take(steady)
            assert gateway.driver.write_error is None
