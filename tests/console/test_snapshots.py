"""The uplink's side: how seldom it asks, and what it makes of the answer."""

from types import SimpleNamespace

import msgpack
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge.console import snapshots
from edge.console.exposition import Family, Sample, exposition
from edge.console.health import ailment


@pytest.fixture
def control(monkeypatch):
    """It answers at once, and time passes only while someone waits."""

    def answer(charts):
        control.asked.append((control.now_s, charts))
        if control.answers:
            control.snapshots.take(msgpack.packb({"charts": dict.fromkeys(charts)}))

    def wait(timeout_s):
        control.now_s += 0.25 if control.answers else timeout_s

    control = SimpleNamespace(now_s=0, asked=[], answers=True, snapshots=snapshots.Snapshots(answer))
    monkeypatch.setattr(snapshots, "time", SimpleNamespace(monotonic=lambda: control.now_s))
    monkeypatch.setattr(control.snapshots._arrival, "wait", wait)
    return control


def test_control_is_asked_once_a_second_however_many_want_to_know(control):
    assert all(control.snapshots.get() for _ in range(100))
    assert control.snapshots.get("pv") == {"charts": {"pv": None}}
    assert control.asked == [(0, []), (1, ["pv"])]


def test_an_old_snapshot_is_never_given_for_a_new_one(control):
    assert control.snapshots.get()
    control.now_s, control.answers = 10, False
    assert control.snapshots.get() is None
    assert [at_s for at_s, _ in control.asked] == [0, 10, 11, 12]


@pytest.mark.parametrize(
    ("cycle_s", "cycle_age_s", "expected"),
    [
        (0.1, 1.9, None),
        (0.1, 3, "control has run no cycle for 3 s"),
        (10, 29, None),
        (10, 31, "control has run no cycle for 31 s"),
    ],
)
def test_control_that_answers_but_does_not_cycle_is_ill(cycle_s, cycle_age_s, expected):
    assert ailment({"cycle_s": cycle_s, "cycle_age_s": cycle_age_s}) == expected


def test_a_label_cannot_forge_a_series():
    name = 'x\\"} 1\nedge_forged{a="'
    (family,) = text_string_to_metric_families(
        exposition([Family("a", "gauge", "A", [Sample(2, {"b": name})])])
    )
    assert [(sample.labels, sample.value) for sample in family.samples] == [({"b": name}, 2)]
