"""The clock alone, on a machine whose time the test sets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.daemon.clock import Clock
from edge.store.trust import SavedTime

START_MS = 1_800_000_000_000
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


class Machine:
    def __init__(self, has_rtc=True):
        self.has_rtc, self.wall_ms, self.uptime_ms, self.synchronised = has_rtc, START_MS, 0, False
        self.start(SavedTime())

    def start(self, saved):
        self.clock = Clock(
            self.has_rtc,
            lambda: self.wall_ms * 10**6,
            lambda: self.uptime_ms * 10**6,
            lambda: self.synchronised,
        )
        self.clock.resume(saved)

    def reboot(self, step_ms=0):
        saved = self.clock.saved()._replace(boot_id="another")
        self.uptime_ms, self.wall_ms, self.synchronised = 0, self.wall_ms + step_ms, False
        self.start(saved)

    def run(self, elapsed_ms, step_ms=0):
        self.uptime_ms += elapsed_ms
        self.wall_ms += elapsed_ms + step_ms
        return self.clock.now_ms()


STEPS_MS = st.integers(-400 * HOUR_MS, 400 * HOUR_MS) | st.integers(-40_000, 40_000)


@given(st.lists(st.tuples(st.integers(0, HOUR_MS), STEPS_MS), min_size=1))
def test_time_neither_runs_back_nor_stands_still_nor_lags_the_system(moves):
    machine = Machine()
    before_ms = machine.run(0)
    for elapsed_ms, step_ms in moves:
        now_ms = machine.run(elapsed_ms, step_ms)
        assert now_ms >= before_ms + int(0.999 * elapsed_ms) - 1
        assert now_ms >= machine.wall_ms
        before_ms = now_ms


@given(
    st.booleans(),
    st.lists(st.tuples(st.sampled_from(["run", "restart", "reboot", "plane", "ntp"]), STEPS_MS)),
)
def test_no_restart_reboot_or_source_brings_back_a_time_that_has_passed(has_rtc, events):
    machine, latest_ms = Machine(has_rtc), 0
    for event, step_ms in events:
        if event == "restart":
            machine.start(machine.clock.saved())
        elif event == "reboot":
            machine.reboot(step_ms)
        elif event == "plane":
            machine.clock.hear_plane(START_MS + step_ms)
        machine.synchronised |= event == "ntp"
        if (now_ms := machine.run(1000, step_ms * (event == "run"))) is not None:
            assert now_ms > latest_ms
            latest_ms = now_ms


def test_a_step_forward_is_followed_and_a_step_back_is_not():
    machine = Machine()
    assert machine.run(100, step_ms=6 * HOUR_MS) == START_MS + 6 * HOUR_MS + 100
    assert machine.run(DAY_MS, step_ms=-HOUR_MS) == START_MS + 30 * HOUR_MS + 100
    assert machine.clock.source == "own"


def test_a_fast_crystal_that_is_set_back_each_day_does_not_carry_the_clock_away():
    machine = Machine()
    for _ in range(365):
        machine.run(1, step_ms=-8640)  # 100 parts in a million
        now_ms = machine.run(DAY_MS)
    assert now_ms == machine.wall_ms


def test_each_step_is_reported_once_and_drift_never():
    machine, reported_ms = Machine(), []
    for step_ms in (5, 6 * HOUR_MS, 0, -HOUR_MS, -5):
        machine.run(100, step_ms)
        reported_ms.append(machine.clock.take_step_ms())
    assert reported_ms == [0, 6 * HOUR_MS, 0, -HOUR_MS, 0]


def test_without_an_rtc_time_is_trusted_from_the_first_synchronisation_until_the_next_boot():
    machine = Machine(has_rtc=False)
    assert machine.run(0, step_ms=HOUR_MS) is None
    assert machine.clock.stamp_ms() == START_MS + HOUR_MS
    machine.synchronised = True
    assert machine.run(0, step_ms=-HOUR_MS) == START_MS
    machine.synchronised = False
    machine.start(machine.clock.saved())
    assert machine.run(100) == START_MS + 100
    machine.reboot()
    assert machine.run(100) is None


@pytest.mark.parametrize("has_rtc", [True, False])
def test_a_clock_that_boots_behind_is_not_trusted_when_it_reaches_the_old_floor(has_rtc):
    machine = Machine(has_rtc)
    machine.synchronised = True
    machine.run(0)
    machine.reboot(step_ms=-13 * DAY_MS)
    machine.synchronised = True
    assert {machine.run(DAY_MS) for _ in range(30)} == {None}
    assert machine.run(0, step_ms=13 * DAY_MS) == START_MS + 30 * DAY_MS


def test_the_planes_time_serves_until_the_system_clock_is_set():
    machine = Machine(has_rtc=False)
    machine.wall_ms += 9 * DAY_MS
    assert machine.clock.hear_plane(START_MS)
    assert (machine.run(500), machine.clock.source) == (START_MS + 500, "plane")
    assert not machine.clock.hear_plane(START_MS - HOUR_MS)
    machine.synchronised = True
    assert (machine.run(500, step_ms=-9 * DAY_MS), machine.clock.source) == (START_MS + 1000, "system")


def test_a_floor_from_the_store_counts_unless_a_reset_has_followed_it():
    machine = Machine()
    machine.run(0)
    machine.clock.raise_floor(START_MS + DAY_MS, resets=0)
    assert machine.run(0) is None
    machine.start(machine.clock.after_reset(START_MS))
    machine.clock.raise_floor(START_MS + DAY_MS, resets=0)
    assert machine.run(0) == START_MS


def test_a_system_clock_that_a_reset_calls_wrong_is_not_followed_into_the_future_again():
    machine = Machine()
    machine.run(0, step_ms=DAY_MS)
    machine.start(machine.clock.after_reset(START_MS, doubts_system=True))
    machine.reboot()
    assert (machine.run(1000), machine.clock.stamp_ms()) == (None, START_MS + 999)
    assert machine.clock.hear_plane(START_MS + 1000)
    assert machine.run(2 * DAY_MS) == START_MS + 1000 + 2 * DAY_MS

    machine.run(0, step_ms=-DAY_MS)
    assert machine.clock.hear_plane(machine.wall_ms)
    machine.run(0)
    assert machine.clock.source == "system"


def test_a_reset_that_was_long_on_its_way_leaves_a_good_system_clock_trusted():
    machine = Machine()
    machine.run(0)
    machine.start(machine.clock.after_reset(START_MS - DAY_MS))
    assert machine.run(5) == START_MS + 5


def test_a_reset_never_raises_the_floor():
    machine = Machine()
    machine.run(0)
    machine.start(machine.clock.after_reset(START_MS + DAY_MS))
    assert machine.run(5) == START_MS + 5
