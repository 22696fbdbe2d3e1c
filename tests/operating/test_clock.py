from hypothesis import given
from hypothesis import strategies as st

from edge.daemon.clock import Clock
from edge.daemon.timings import Timings

START_MS = 1_800_000_000_000
HOUR_MS = 3_600_000


class Machine:
    def __init__(self, has_rtc=True):
        self.wall_ms, self.uptime_ms, self.synchronised = START_MS, 0, False
        self.clock = Clock(
            has_rtc, lambda: self.wall_ms * 10**6, lambda: self.uptime_ms * 10**6, lambda: self.synchronised
        )

    def run(self, elapsed_ms, step_ms=0):
        self.uptime_ms += elapsed_ms
        self.wall_ms += elapsed_ms + step_ms
        return self.clock.now_ms()


@given(st.lists(st.tuples(st.integers(0, HOUR_MS), st.integers(-400 * HOUR_MS, 400 * HOUR_MS)), min_size=1))
def test_time_neither_runs_back_nor_stands_still_nor_lags_the_system(moves):
    machine = Machine()
    before_ms = machine.run(0)
    for elapsed_ms, step_ms in moves:
        now_ms = machine.run(elapsed_ms, step_ms)
        assert now_ms >= before_ms + elapsed_ms
        assert now_ms >= machine.wall_ms
        before_ms = now_ms


def test_a_step_forward_is_followed_and_a_step_back_is_not():
    machine = Machine()
    assert machine.run(100, step_ms=6 * HOUR_MS) == START_MS + 6 * HOUR_MS + 100
    assert machine.run(100, step_ms=-HOUR_MS) == START_MS + 6 * HOUR_MS + 200


def test_each_step_is_reported_once_and_drift_never():
    machine, reported_ms = Machine(), []
    for step_ms in (5, 6 * HOUR_MS, 0, -HOUR_MS, -5):
        machine.run(100, step_ms)
        reported_ms.append(machine.clock.take_step_ms())
    assert reported_ms == [0, 6 * HOUR_MS, 0, -HOUR_MS, 0]


def test_without_an_rtc_time_is_trusted_from_the_first_synchronisation_on():
    machine = Machine(has_rtc=False)
    assert machine.run(0, step_ms=HOUR_MS) is None
    assert machine.clock.stamp_ms() == START_MS + HOUR_MS
    machine.synchronised = True
    assert machine.run(0, step_ms=-HOUR_MS) == START_MS
    machine.synchronised = False
    assert machine.run(100) == START_MS + 100


def test_timings_are_percentiles_of_the_latest_samples():
    timings = Timings(capacity=2000)
    assert timings.summary() == {"p50": None, "p99": None, "p99_9": None, "max": None}
    for duration in (5000, *range(1, 2001)):
        timings.add(duration)
    assert timings.summary() == {"p50": 1000, "p99": 1980, "p99_9": 1998, "max": 2000}
