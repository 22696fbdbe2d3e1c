from types import SimpleNamespace

import pytest

from edge.control.image import Cause, Mode
from edge.control.outcome import Outcome
from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder


@pytest.fixture
def bench():
    """A recorder whose time stands still until the test moves it."""
    bench = SimpleNamespace(now_s=10_000.0, entries=[])
    bench.commits = 0

    def record(entry, may_wait=False):
        bench.entries.append(entry)
        bench.commits += not may_wait

    clock = Clock(True, read_monotonic_ns=lambda: round(bench.now_s * 1e9))
    bench.recorder = Recorder(SimpleNamespace(record=record), clock)
    return bench


def write(recorder, p_kw, mode=Mode.DEFAULT):
    recorder.note_write("pv", Outcome(p_kw, 0, mode, Cause.NO_PLAN, None, True, None, None))


def test_writes_that_keep_changing_become_one_summary(bench):
    for p_kw in range(1000):
        write(bench.recorder, p_kw)
    bench.recorder.flush()
    *single, summary = bench.entries
    assert [entry.fields["p_kw"] for entry in single] == list(range(21))
    assert summary.kind == "writes"
    assert [summary.fields[key] for key in ("count", "min_kw", "max_kw", "p_kw")] == [979, 21, 999, 999]


def test_the_first_write_in_a_new_mode_is_never_thinned(bench):
    for p_kw in range(100):
        write(bench.recorder, p_kw)
    write(bench.recorder, 7, Mode.SAFE)
    assert [(entry.kind, entry.fields["mode"], entry.fields["p_kw"]) for entry in bench.entries[-2:]] == [
        ("writes", "DEFAULT", 99),
        ("write", "SAFE", 7),
    ]


def test_a_noisy_source_is_counted_and_does_not_silence_another(bench):
    for _ in range(100):
        bench.recorder.record_thinned("noisy", "fault", device="pv")
    bench.recorder.record_thinned("quiet", "fault", device="battery")
    bench.now_s += 61
    bench.recorder.record_thinned("noisy", "fault", device="pv")
    assert [entry.fields for entry in bench.entries[20:]] == [
        {"device": "battery"},
        {"device": "pv", "skipped_before": 80},
    ]


def test_a_restless_site_asks_for_few_commits_but_a_change_of_mode_always_does(bench):
    for device in range(100):
        bench.recorder.record_thinned(device, "fault", device=device)
    assert (len(bench.entries), bench.commits) == (100, 20)
    write(bench.recorder, 7, Mode.SAFE)
    assert bench.commits == 21
