"""Whatever reaches `step()` between two cycles, replay ends in the very state that the gateway did."""

import random

import numpy as np
import pytest

from edge import plane
from edge.control.plan_tables import Account, Usage
from edge.replay import state
from edge.replay.folder import Folder
from edge.replay.packing import unpack_capture
from edge.replay.player import Player
from hil.reference import Reference
from tests.replay.support import open_gateway, plain_site, replay, triggers_of, yard_plant, yard_site


def tables_of(checker):
    """Whole, and not through the spans that are under test. A question's leftovers are no state."""
    return [np.asarray(table).tobytes() for table in checker.arguments if not isinstance(table, tuple)]


def assert_exact(gateway):
    """The last capture must be open. Returns the reports."""
    last = gateway.flush()[-1]
    reports = replay(gateway.state_dir)
    assert {(report["result"], report["in_journal"]) for report in reports} == {("same", True)}
    player = Player(unpack_capture(last.read_bytes(), Folder(gateway.state_dir).read_part))
    *_, played = player.play()
    assert played.cycle.now_s == gateway.plant.now_s
    differing = [
        one != other for one, other in zip(tables_of(player.checker), tables_of(gateway.checker), strict=True)
    ]
    assert not any(differing)
    return reports


def replace_curve(gateway):
    device = gateway.checker.tables.devices[0]
    device.curve_times_s[:3], device.curve_shares[:3], device.spec.curve_length = (0, 0.2, 9), (1, 0.7, 0), 3


def resume_energy(gateway):
    (plan,) = plans = gateway.virtual.authority.plans
    gateway.checker.hold([])
    gateway.checker.resume_energy({Account(plan.digest, "east"): Usage(4.9, 2**62)}, unbooked_s=60)
    gateway.checker.hold(plans)


def end_the_day(gateway):
    gateway.checker.tables.devices[0].restraint.day_until_ms = 1234


BETWEEN_CYCLES = {
    "a new curve": replace_curve,
    "energy": resume_energy,
    "the day's end": end_the_day,
    "a restriction": lambda gateway: gateway.checker.restrict(20, None),
    "a new plan": lambda gateway: gateway.order({"west": [-40]}),
    "an extra step without plans": lambda gateway: (gateway.checker.hold([]), gateway.decide()),
}


@pytest.mark.parametrize("cycles_before", [1, 45], ids=["inside the capture", "before it"])
@pytest.mark.parametrize("change", BETWEEN_CYCLES.values(), ids=BETWEEN_CYCLES)
def test_what_python_does_between_cycles(gateway, change, cycles_before):
    gateway.order({"east": [50]}, limit=plane.Limit(min_kw=-100, max_kw=100, energy_kwh=5))
    gateway.run(30)
    change(gateway)
    gateway.run(cycles_before)
    gateway.checker.hold(gateway.virtual.authority.plans)
    gateway.run(1)
    gateway.virtual.stopped = True
    gateway.run(4)
    assert ("fallback", "roof", "stopped") in triggers_of(assert_exact(gateway))


def test_a_checker_that_is_not_as_its_site_file_says(gateway):
    """As under `edge commission`. The file as it stands then shows no difference either."""
    gateway.checker.tables.devices["spec"]["unplanned_kw"][:] = 7
    gateway.order({"east": [50]})
    gateway.run(30)
    gateway.virtual.stopped = True
    gateway.run(2)
    assert_exact(gateway)
    replay(gateway.state_dir, "--site", gateway.site_file(plain_site()))


@pytest.mark.parametrize("seed", range(3))
def test_a_restless_site(gateway, seed):
    draw = random.Random(seed)
    for _ in range(12):
        targets = draw.choice([["east", "west"], ["grid", "east"], ["roof"]])
        values = {name: [draw.uniform(0, 100) for _ in range(9)] for name in targets}
        gateway.order(
            values, step_s=1, on_violation=draw.choice(["correct", "reject", "escalate", "fallback"])
        )
        gateway.checker.restrict(draw.choice([None, 60]), None)
        gateway.plant.meter_online = draw.random() < 0.85
        for _ in range(draw.randrange(5, 60)):
            gateway.plant.base_load_kw = draw.uniform(0, 60)
            gateway.run(1)
        gateway.flush()
    gateway.plant.meter_online = True
    gateway.order({"east": [10]})
    gateway.run(60)
    gateway.virtual.stopped = True
    gateway.run(1)
    assert len({kind for kind, *_ in triggers_of(assert_exact(gateway))}) >= 3


def test_switching(tmp_path):
    site = yard_site()
    with open_gateway(tmp_path, site, yard_plant(site)) as gateway:
        gateway.order({"battery": [40]})
        gateway.run(50)
        gateway.run(3, question=("dl", False, ["z", "far"]))
        gateway.run(1, question=("breaker", False, ["y", "z", "far"]), tagged=True)
        gateway.run(2, question=("breaker", False, ["y", "z", "far"]))
        gateway.plant.switchgear["breaker"].command("open")
        gateway.run(4)
        assert triggers_of(assert_exact(gateway)) >= {
            ("switch_refused", "dl", "under_load"),
            ("switch_refused", "breaker", "tagged"),
            ("switch_cleared", "breaker", ""),
            ("fallback", "battery", "de_energised"),
        }


def test_the_reference_site_under_correction(tmp_path):
    reference, draw = Reference(), random.Random(0)
    with open_gateway(tmp_path, reference.site(), reference.plant()) as gateway:
        virtual = gateway.virtual
        virtual.admit(reference.order(virtual.signers, True, step_s=0.1, now_ms=virtual.now_ms))
        for cycle in range(50):
            reference.stir(gateway.plant, draw)
            gateway.run(1)
            if cycle == 30:
                gateway.flush()  # so that the last capture starts from a warm solver
            if cycle == 40:
                gateway.checker.resume_memory({"heat/transformer": [70, 20, 10, 0.9]}, down_s=5)
        assert "overvoltage" in {rule for *_, rule in triggers_of(assert_exact(gateway))}
        assert sum(len(span.read()) for span in state.site_spans(gateway.checker).values()) < 300_000
